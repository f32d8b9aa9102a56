//! The keys of the JSON that other programs read, with their types.

use std::fs;

use serde_json::{Value, json};

use super::record;
use crate::support::*;

/// A line such as `.peers[].name string` for each value. A null has no type, and counts as absent.
fn keys(path: &str, value: &Value) -> Vec<String> {
    let leaf = |kind| vec![format!("{path} {kind}")];
    match value {
        Value::Null => Vec::new(),
        Value::Bool(_) => leaf("boolean"),
        Value::Number(number) => leaf(if number.is_f64() { "number" } else { "integer" }),
        Value::String(_) => leaf("string"),
        Value::Array(items) => items.iter().flat_map(|it| keys(&format!("{path}[]"), it)).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, it)| keys(&format!("{path}.{key}"), it)).collect()
        }
    }
}

fn printed(args: &[&str]) -> Value {
    let output = kynomesh(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[tokio::test]
async fn the_daemons_api_and_status_keep_their_keys() {
    let set = Set::of(&[sample("a", &[], json!({})), sample("b", &[], json!({}))]).await;
    set.until("a", "a report", |agent| agent.reporting_replicas == 1).await;
    let page = async |path: &str| set.page(&format!("/api/v1/agentdeploys{path}")).await.json();
    // Some keys appear only after a few calls, and some after a change of the count.
    until("a measured curve", async || {
        set.call().await;
        page("/a/history").await["curve"]["measured"][0].is_array()
    })
    .await;
    until("a decision", async || {
        set.edit(|agent| agent["scale"] = json!({"min": 2}));
        page("").await["agentdeploys"][0]["decisions"][0].is_object()
    })
    .await;

    for (name, path) in [
        ("json-daemon-overview.txt", ""),
        ("json-daemon-history.txt", "/a/history?after=1"),
        ("json-daemon-metrics.txt", "/a/metrics?lookback_seconds=60"),
        ("json-daemon-metrics.txt", "/a/metrics?lookbackSeconds=60"),
        ("json-daemon-error.txt", "/nobody/metrics"),
    ] {
        record::assert_kept(name, keys("", &page(path).await));
    }
    let status = printed(&["status", "--json", "--daemon", &set.daemon]);
    record::assert_kept("json-daemon-overview.txt", keys("", &status));
}

#[tokio::test]
async fn the_topology_file_keeps_its_keys() {
    let copy = tempfile::NamedTempFile::new().unwrap();
    let script = r#"cat "$KYNOMESH_TOPOLOGY_FILE" >"$1"; exec "$0" sample-agent"#;
    let command = json!(["sh", "-c", script, env!("CARGO_BIN_EXE_kynomesh"), copy.path()]);
    let entry = json!({"name": "a", "container": {"command": command}});
    let _set = Set::of(&[entry, sample("b", &[], json!({}))]).await;
    let topology = serde_json::from_slice(&fs::read(&copy).unwrap()).unwrap();
    record::assert_kept("json-topology.txt", keys("", &topology));
}

#[test]
fn the_configuration_keeps_its_fields() {
    let file = record::sample_path("configuration-v1beta1.yaml");
    let configuration = printed(&["controller", "--print-config", "--config", &file]);
    record::assert_kept("configuration.txt", keys("", &configuration));
}

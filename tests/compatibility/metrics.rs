//! The names, types and labels of the metrics, from a scrape of each part.

use std::fs;

use serde_json::json;

use super::{fake_cluster::Controller, record};
use crate::support::*;

/// Labels whose values are a fixed list, which queries and alerts may name.
const FIXED_LABELS: [&str; 7] =
    ["direction", "kind", "le", "outcome", "reason", "state", "transport"];

/// `NAME type TYPE` for each metric, and `NAME label LABEL` or `NAME label LABEL=VALUE`.
fn facts(scraped: &str) -> Vec<String> {
    let mut facts = Vec::new();
    for line in scraped.lines() {
        if let Some((name, kind)) = line.strip_prefix("# TYPE ").and_then(|it| it.split_once(' ')) {
            facts.push(format!("{name} type {kind}"));
        } else if let Some((name, rest)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            for pair in rest.rsplit_once("\"}").unwrap().0.split("\",") {
                let (label, value) = pair.split_once("=\"").unwrap();
                facts.push(match FIXED_LABELS.contains(&label) {
                    true => format!("{name} label {label}={value}"),
                    false => format!("{name} label {label}"),
                });
            }
        }
    }
    facts
}

/// Some series appear a moment after the start, so it first waits for all of `late`.
async fn assert_kept(name: &str, url: &str, late: &[&str]) {
    let mut scraped = String::new();
    until(&format!("the series {late:?}"), async || {
        scraped = fetch(plain_client().get(url)).await.text().to_owned();
        late.iter().all(|series| scraped.contains(series))
    })
    .await;
    let (of_process, own): (Vec<_>, _) =
        facts(&scraped).into_iter().partition(|fact| fact.starts_with("process_"));
    record::assert_kept(name, own);
    // They are promised on Linux only.
    if cfg!(target_os = "linux") {
        record::assert_kept("metrics-process.txt", of_process);
    }
}

#[tokio::test]
async fn a_broker_keeps_its_metrics() {
    let broker = Broker::start(&["--public-base-url=http://localhost"]).await;
    let sdk = json!({"protocol": "uds", "language": "python", "version": "1"});
    fs::write(broker.agent_socket().with_file_name("server-info"), sdk.to_string()).unwrap();
    let _grpc = Agent::start(&broker.agent_socket().with_file_name("broker-grpc.sock"));
    let _agent = Agent::start(&broker.agent_socket());
    until("readiness", async || broker.probe("/readyz").await == 200).await;
    assert_kept("metrics-broker.txt", &format!("http://{}/metrics", broker.admin), &[]).await;
}

#[tokio::test]
async fn a_daemon_keeps_its_metrics() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    set.until("a", "a report", |agent| agent.reporting_replicas == 1).await;
    assert_kept("metrics-daemon.txt", &format!("{}/metrics", set.daemon), &[]).await;
}

#[tokio::test]
async fn a_controller_keeps_its_metrics() {
    let controller = Controller::start().await;
    let url = format!("http://{}/metrics", controller.address("metrics.bindAddress").await);
    let late = [r#"_count{kind="AgentSet"}"#, r#"_count{kind="AgentDeploy"}"#, r#"resource="cpu""#];
    assert_kept("metrics-controller.txt", &url, &late).await;
}

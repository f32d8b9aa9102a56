//! Checks that the workspace's imports go one way, as `docs/architecture.md` describes.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "all of it is a test")]

mod examples;
mod imports;
mod rules;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::imports::Graph;

/// A folder may import only those before it.
const BROKER_ORDER: [&str; 20] = [
    "config",
    "net",
    "drain",
    "telemetry",
    "callers",
    "admission",
    "upstream",
    "discovery",
    "load",
    "lineage",
    "queries",
    "journal",
    "tasks",
    "siblings",
    "owners",
    "slots",
    "daemon_link",
    "activator",
    "proxy",
    "server",
];
const DAEMON_ORDER: [&str; 20] = [
    "config",
    "operator",
    "autoscaler",
    "health",
    "rollout",
    "backend",
    "directory",
    "roster",
    "planner",
    "activators",
    "losses",
    "callers",
    "journal",
    "agent_state",
    "team",
    "agents",
    "api",
    "journal_link",
    "control_loop",
    "run",
];
const JOURNAL_ORDER: [&str; 9] =
    ["error", "settings", "keys", "sql", "task", "store", "operations", "webhooks", "serving"];

#[test]
fn no_crate_has_an_import_cycle() {
    let mut roots = vec![in_workspace("src/main.rs")];
    for target in packages().iter().flat_map(|package| list(&package["targets"])) {
        if target["kind"][0] == "lib" {
            roots.push(target["src_path"].as_str().unwrap().into());
        }
    }
    assert!(roots.len() > 1, "found no library crate");
    let mut found = Vec::new();
    for root in roots {
        let directory = root.parent().unwrap().strip_prefix(in_workspace("")).unwrap().display();
        found.extend(rules::cycles(&read(&root)).iter().map(|it| format!("{directory}: {it}")));
    }
    assert_none(&found);
}

#[test]
fn the_broker_has_only_its_listed_folders() {
    let entries = fs::read_dir(in_workspace("broker/src")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().display().to_string());
    let unlisted = names.filter(|name| name != "lib.rs" && !BROKER_ORDER.contains(&name.as_str()));
    assert_none(&unlisted.map(|name| format!("broker/src/{name}")).collect::<Vec<_>>());
}

#[test]
fn a_broker_folder_imports_only_earlier_folders() {
    assert_none(&rules::against_order(&broker(), &BROKER_ORDER));
}

#[test]
fn no_proxy_layer_imports_another() {
    assert_none(&rules::imports_within(&with_folder(broker(), "proxy/"), "proxy/"));
}

#[test]
fn admission_uses_no_http_crate() {
    let banned = ["http", "http_body", "hyper", "h2", "tonic"];
    assert_none(&rules::banned_paths(&with_folder(broker(), "admission/"), "admission/", &banned));
}

#[test]
fn the_a2a_crate_depends_on_no_runtime() {
    let (packages, manifest) = (packages(), in_workspace("a2a/Cargo.toml"));
    let a2a = packages.iter().find(|it| it["manifest_path"].as_str() == manifest.to_str());
    let a2a = a2a.expect("the workspace has no crate in a2a/");
    let direct = list(&a2a["dependencies"]).iter().filter(|it| it["kind"] != "dev");
    let direct: Vec<_> = direct.filter_map(|it| it["name"].as_str()).collect();
    let lock = fs::read_to_string(in_workspace("Cargo.lock")).unwrap();
    let (name, banned) = (a2a["name"].as_str().unwrap(), ["tokio", "tonic", "hyper"]);
    assert_none(&rules::banned_dependencies(name, &direct, &lock, &banned));
}

#[test]
fn a_daemon_module_imports_only_earlier_modules() {
    assert_none(&rules::against_order(&daemon(), &DAEMON_ORDER));
}

#[test]
fn a_journal_module_imports_only_earlier_modules() {
    let journal = read(&in_workspace("journal/src/lib.rs"));
    assert_none(&rules::against_order(&journal, &JOURNAL_ORDER));
}

#[test]
fn the_daemons_decisions_do_no_io() {
    let banned = ["tokio", "axum", "kube", "tonic", "std::fs", "std::net", "std::time::SystemTime"];
    for folder in ["autoscaler/", "health/", "rollout/", "journal/"] {
        assert_none(&rules::banned_paths(&with_folder(daemon(), folder), folder, &banned));
    }
}

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "against the layout:\n{}", violations.join("\n"));
}

/// A rule about a folder must not pass only because the folder has been renamed.
#[track_caller]
fn with_folder(graph: Graph, folder: &str) -> Graph {
    assert!(graph.keys().any(|file| file.starts_with(folder)), "there is no {folder}");
    graph
}

fn broker() -> Graph {
    read(&in_workspace("broker/src/lib.rs"))
}

fn daemon() -> Graph {
    read(&in_workspace("autoscaler-daemon/src/lib.rs"))
}

fn read(root: &Path) -> Graph {
    let name = root.file_name().unwrap().to_str().unwrap();
    imports::graph(name, &|file| fs::read_to_string(root.with_file_name(file)).ok())
}

fn in_workspace(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The workspace's members, as `cargo metadata` describes them.
fn packages() -> Vec<Value> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline"]);
    let output = cargo.current_dir(in_workspace("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    list(&serde_json::from_slice::<Value>(&output.stdout).unwrap()["packages"]).to_vec()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

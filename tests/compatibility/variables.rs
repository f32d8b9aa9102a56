//! Environment variables that no `--help` shows: those that agents are given, and a few that are read.

use std::fs;

use kynomesh_api::{AgentSet, Object, read_manifest};
use kynomesh_reconciler::{Image, render_set};
use serde_json::{Value, json};

use super::{
    fake_cluster::{Controller, OWN_IMAGE},
    record,
};
use crate::support::*;

#[tokio::test]
async fn an_agent_under_up_is_given_the_same_variables() {
    let directory = tempfile::tempdir().unwrap();
    let script = r#"/usr/bin/env >variables; exec "$0" sample-agent"#;
    let command = ["/bin/sh", "-c", script, env!("CARGO_BIN_EXE_kynomesh")];
    let agents =
        [json!({"name": "a", "container": {"command": command}}), sample("b", &[], json!({}))];
    fs::write(directory.path().join("set.json"), manifest(&agents)).unwrap();
    let mut up = kynomesh(&["up", "set.json", "--port=0", "--daemon-port=0"]);
    let runner = Process::start(up.env_clear().current_dir(&directory));
    runner.line_with("every agent is ready").await;

    let variables = fs::read_to_string(directory.path().join("variables")).unwrap();
    let names = variables.lines().map(|line| line.split('=').next().unwrap().to_owned());
    let is_shown =
        |name: &String| record::is_in_manual(&format!("`{}`", name.replace("_B_", "_<NAME>_")));
    record::assert_kept("variables-under-up.txt", names.filter(is_shown));
}

fn set_of(agents: &[Value]) -> Box<AgentSet> {
    match read_manifest(manifest(agents).as_bytes()).remove(0).object {
        Some(Object::Set(set)) => set,
        other => panic!("no set: {other:?}"),
    }
}

#[test]
fn an_agent_in_a_pod_is_given_the_same_variables() {
    let ports =
        json!([{"name": "a2a", "containerPort": 1}, {"name": "a2a-grpc", "containerPort": 2}]);
    let set = set_of(&[
        json!({"name": "on-sockets", "container": {"image": "i"}}),
        json!({"name": "on-ports", "container": {"image": "i", "ports": ports}}),
    ]);
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut facts = Vec::new();
    for object in render_set(&set, &Image::named("i")) {
        let pod = &object["spec"]["template"]["spec"];
        let containers = [list(&pod["initContainers"]), list(&pod["containers"])].concat();
        for container in containers.iter().filter(|container| container["name"] == "agent") {
            for variable in list(&container["env"]) {
                let names = [&object["metadata"]["name"], &variable["name"]];
                facts.push(names.map(|name| name.as_str().unwrap()).join(" "));
            }
        }
    }
    record::assert_kept("variables-in-a-pod.txt", facts);
}

#[tokio::test]
async fn a_controller_finds_its_own_pod_by_pod_name() {
    let controller = Controller::start().await;
    assert_eq!(controller.process.logged("reconciling").await["image"], OWN_IMAGE);
}

/// A line of the record says whether a broker `warns` or is `silent` with some variables. One that
/// exports spans warns of an unknown protocol, which shows that it has read them, and sends nothing.
#[tokio::test]
async fn a_broker_reads_the_same_tracing_variables() {
    for line in record::lines("variables-tracing.txt") {
        let (outcome, variables) = line.split_once(' ').unwrap();
        let directory = tempfile::tempdir().unwrap();
        let mut command =
            kynomesh(&["broker", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
        command.arg(format!("--agent=unix:{}/absent.sock", directory.path().display()));
        command.env_clear().env("TMPDIR", directory.path());
        command.envs(variables.split(' ').map(|pair| pair.split_once('=').unwrap()));
        let broker = Process::start(&mut command);
        broker.line_with("\"listening\"").await;
        let seen =
            if broker.lines_with("no-such-protocol").is_empty() { "silent" } else { "warns" };
        assert_eq!(seen, outcome, "records/variables-tracing.txt promises {line}");
    }
}

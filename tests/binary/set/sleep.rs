//! Agents that go to zero replicas, under `kynomesh up`.

use std::fs;

use futures::future::join_all;
use kynomesh_api::VerdictState;
use reqwest::Method;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::*;

fn sleeper(name: &str) -> Value {
    sample(name, &[&format!("--name={name}")], json!({"min": 0, "max": 1, "idleSeconds": 1}))
}

impl Set {
    async fn until_asleep(&self, agent: &str) {
        let summary = self
            .until(agent, "sleep", |it| {
                it.desired_replicas + it.reporting_replicas + it.ready_replicas == 0
            })
            .await;
        assert_eq!(summary.verdict.unwrap().state, VerdictState::Healthy);
    }

    async fn get(&self, path: &str) -> Answer {
        fetch(plain_client().get(format!("{}{path}", self.entry))).await
    }

    /// How often the activator has begun to hold calls.
    fn wakings(&self) -> usize {
        self.runner.lines_with("holding calls").len()
    }
}

#[tokio::test]
async fn calls_on_every_binding_wake_it_and_each_runs_once_within_the_cap() {
    let mut agent = sleeper("a");
    agent["rateLimit"] = json!({"maxInFlight": 9});
    agent["container"]["args"] = json!(["--work-time=300ms"]);
    let set = Set::of(&[agent]).await;
    let mut ids = Vec::new();
    for gone in 1..=3 {
        // At once after the last broker has gone, and when the daemon has forgotten it.
        until("no replica", async || set.runner.lines_with("drained and gone").len() == gone).await;
        if gone == 3 {
            set.until_asleep("a").await;
        }
        let (entry, new) = (Replica::at(&set.entry), Task::default());
        let sends =
            Binding::ALL.repeat(3).into_iter().map(|it| entry.send(it, "hello", &new, true));
        ids.extend(join_all(sends).await.into_iter().map(|task| task.id));
        let mut listed = entry.list(Binding::Rest, 50, "").await.0;
        ids.sort();
        listed.sort();
        assert_eq!(listed, ids);
    }
}

#[tokio::test]
async fn its_card_and_probes_are_answered_as_before_and_wake_nothing() {
    let set = Set::of(&[sleeper("a")]).await;
    let awake = set.get(CARD).await;
    set.until_asleep("a").await;
    let asleep = set.get(CARD).await;
    assert_eq!((asleep.text(), &asleep.headers["etag"]), (awake.text(), &awake.headers["etag"]));
    assert!(set.get("/healthz").await.is_ok());
    let http2 = client().http2_prior_knowledge().build().unwrap();
    let check = http2.post(format!("{}{GRPC_HEALTH}", set.entry));
    let serving =
        fetch(check.header("content-type", "application/grpc").body(grpc_frame(b""))).await;
    assert!(serving.is_ok() && serving.body.ends_with(&[8, 1]), "{serving:?}");
    set.get("/robots.txt").await.assert_fault(Binding::Rest, 503, "AGENT_ASLEEP");
    assert_eq!(set.wakings(), 0);
}

#[tokio::test]
async fn a_stranger_wakes_nothing_and_a_known_caller_wakes_a_whole_chain() {
    let security = json!({"topology": "Enforce", "callers": {"apiKeys": {"secretName": "keys"}}});
    let spec = json!({"pattern": "Sequential", "security": security});
    let file = with_secret(&["a", "b", "c"].map(sleeper), spec, json!({"alice": ALICE}));
    let set = Set::of_manifest(&file).await;
    for agent in ["a", "b", "c"] {
        set.until_asleep(agent).await;
    }
    let send = |url: &str, key: &str| {
        let body = json!({"message": message("hello", &Task::default())});
        fetch(Replica::at(url).rest("/message:send", Some(body)).header("x-api-key", key))
    };
    assert_eq!(send(&set.entry, "wrong").await.status, 401);
    assert_eq!(send(&set.url_of("b").await, ALICE).await.status, 403);
    let preflight = plain_client().request(Method::OPTIONS, format!("{}/a2a/jsonrpc", set.entry));
    assert_eq!(fetch(preflight.header("access-control-request-method", "POST")).await.status, 503);
    assert!(set.get(CARD).await.json()["securitySchemes"].is_object());
    assert_eq!(set.wakings(), 0);
    assert_eq!(passed(&send(&set.entry, ALICE).await), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_conversation_that_waits_for_input_keeps_it_awake() {
    let set = Set::of(&[sleeper("a"), sleeper("b")]).await;
    let entry = Replica::at(&set.entry);
    let asked = entry.send(Binding::Rest, "ask", &Task::default(), true).await;
    set.until_asleep("b").await;
    let samples = async || sum_of(set.page("/metrics").await.text(), "autoscaler_samples_total");
    let enough = samples().await + 5.0;
    until("more reports", async || samples().await >= enough).await;
    assert_eq!(set.until("a", "its state", |_| true).await.desired_replicas, 1);
    assert_eq!(entry.send(Binding::Rest, "hello", &asked, true).await.state, "COMPLETED");
}

#[tokio::test]
async fn it_can_be_woken_and_has_its_card_after_the_activator_and_the_daemon_are_killed() {
    let set = Set::of(&[sleeper("a")]).await;
    let card = set.get(CARD).await;
    set.until_asleep("a").await;
    for process in ["daemon", "activator"] {
        kill_process(set.pids(process)[0], Signal::KILL).unwrap();
        until("a restart", async || set.pids(process).len() == 2).await;
    }
    assert_eq!(set.get(CARD).await.text(), card.text());
    assert_eq!((set.wakings(), set.pids("a-2").len()), (0, 0));
    assert_eq!(set.call().await, ["a"]);
}

#[tokio::test]
async fn a_call_whose_agent_does_not_come_up_is_told_that_it_did_not_run() {
    let set = Set::of(&[sample("a", &[], json!({"max": 1}))]).await;
    let identity = set.run_directory().unwrap().join("identities/a");
    // No daemon listens there, so nothing wakes the agent.
    let flags = [
        "--listen=127.0.0.1:0",
        "--daemon=127.0.0.1:1",
        "--agent-name=a",
        "--a2a-path=/rpc",
        &format!("--identity-dir={}", identity.display()),
    ];
    let agent = json!({"flags": flags, "wakeSeconds": 1});
    let activator = Process::start(&mut kynomesh(&[
        "activator",
        "--admin-listen=127.0.0.1:0",
        &format!("--agent={agent}"),
    ]));
    let url =
        format!("http://{}/rpc", activator.logged("standing in").await["listen"].as_str().unwrap());
    let call = json!({"jsonrpc": "2.0", "method": "SendMessage", "id": "call-7"});
    let answer = fetch(plain_client().post(url).json(&call)).await;
    answer.assert_fault(Binding::JsonRpc, 503, "AGENT_NOT_STARTED");
    assert_eq!(answer.json()["error"]["data"][0]["metadata"]["mayHaveRun"], "false");
}

#[tokio::test]
async fn a_held_call_whose_caller_leaves_never_runs_and_a_kept_connection_is_closed_afterwards() {
    let (set, gate, [leaves, stays]) = hold_two_calls().await;
    drop(leaves);
    set.until("a", "one held call", |it| it.waiting == 1).await;
    fs::write(&gate, "").unwrap();
    assert_eq!(stays.answer().await.headers["connection"], "close");
    assert_eq!(Replica::at(&set.entry).list(Binding::Rest, 9, "").await.2, 1);
}

#[tokio::test]
async fn a_busy_caller_that_has_dialled_the_activator_late_leaves_it_but_not_after_each_call() {
    let set = Set::of(&[sample("a", &[], json!({"min": 0}))]).await;
    let line = set.runner.line_with("standing in").await;
    let started: Value = serde_json::from_str(line.trim_start_matches("[activator]")).unwrap();
    let (client, url) =
        (plain_client(), format!("http://{}{CARD}", started["listen"].as_str().unwrap()));
    let is_closed = async || {
        let answer = fetch(client.get(&url)).await;
        answer.headers.get("connection").is_some_and(|it| it == "close")
    };
    until("the activator knows the agent to be awake", &is_closed).await;
    until("a kept connection", async || !is_closed().await).await;
    until("its end", &is_closed).await;
}

#[tokio::test]
async fn at_ctrl_c_held_calls_are_told_that_they_were_not_sent() {
    let (set, _gate, calls) = hold_two_calls().await;
    set.runner.signal(Signal::INT);
    for call in calls {
        let answer = call.answer().await;
        answer.assert_fault(Binding::Rest, 503, "DRAIN_DEADLINE");
        assert_eq!(answer.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "false");
    }
}

#[tokio::test]
async fn a_chain_wakes_with_its_entry_and_a_supervisors_peers_wait_for_a_call() {
    for (pattern, woken) in [("Sequential", 1), ("Supervisor", 0)] {
        let gate = NamedTempFile::new().unwrap();
        let agents = [gated_sleeper(&gate), sleeper("b"), sleeper("c")];
        let set =
            Set::of_manifest(&with_secret(&agents, json!({"pattern": pattern}), json!({}))).await;
        for agent in ["a", "b", "c"] {
            set.until_asleep(agent).await;
        }
        fs::remove_file(&gate).unwrap();
        let body = json!({"message": message("hello", &Task::default())});
        let _held = start(Replica::at(&set.entry).rest("/message:send", Some(body)));
        // All agents are assessed in one pass.
        set.until("a", "its waking", |it| it.desired_replicas == 1).await;
        for peer in ["b", "c"] {
            set.until(peer, pattern, |it| it.desired_replicas == woken).await;
        }
    }
}

/// The agent "a", which comes up only while the file exists.
fn gated_sleeper(gate: &NamedTempFile) -> Value {
    let mut agent = sleeper("a");
    let script = format!(
        "until [ -e {} ]; do sleep 0.05; done; exec {} sample-agent",
        gate.path().display(),
        env!("CARGO_BIN_EXE_kynomesh")
    );
    agent["container"] = json!({"command": ["sh", "-c", script]});
    agent
}

/// The agent does not come up until the file exists again.
async fn hold_two_calls() -> (Set, NamedTempFile, [Pending; 2]) {
    let gate = NamedTempFile::new().unwrap();
    let set = Set::of(&[gated_sleeper(&gate)]).await;
    set.until_asleep("a").await;
    fs::remove_file(&gate).unwrap();
    let body = json!({"message": message("hello", &Task::default())});
    let calls =
        [(); 2].map(|()| start(Replica::at(&set.entry).rest("/message:send", Some(body.clone()))));
    set.until("a", "two held calls", |it| it.waiting == 2).await;
    (set, gate, calls)
}

//! A broker that is killed and restarts, in front of an agent that lives on.

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::support::*;

/// Returns when the first replica's new broker has found its agent.
async fn restart_first_broker(set: &Set) {
    let readies = || {
        let lines = set.runner.lines_with("[a-1 broker]");
        lines.iter().filter(|it| it.contains("the agent is ready")).count()
    };
    let before = readies();
    kill_process(set.pids("a-1 broker")[0], Signal::KILL).unwrap();
    until("a new broker", async || readies() > before).await;
}

async fn until_siblings(replica: &Replica) {
    until("its sibling", async || replica.metric("broker_ready_siblings").await >= 1.0).await;
}

#[tokio::test]
async fn it_finds_its_agents_conversations_again_and_each_task_is_listed_once() {
    let set = Set::of(&[sample("a", &["--name=$(PORT)"], json!({"min": 2, "max": 2}))]).await;
    let (all, nothing) = (set.replicas("a", 2).await, Task::default());
    let done = all[0].send(Binding::Rest, "hello", &nothing, true).await;
    let asked = all[0].send(Binding::Rest, "ask", &nothing, true).await;
    let other = all[1].send(Binding::Rest, "hello", &nothing, true).await;
    restart_first_broker(&set).await;
    until_siblings(&all[0]).await;

    for replica in &all {
        let expected = [&other, &asked, &done].map(|task| task.id.clone());
        assert_eq!(replica.list(Binding::Rest, 9, "").await.0, expected);
    }
    assert_eq!(all[0].list(Binding::Rest, 1, "").await.2, 3);
    let context = Task { context: done.context, ..nothing };
    assert_eq!(all[1].send(Binding::Rest, "next", &context, true).await.by, done.by);
    assert_eq!(all[1].send(Binding::Grpc, "answer", &asked, true).await.by, done.by);
}

#[tokio::test]
async fn with_no_daemon_it_has_the_cap_that_it_had() {
    let mut agent = sample("a", &[], json!({}));
    agent["rateLimit"] = json!({"maxInFlight": 100, "scope": "Replica"});
    let set = Set::of(&[agent]).await;
    let replica = &set.replicas("a", 1).await[0];
    until("the cap", async || replica.metric("broker_max_inflight_requests").await == 100.0).await;
    kill_process(set.pids("daemon")[0], Signal::STOP).unwrap();
    restart_first_broker(&set).await;
    assert_eq!(replica.metric("broker_max_inflight_requests").await, 100.0);
}

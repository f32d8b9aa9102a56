//! A replica that is to go: what it waits for, what it refuses, and what it says was lost.

use futures::future::join_all;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

const GONE: &str = "has drained and gone";

/// Two replicas, of which the first has one task that waits for input, and the second has two.
async fn waiting(conversations: Value) -> (Set, Vec<Replica>, Task) {
    let mut agent = sample("a", &["--name=$(PORT)"], json!({"min": 2, "max": 2}));
    agent["conversations"] = conversations;
    // Longer than a test waits, so that no replica goes just because its time is up.
    agent["terminationGracePeriodSeconds"] = json!(1000);
    let set = Set::of(&[agent]).await;
    let (all, nothing) = (set.replicas("a", 2).await, Task::default());
    let asked = all[0].send(Binding::Rest, "ask", &nothing, true).await;
    for _ in 0..2 {
        all[1].send(Binding::Rest, "ask", &nothing, true).await;
    }
    (set, all, asked)
}

async fn retire_first(set: &Set) {
    set.until("a", "the counts", |agent| {
        agent.replicas.iter().map(|it| it.conversations).eq([1, 2])
    })
    .await;
    until("a scale-down", async || {
        set.edit(|agent| agent["scale"] = json!({"min": 1, "max": 1}));
        set.until("a", "the daemon", |_| true).await.replicas[0].state == "retiring"
    })
    .await;
}

async fn lost(set: &Set, cause: &str) -> f64 {
    let series = format!("daemon_conversations_lost_total{{agentdeploy=\"a\",cause=\"{cause}\"}}");
    sum_of(set.page("/metrics").await.text(), &series)
}

#[tokio::test]
async fn it_serves_its_conversations_takes_no_new_one_and_goes_after_the_last() {
    let (set, all, asked) = waiting(json!({"holdIdle": "Never"})).await;
    retire_first(&set).await;
    let status = kynomesh(&["status", "--daemon", &set.daemon]).output().unwrap();
    let status = String::from_utf8(status.stdout).unwrap();
    assert!(status.contains("retiring, 1 conversation, at most 15 min left"), "{status}");

    let own_context = Task { context: "mine".into(), ..Task::default() };
    for ids in [Task::default(), own_context] {
        assert_eq!(all[0].send(Binding::Grpc, "ask", &ids, true).await.state, "INPUT_REQUIRED");
    }
    let live = join_all(all.iter().map(|it| it.metric("broker_live_conversations"))).await;
    assert_eq!(live, [1.0, 4.0]);
    assert_eq!(all[1].send(Binding::JsonRpc, "answer", &asked, true).await.state, "COMPLETED");
    assert_eq!(set.runner.logged(GONE).await["replica"], "a-1");
    assert_eq!(lost(&set, "deadline").await, 0.0);
}

#[tokio::test]
async fn a_broker_that_is_killed_while_it_retires_is_restarted_and_its_agent_runs_on() {
    let (set, all, asked) = waiting(json!({"holdIdle": "Never"})).await;
    retire_first(&set).await;
    kill_process(set.pids("a-1 broker")[0], Signal::KILL).unwrap();
    let is_restored = || !set.runner.lines_with("found the agent's tasks again").is_empty();
    let has_gone = || !set.runner.lines_with(GONE).is_empty();
    until("a new broker", async || is_restored() || has_gone()).await;
    assert!(!has_gone());

    until("its sibling", async || all[0].metric("broker_ready_siblings").await == 1.0).await;
    all[0].send(Binding::Rest, "ask", &Task::default(), true).await;
    assert_eq!(all[1].metric("broker_live_conversations").await, 3.0);
    assert_eq!(all[0].send(Binding::JsonRpc, "answer", &asked, true).await.state, "COMPLETED");
    assert_eq!(set.runner.logged(GONE).await["replica"], "a-1");
    assert_eq!((set.pids("a-1").len(), lost(&set, "deadline").await), (1, 0.0));
}

#[tokio::test]
async fn a_conversation_that_outlasts_the_hold_is_counted_as_lost() {
    let (set, all, asked) = waiting(json!({"holdSeconds": 10})).await;
    let keep_using = async {
        loop {
            all[1].get(Binding::Rest, &asked.id).await;
            all[1].send(Binding::Rest, "ask", &Task::default(), true).await;
            all[1].metric("broker_live_conversations").await;
        }
    };
    tokio::select! {
        gone = set.scale_down(1) => assert_eq!(gone, "a-1"),
        _ = keep_using => {}
    }
    until("the count", async || lost(&set, "deadline").await == 1.0).await;
}

#[tokio::test]
async fn with_no_hold_it_does_not_wait_for_a_task_that_waits_for_input() {
    let (set, ..) = waiting(json!({"holdSeconds": 0})).await;
    assert_eq!(set.scale_down(1).await, "a-1");
    assert_eq!(lost(&set, "deadline").await, 0.0);
}

#[tokio::test]
async fn ctrl_c_waits_for_no_conversation_not_even_on_a_replica_that_retires() {
    let (mut set, ..) = waiting(json!({})).await;
    retire_first(&set).await;
    set.runner.signal(Signal::INT);
    assert!(set.runner.exit().await.success());
    assert_eq!(set.runner.lines_with(GONE).len(), 2);
}

#[tokio::test]
async fn the_conversations_of_an_agent_that_crashes_are_counted_as_lost() {
    let (set, all, asked) = waiting(json!({})).await;
    set.until("a", "the counts", |agent| {
        agent.replicas.iter().map(|it| it.conversations).eq([1, 2])
    })
    .await;
    kill_process(set.pids("a-1")[0], Signal::KILL).unwrap();
    until("the count", async || {
        all[0].get(Binding::Rest, &asked.id).await;
        lost(&set, "crash").await == 1.0
    })
    .await;
    assert_eq!(all[0].metric("broker_live_conversations").await, 0.0);
}

#[tokio::test]
async fn the_only_replica_stays_ready_and_keeps_its_cap_while_it_awaits_another() {
    let mut group = Group::with(1, json!({"maxInFlight": 4}), &[]).await;
    group.brokers[0].process.signal(Signal::USR1);
    group.brokers[0].process.line_with("\"retiring\"").await;
    for _ in 0..10 {
        assert_eq!(group.brokers[0].probe("/readyz").await, 200);
        assert_eq!(group.serve(group.send(0, json!({})), &json!({})).await, 0);
    }
}

#[tokio::test]
async fn late_in_a_drain_no_send_is_taken_that_the_deadline_might_cut() {
    let mut group = Group::with(2, json!({}), &[("KYNOMESH_GRACE_SECONDS", "20")]).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let follow_up = |group: &Group| group.send(1, json!({"contextId": "c"}));
    let mut call = (start(follow_up(&group)), group.agents[0].next().await);
    group.brokers[0].process.signal(Signal::TERM);
    // Each call begins before the one before it ends, so the replica is never idle.
    let refusal = loop {
        let mut next = Box::pin(fetch(follow_up(&group)));
        tokio::select! {
            refusal = &mut next => break refusal,
            exchange = group.agents[0].next() => {
                answer(std::mem::replace(&mut call.1, exchange), &json!({})).await;
                tokio::spawn(next);
            }
        }
    };
    refusal.assert_fault(Binding::Rest, 503, "DRAIN_DEADLINE");
    assert_eq!(refusal.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "false");
    answer(call.1, &json!({})).await;
    group.brokers[0].process.line_with("\"drained\"").await;
}

#[tokio::test]
async fn a_relayed_stream_that_its_owners_deadline_cuts_has_one_error_event() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let call = start(group.brokers[1].get("/rest/tasks/t:subscribe"));
    let stream = group.agents[0].next().await.stream();
    stream.send(Binding::Rest.event(WORKING)).await;
    let mut reply = call.head().await;
    reply.expect(&Binding::Rest.event(WORKING)).await;
    group.brokers[0].process.signal(Signal::TERM);
    group.brokers[0].process.line_with("\"draining\"").await;
    group.brokers[0].process.signal(Signal::INT);
    let rest = reply.rest().await;
    assert_eq!(rest.text().matches("event: error").count(), 1, "{}", rest.text());
    rest.assert_broken(Binding::Rest, "DRAIN_DEADLINE");
}

//! The queue and the limit for each caller, over several replicas.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn queue(cap: u32) -> Value {
    json!({"maxInFlight": cap, "queue": {"maxWaitSeconds": 600}})
}

/// The first letter of `name` is its tenant.
fn send(group: &Group, broker: usize, name: &str) -> Pending {
    let path = format!("/rest/{}/message:send?{name}", &name[..1]);
    start(group.brokers[broker].post(&path).body("{}"))
}

/// Waits until all waiting calls are in one broker's queue, and returns that broker's number.
async fn until_length(group: &Group, length: f64) -> usize {
    let mut found = None;
    until("the queue", async || {
        let lengths = group.metric("broker_queue_length").await;
        found = lengths.iter().position(|it| *it == length);
        found.is_some() && lengths.iter().sum::<f64>() == length
    })
    .await;
    found.unwrap()
}

/// Waits until one broker has all the slots and all waiting calls, and returns its number. A call
/// may still wait at another broker for a while, if that one hears of the leader first.
async fn until_leader(group: &Group, length: f64) -> usize {
    let mut leader = None;
    until("a leader", async || {
        let shares = group.metric("broker_max_inflight_requests").await;
        let has_slots = |broker: &usize| shares[*broker] > 0.0;
        let with_slots: Vec<_> = (0..shares.len()).filter(has_slots).collect();
        leader = with_slots.first().copied().filter(|_| with_slots.len() == 1);
        leader == Some(until_length(group, length).await)
    })
    .await;
    leader.unwrap()
}

/// Answers the next call at any agent, and returns its name.
async fn serve(group: &mut Group) -> String {
    let exchange = group.next().await.1;
    let name = exchange.request.uri().query().unwrap().to_owned();
    answer(exchange, &json!({"task": task("COMPLETED")})).await;
    name
}

#[tokio::test]
async fn a_freed_slot_goes_to_the_caller_who_holds_the_fewest_over_all_replicas() {
    // With `perCaller` there is a leader from the start, so it has counted every call.
    let mut limit = queue(3);
    limit["perCaller"] = json!({"maxInFlight": 3});
    let mut group = Group::with(3, limit, &[]).await;
    let mut running = Vec::new();
    for broker in 0..3 {
        running.push((send(&group, broker, "a0"), group.next().await.1));
    }
    let mut waiting = Vec::new();
    for (broker, name) in [(0, "a1"), (1, "a2"), (2, "b1"), (2, "b2")] {
        // A call that names no context may move to another replica, and miss a turn on its way.
        let path = format!("/rest/{}/message:send?{name}", &name[..1]);
        waiting.push(start(
            group.brokers[broker].post(&path).json(&json!({"message": {"contextId": name}})),
        ));
        until_leader(&group, waiting.len() as f64).await;
    }
    answer(running.remove(0).1, &json!({})).await;
    for name in ["b1", "b2", "a1", "a2"] {
        assert_eq!(serve(&mut group).await, name);
    }
}

#[tokio::test]
async fn with_the_daemon_down_a_slot_that_is_freed_at_one_replica_serves_a_call_at_another() {
    let mut group = Group::with(2, queue(2), &[]).await;
    group.daemon.signal(Signal::KILL);
    let _stays = (send(&group, 0, "a0"), group.next().await.1);
    let ends = (send(&group, 1, "a0"), group.next().await.1);
    let _waiting = send(&group, 0, "a1");
    until_length(&group, 1.0).await;
    answer(ends.1, &json!({})).await;
    assert_eq!(serve(&mut group).await, "a1");
}

#[tokio::test]
async fn waiting_calls_outlive_their_leader_with_or_without_a_daemon() {
    for has_daemon in [true, false] {
        let mut group = Group::with(2, queue(2), &[]).await;
        let mut running = Vec::new();
        for broker in 0..2 {
            running.push((send(&group, broker, "a0"), group.next().await.1));
        }
        let first = send(&group, 0, "a1");
        let leader = until_leader(&group, 1.0).await;
        drop(first);
        until_length(&group, 0.0).await;
        let _waiting = send(&group, 1 - leader, "a2");
        until_length(&group, 1.0).await;
        if !has_daemon {
            group.daemon.signal(Signal::KILL);
        }
        group.brokers[leader].process.signal(Signal::KILL);
        assert_eq!(serve(&mut group).await, "a2");
    }
}

#[tokio::test]
async fn a_retiring_replica_hands_its_waiting_calls_on() {
    let mut group = Group::with(2, queue(2), &[]).await;
    let _stays = (send(&group, 0, "a0"), group.agents[0].next().await);
    let ends = (send(&group, 1, "a0"), group.agents[1].next().await);
    let waiting = send(&group, 0, "a1");
    until_leader(&group, 1.0).await;
    group.brokers[0].process.signal(Signal::USR1);
    let has_moved = async || group.brokers[0].metric("broker_handed_on_total").await == 1.0;
    until("the call to move", has_moved).await;
    answer(ends.1, &json!({})).await;
    answer(group.agents[1].next().await, &json!({})).await;
    assert!(waiting.answer().await.is_ok());
}

#[tokio::test]
async fn a_waiting_call_whose_caller_has_left_never_runs_even_when_tasks_count() {
    let limit = json!({"maxInFlight": 1, "countTasks": true, "queue": {"maxWaitSeconds": 600}});
    let mut group = Group::with(1, limit, &[]).await;
    let running = (send(&group, 0, "a0"), group.next().await.1);
    let leaving = send(&group, 0, "a1");
    until_length(&group, 1.0).await;
    drop(leaving);
    until_length(&group, 0.0).await;
    answer(running.1, &json!({})).await;
    assert!(running.0.answer().await.is_ok());
    let _next = send(&group, 0, "a2");
    assert_eq!(serve(&mut group).await, "a2");
}

#[tokio::test]
async fn the_limit_for_a_caller_holds_over_all_replicas_with_or_without_a_cap() {
    for cap in [0, 9] {
        let limit = json!({"maxInFlight": cap, "perCaller": {"maxInFlight": 1}});
        let mut group = Group::with(3, limit, &[]).await;
        let has_all_slots =
            async || group.metric("broker_max_inflight_requests").await.contains(&f64::from(cap));
        until("the leader's slots", has_all_slots).await;
        let _running = (send(&group, 0, "a0"), group.next().await.1);
        for broker in 0..3 {
            tokio::select! {
                refused = send(&group, broker, "a1").answer() => {
                    refused.assert_fault(Binding::Rest, 429, "CALLER_AT_LIMIT");
                }
                _ = group.next() => panic!("the caller has two calls at work"),
            }
        }
        let _other = send(&group, 1, "b1");
        assert_eq!(serve(&mut group).await, "b1");
    }
}

#[tokio::test]
async fn waiting_calls_are_demand_and_go_to_the_replicas_that_they_bring() {
    let mut agent =
        sample("a", &["--work-time=10m"], json!({"max": 3, "targetSaturationPercentage": 100}));
    agent["rateLimit"] =
        json!({"maxInFlight": 2, "scope": "Replica", "queue": {"maxWaitSeconds": 600}});
    let set = Set::of(&[agent]).await;
    let _calls: Vec<_> = (0..8).map(|_| set.send("stream")).collect();
    set.until("a", "six at work and two waiting", |it| {
        it.inflight.round() == 6.0 && it.waiting == 2
    })
    .await;
}

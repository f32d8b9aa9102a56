//! Replicas that fail their calls, stall or freeze.

use http::Response;
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

/// Makes a send at `broker`, which fails if it reaches one of the `sick`. Returns who has got it.
async fn send(group: &mut Group, broker: usize, sick: &[usize]) -> usize {
    let call = start(group.send(broker, json!({})));
    let (agent, exchange) = group.next().await;
    exchange
        .answer(Response::builder().status(if sick.contains(&agent) { 500 } else { 200 }), "{}");
    call.answer().await;
    agent
}

#[tokio::test]
async fn a_replica_that_fails_its_sends_gets_less_than_its_share_and_is_tried_again() {
    let mut group = Group::of(3).await;
    // The healthy two are busy, so the third looks the best by far.
    let mut blocked = Vec::new();
    for broker in [0, 1, 0, 1, 0, 1] {
        let context = json!({"contextId": broker.to_string()});
        blocked.push((start(group.send(broker, context)), group.agents[broker].next().await));
    }
    let mut failed = 0;
    for call in 0..90 {
        failed += usize::from(send(&mut group, call % 3, &[2]).await == 2);
    }
    assert!((5..30).contains(&failed), "{failed} of 90 have failed");
    until("another try", async || send(&mut group, 0, &[]).await == 2).await;
    assert_eq!(group.brokers[2].metric("broker_failure_backoff").await, 0.0);
}

#[tokio::test]
async fn when_every_replica_fails_each_call_still_reaches_an_agent() {
    let mut group = Group::of(2).await;
    for call in 0..30 {
        send(&mut group, call % 2, &[0, 1]).await;
    }
    for broker in &group.brokers {
        assert_eq!(broker.metric("broker_errors_total").await, 0.0);
    }
}

#[tokio::test]
async fn a_new_call_is_not_given_to_a_frozen_broker() {
    let mut group = Group::of(2).await;
    group.make_task(0, "COMPLETED").await;
    group.make_task(1, "COMPLETED").await;
    let mut blocked = Vec::new();
    for _ in 0..3 {
        blocked.push((start(group.send(0, json!({"taskId": "t"}))), group.agents[0].next().await));
    }
    // This opens the connection between the two.
    assert_eq!(send(&mut group, 0, &[]).await, 1);
    group.brokers[1].process.signal(Signal::STOP);
    for _ in 0..5 {
        assert_eq!(send(&mut group, 0, &[]).await, 0);
    }
    group.brokers[1].process.signal(Signal::CONT);
    until("the other to be used again", async || send(&mut group, 0, &[]).await == 1).await;
}

#[tokio::test]
async fn pollers_that_give_up_on_a_stalled_owner_fail_no_other_call() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let send = start(group.send(1, json!({"taskId": "t"})));
    let blocked = group.agents[0].next().await;
    group.brokers[0].process.signal(Signal::STOP);
    let poll = "GET /rest/tasks/t HTTP/1.1\r\nhost: a\r\n\r\n";
    let pollers =
        futures::future::join_all([poll; 30].map(|it| group.brokers[1].connect(it))).await;
    // The broker has one worker, so it has passed those on by the time that it answers this.
    let page = start(group.brokers[1].get("/page"));
    answer(group.agents[1].next().await, &json!({})).await;
    page.answer().await;
    drop(pollers);
    let page = start(group.brokers[1].get("/page"));
    answer(group.agents[1].next().await, &json!({})).await;
    page.answer().await;

    group.brokers[0].process.signal(Signal::CONT);
    answer(blocked, &json!({"task": task("COMPLETED")})).await;
    assert!(send.answer().await.is_ok());
}

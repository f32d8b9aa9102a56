//! `ListTasks` over replicas that differ, leave, or have very much to list.

use http::Response;
use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_page_with_null_for_its_tasks_hides_no_other() {
    let group = Group::of(2).await;
    for (agent, tasks) in group.agents.iter().zip([json!(null), json!([task("WORKING")])]) {
        agent.serve("/rest/tasks?", Response::builder(), json!({"tasks": tasks}).to_string());
    }
    let page = fetch(group.brokers[0].get("/rest/tasks")).await.json();
    assert_eq!(page["tasks"], json!([task("WORKING")]));
}

#[tokio::test]
async fn a_listing_is_served_right_after_a_replica_has_left() {
    let mut group = Group::of(3).await;
    group.agents.iter().for_each(|agent| agent.serve("/rest/tasks?", Response::builder(), "{}"));
    group.brokers[2].process.signal(Signal::TERM);
    group.brokers[2].process.exit().await;
    assert_eq!(fetch(group.brokers[0].get("/rest/tasks")).await.status, 200);
}

#[tokio::test]
async fn large_listings_take_turns_and_a_small_one_waits_for_none() {
    let mut group = Group::of(2).await;
    let page = json!({"tasks": [{"id": "t", "filler": "x".repeat(8 << 20)}]}).to_string();
    group.agents[0].serve("/rest/tasks?large=1", Response::builder(), page);
    group.agents.iter().for_each(|agent| agent.serve("/rest/tasks?", Response::builder(), "{}"));

    // The first has read one large page, and waits for the second replica's.
    let first = start(group.brokers[0].get("/rest/tasks?large=1"));
    let held = group.agents[1].next().await;
    let second = start(group.brokers[0].get("/rest/tasks?large=1"));
    let is_stalled = async || group.brokers[0].metric("broker_inflight_requests").await == 1.0;
    until("the second to ask its agent", is_stalled).await;
    for _ in 0..20 {
        assert!(fetch(group.brokers[0].get("/rest/tasks")).await.is_ok());
    }
    assert!(group.agents[1].was_not_called());

    held.answer(Response::builder(), "{}");
    assert!(first.answer().await.is_ok());
    group.agents[1].next().await.answer(Response::builder(), "{}");
    assert!(second.answer().await.is_ok());
}

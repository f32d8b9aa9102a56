//! Where new work goes, which replica goes, and what its drain waits for.

use futures::future::join_all;
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::support::*;

async fn each(all: &[Replica], series: &str) -> Vec<f64> {
    join_all(all.iter().map(|replica| replica.metric(series))).await
}

#[tokio::test]
async fn calls_on_one_connection_spread_over_the_replicas_and_even_load_takes_no_hop() {
    let set = Set::of(&[sample("a", &["--work-time=1h"], json!({"min": 4, "max": 4}))]).await;
    let all = set.replicas("a", 4).await;
    let connection = all[0].grpc();
    let open = async |mut client: a2a_pb::a2a_service_client::A2aServiceClient<_>| {
        client.send_streaming_message(grpc_send("hello", &Task::default())).await.unwrap()
    };
    let mut streams = Vec::new();
    for replica in all.iter().cycle().take(8) {
        streams.push(open(replica.grpc()).await);
    }
    assert_eq!(each(&all, "broker_forwarded_total").await, [0.0; 4]);

    for _ in 0..32 {
        streams.push(open(connection.clone()).await);
    }
    let loads = each(&all, "broker_inflight_requests").await;
    assert!(loads.iter().all(|load| (8.0..=12.0).contains(load)), "{loads:?}");
}

#[tokio::test]
async fn a_draining_replica_sends_new_work_on_and_stays_until_its_task_is_fetched() {
    for binding in Binding::ALL {
        let set = Set::of(&[sample("a", &["--work-time=1h"], json!({"min": 2, "max": 2}))]).await;
        let all = set.replicas("a", 2).await;
        let task = all[0].send(binding, "hello", &Task::default(), false).await;
        set.until("a", "the task to count as load", |agent| agent.inflight > 0.99).await;
        kill_process(set.pids("a-1 broker")[0], Signal::TERM).unwrap();
        until("the news", async || all[1].metric("broker_ready_siblings").await == 0.0).await;

        all[0].send(binding, "hello", &Task::default(), false).await;
        assert_eq!(each(&all, "broker_background_tasks").await, [1.0, 1.0]);
        assert_eq!(all[1].get(binding, &task.id).await.state, "WORKING");
        assert_eq!(set.pids("a-1 broker").len(), 1);
        let cancelled = all[1].jsonrpc("CancelTask", json!({"id": task.id})).await;
        assert_eq!(cancelled["status"]["state"], "TASK_STATE_CANCELED");
        set.runner.line_with("exit status: 0").await;
    }
}

#[tokio::test]
async fn a_stream_that_came_through_a_sibling_keeps_its_draining_replica_within_reach() {
    let set = Set::of(&[sample("a", &["--work-time=1h"], json!({"min": 2, "max": 2}))]).await;
    let all = set.replicas("a", 2).await;
    let asked = all[0].send(Binding::Rest, "ask", &Task::default(), true).await;
    let stream = all[1].grpc().send_streaming_message(grpc_send("hello", &asked)).await;
    kill_process(set.pids("a-1 broker")[0], Signal::TERM).unwrap();
    until("the news", async || all[1].metric("broker_ready_siblings").await == 0.0).await;
    assert_eq!(all[1].get(Binding::Rest, &asked.id).await.state, "WORKING");
    drop(stream.unwrap());
    until("the task to run on", async || all[0].metric("broker_background_tasks").await == 1.0)
        .await;
    assert_eq!(all[1].get(Binding::Rest, &asked.id).await.state, "WORKING");
}

#[tokio::test]
async fn the_end_of_a_task_is_learned_from_the_agent_and_its_result_is_kept_for_its_caller() {
    let set = Set::of(&[sample("a", &["--work-time=5s"], json!({"max": 1}))]).await;
    let replica = &set.replicas("a", 1).await[0];
    let nothing = Task::default();
    let tasks =
        join_all(Binding::ALL.map(|binding| replica.send(binding, "hello", &nothing, false))).await;
    set.until("a", "load", |agent| agent.inflight > 0.0).await;
    set.runner.signal(Signal::INT);
    set.until("a", "no load", |agent| agent.inflight == 0.0).await;
    for task in tasks {
        assert_eq!(replica.get(Binding::Rest, &task.id).await.state, "COMPLETED");
    }
}

#[tokio::test]
async fn a_scale_down_takes_the_replica_that_has_least_to_lose() {
    let set = Set::of(&[sample("a", &[], json!({"min": 3, "max": 3}))]).await;
    let all = set.replicas("a", 3).await;
    let nothing = Task::default();
    all[2].send(Binding::Grpc, "ask", &nothing, true).await;
    for _ in 0..3 {
        all[1].send(Binding::Rest, "hello", &nothing, true).await;
    }
    assert_eq!([set.scale_down(2).await, set.scale_down(1).await], ["a-1", "a-2"]);
}

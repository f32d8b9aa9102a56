//! What counts under the cap, and where.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_blocking_send_whose_caller_has_left_keeps_its_slot_when_tasks_count() {
    let limit = json!({"maxInFlight": 1, "scope": "Replica", "countTasks": true});
    let mut group = Group::with(1, limit, &[]).await;
    let send = "POST /rest/message:send HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\n{}";
    let caller = group.brokers[0].connect(send).await;
    let blocked = group.agents[0].next().await;
    drop(caller);
    for _ in 0..10 {
        tokio::select! {
            again = fetch(group.send(0, json!({}))) => again.assert_fault(Binding::Rest, 429, "OVERLOADED"),
            _ = group.agents[0].next() => panic!("two sends are at work"),
        }
    }
    answer(blocked, &json!({"task": task("COMPLETED")})).await;
    until("the slot", async || group.brokers[0].metric("broker_saturation_ratio").await == 0.0)
        .await;
}

#[tokio::test]
async fn an_offered_call_that_both_replicas_refuse_counts_once() {
    let mut group = Group::with(2, json!({"maxInFlight": 1, "scope": "Replica"}), &[]).await;
    // A read fills the second replica's cap and is no load, so that replica is offered the call.
    let _read = (start(group.brokers[1].get("/rest/tasks/x")), group.agents[1].next().await);
    let _send = (start(group.send(0, json!({}))), group.agents[0].next().await);
    fetch(group.send(0, json!({}))).await.assert_fault(Binding::Rest, 429, "OVERLOADED");
    for (broker, refused) in group.brokers.iter().zip([1.0, 0.0]) {
        assert_eq!(broker.metric("broker_rejected_total").await, refused);
        assert_eq!(broker.errors("OVERLOADED").await, refused);
    }
}

#[tokio::test]
async fn calls_about_a_task_share_the_slot_that_it_keeps() {
    for is_cut in [true, false] {
        let mut group = Group::with(1, json!({"maxInFlight": 1, "countTasks": true}), &[]).await;
        let (broker, agent) = (&group.brokers[0], &mut group.agents[0]);
        let running = json!(task("WORKING")).to_string();
        agent.serve("/rest/tasks/t", http::Response::builder(), running);
        // A stream that is cut on the way may still look open to the broker.
        let first = Some(broker.open(agent, Binding::Rest).await).filter(|_| !is_cut);
        if is_cut {
            broker.until_idle().await;
        }
        let mut following = Vec::new();
        for path in ["t:subscribe", "t/pushNotificationConfigs", "t:subscribe", "t:subscribe"] {
            let mut call = start(broker.post(&format!("/rest/tasks/{path}")).body("{}"));
            let exchange = loop {
                tokio::select! {
                    () = call.until_answered() => panic!("{path} is refused"),
                    it = agent.next() => if it.request.uri().path().ends_with(path) { break it },
                }
            };
            following.push((call, exchange));
        }
        for path in ["/rest/tasks/t:subscribe", "/rest/tasks/u:subscribe", "/rest/message:send"] {
            fetch(broker.post(path).body("{}")).await.assert_fault(
                Binding::Rest,
                429,
                "OVERLOADED",
            );
        }
        drop(first);
        for (call, exchange) in following {
            answer(exchange, &json!({"task": task("COMPLETED")})).await;
            assert!(call.answer().await.is_ok());
        }
        let done = json!(task("COMPLETED")).to_string();
        agent.serve("/rest/tasks/t", http::Response::builder(), done);
        until("the slot", async || broker.metric("broker_saturation_ratio").await == 0.0).await;
    }
}

//! Which of two replicas serves a call, when they could disagree.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_offered_call_is_taken_only_by_a_replica_that_is_clearly_less_busy() {
    let set = Set::of(&[sample("a", &[], json!({}))]).await;
    let replica = &set.replicas("a", 1).await[0];
    let sibling = client().tls_danger_accept_invalid_certs(true).identity(set.identity("a"));
    let sibling = sibling.build().unwrap();
    for (senders_load, status) in [(1, 429), (2, 200)] {
        let offer = sibling
            .post(format!("https://{}/a2a/rest/message:send", replica.sibling_port))
            .header("kynomesh-sibling", format!("offer {senders_load}"))
            .header("a2a-version", "1.0")
            .json(&json!({"message": message("hello", &Task::default())}));
        assert_eq!(fetch(offer).await.status, status);
    }
}

#[tokio::test]
async fn the_owner_of_the_task_wins_over_the_owner_of_the_context() {
    let set = Set::of(&[sample("a", &[], json!({"min": 2, "max": 2}))]).await;
    let all = set.replicas("a", 2).await;
    let asked = all[0].send(Binding::Rest, "ask", &Task::default(), true).await;
    let other = all[1].send(Binding::Rest, "hello", &Task::default(), true).await;
    // The task's own agent refuses it, since the context is not the task's.
    let mixed = Task { context: other.context, ..asked };
    assert_eq!(all[1].try_send(Binding::Rest, "answer", &mixed, true).await, None);
    assert_eq!(all[0].metric("broker_requests_total").await, 2.0);
}

#[tokio::test]
async fn at_its_cap_a_replica_passes_new_work_on_and_refuses_calls_for_its_own_tasks() {
    let mut agent = sample("a", &["--work-time=1h"], json!({"min": 2, "max": 2}));
    agent["rateLimit"] = json!({"maxInFlight": 1, "scope": "Replica"});
    let set = Set::of(&[agent]).await;
    let all = set.replicas("a", 2).await;
    let asked = all[0].send(Binding::Rest, "ask", &Task::default(), true).await;
    let open = async || {
        let send = grpc_send("hello", &Task::default());
        all[0].grpc().send_streaming_message(send).await
    };
    let _first = open().await.unwrap();
    // The other replica has room, and would say that there is no such task.
    let get = all[1].rest(&format!("/tasks/{}", asked.id), None);
    fetch(get).await.assert_fault(Binding::Rest, 429, "OVERLOADED");

    let _second = open().await.unwrap();
    assert_eq!(all[1].metric("broker_inflight_requests").await, 1.0);
    assert!(open().await.is_err());
    set.until("a", "the daemon to hear of it", |agent| agent.refused_per_second > 0.0).await;
}

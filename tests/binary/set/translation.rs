//! Callers of A2A 0.3 at replicas that speak only 1.0.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::support::*;

fn in_0_3(request: RequestBuilder, method: &str, params: Value) -> RequestBuilder {
    request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

fn hello() -> Value {
    json!({"message": {"messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "hello"}]}})
}

#[tokio::test]
async fn a_task_is_followed_in_the_agents_dialect_and_found_from_any_replica_in_any_other() {
    let mut group = Group::with(2, json!({}), &[("KYNOMESH_TRANSLATE", "true")]).await;
    let send = in_0_3(group.brokers[0].post("/kynomesh/jsonrpc"), "message/send", hello());
    assert_eq!(group.serve(send, &json!({"result": {"task": task("WORKING")}})).await, 0);

    let mut poll = group.agents[0].next().await;
    let asked: Value = serde_json::from_slice(&poll.body().await).unwrap();
    assert_eq!((poll.request.uri().path(), &asked["method"]), ("/rpc", &json!("GetTask")));
    assert_eq!(poll.request.headers()["a2a-version"], "1.0");
    answer(poll, &json!({"result": task("INPUT_REQUIRED")})).await;

    let get = start(in_0_3(group.brokers[1].post("/rpc"), "tasks/get", json!({"id": "t"})));
    let (replica, exchange) = group.next().await;
    answer(exchange, &json!({"result": task("INPUT_REQUIRED")})).await;
    assert_eq!(replica, 0);
    assert_eq!(get.answer().await.json()["result"]["status"]["state"], "input-required");
    let continuing = group.send(1, json!({"taskId": "t"}));
    assert_eq!(group.serve(continuing, &json!({"task": task("COMPLETED")})).await, 0);
}

#[tokio::test]
async fn a_sleeping_agent_has_the_same_card_and_is_woken_through_an_added_interface() {
    let mut agent = sample("a", &[], json!({"min": 0, "max": 1, "idleSeconds": 1}));
    agent["a2a"] = json!({"translate": true});
    let (set, http) = (Set::of(&[agent]).await, plain_client());
    let card = async || fetch(http.get(format!("{}{CARD}", set.entry))).await.json();
    let awake = card().await;
    set.until("a", "sleep", |it| it.desired_replicas + it.reporting_replicas == 0).await;
    assert_eq!(card().await, awake);
    let send = in_0_3(http.post(awake["url"].as_str().unwrap()), "message/send", hello());
    assert_eq!(fetch(send).await.json()["result"]["status"]["state"], "completed");
}

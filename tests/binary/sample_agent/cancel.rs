//! `CancelTask` (§3.1.5, §3.3.1).

use serde_json::json;

use super::client::{Client, NEVER_FINISH, id_of, message, state};
use crate::support::*;

on_each_binding!(
    a_running_or_waiting_task_is_canceled_once,
    a_completed_task_is_not_cancelable,
    a_cancel_ends_a_send_that_waits,
);

async fn a_running_or_waiting_task_is_canceled_once(binding: Binding) {
    let client = Client::start(binding, &[NEVER_FINISH]).await;
    for task in [client.submit("hello").await, client.send(message("ask")).await] {
        let canceled = client.call("CancelTask", id_of(&task)).await.unwrap();
        assert_eq!((&canceled["id"], state(&canceled)), (&task["id"], "CANCELED"));
        assert_eq!(client.call("CancelTask", id_of(&task)).await.unwrap(), canceled);
        assert_eq!(client.get(&task).await, canceled);
    }
}

async fn a_completed_task_is_not_cancelable(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let task = client.send(message("hello")).await;
    assert_eq!(client.call("CancelTask", id_of(&task)).await, Err("TASK_NOT_CANCELABLE"));
    assert_eq!(client.get(&task).await, task);
}

async fn a_cancel_ends_a_send_that_waits(binding: Binding) {
    let client = Client::start(binding, &[NEVER_FINISH]).await;
    let cancel = async {
        let first = async || client.call("ListTasks", json!({})).await.unwrap()["tasks"][0].clone();
        until("the task", async || !first().await.is_null()).await;
        client.call("CancelTask", id_of(&first().await)).await.unwrap()
    };
    let (sent, canceled) = tokio::join!(client.send(message("hello")), cancel);
    assert_eq!(state(&sent), "CANCELED");
    assert_eq!(sent, canceled);
}

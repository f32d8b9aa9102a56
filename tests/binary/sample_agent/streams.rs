//! `SendStreamingMessage` and `SubscribeToTask` (§3.1.2, §3.1.6, §3.5.2, §11.7).

use reqwest::Method;
use serde_json::Value;

use super::client::{Client, NEVER_FINISH, follow_up, id_of, message, state};
use crate::support::*;

on_each_binding!(
    a_stream_is_the_task_and_then_its_updates,
    a_stream_ends_when_the_task_needs_input,
    a_task_outlives_its_stream,
    a_subscription_begins_with_the_task_as_it_is,
    subscribers_get_the_same_events_though_one_leaves,
    a_finished_task_takes_no_subscriber,
);

async fn a_stream_is_the_task_and_then_its_updates(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let mut params = message("hello");
    // It has no effect on a stream.
    params["configuration"]["returnImmediately"] = true.into();
    let events = client.open("SendStreamingMessage", params).await.remaining().await;
    assert_eq!(kinds(&events), ["task", "WORKING", "artifact", "COMPLETED"]);
    let task = client.get(&events[0]["task"]).await;
    for update in events[1..].iter().flat_map(|it| it.as_object().unwrap().values()) {
        assert_eq!((&update["taskId"], &update["contextId"]), (&task["id"], &task["contextId"]));
    }
    assert_eq!(events[2]["artifactUpdate"]["artifact"], task["artifacts"][0]);
    assert_eq!(events[3]["statusUpdate"]["status"], task["status"]);
}

async fn a_stream_ends_when_the_task_needs_input(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let events = client.open("SendStreamingMessage", message("ask")).await.remaining().await;
    assert_eq!(kinds(&events), ["task", "WORKING", "INPUT_REQUIRED"]);
    let answer = follow_up("hello", &events[0]["task"]);
    let events = client.open("SendStreamingMessage", answer).await.remaining().await;
    assert_eq!(kinds(&events), ["task", "WORKING", "artifact", "COMPLETED"]);
}

async fn a_task_outlives_its_stream(binding: Binding) {
    let client = Client::start(binding, &["--work-time=200ms"]).await;
    let task = client.call("SendStreamingMessage", message("hello")).await.unwrap()["task"].take();
    until("the task to complete", async || state(&client.get(&task).await) == "COMPLETED").await;
}

async fn a_subscription_begins_with_the_task_as_it_is(binding: Binding) {
    let client = Client::start(binding, &[NEVER_FINISH]).await;
    for task in [client.submit("hello").await, client.send(message("ask")).await] {
        let mut stream = client.open("SubscribeToTask", id_of(&task)).await;
        assert_eq!(stream.event().await["task"], client.get(&task).await);
        client.call("CancelTask", id_of(&task)).await.unwrap();
        assert_eq!(kinds(&stream.remaining().await), ["CANCELED"]);
    }
}

async fn subscribers_get_the_same_events_though_one_leaves(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let asked = client.send(message("ask")).await;
    let mut streams = Vec::new();
    for _ in 0..3 {
        let mut stream = client.open("SubscribeToTask", id_of(&asked)).await;
        assert_eq!(stream.event().await["task"], asked);
        streams.push(stream);
    }
    drop(streams.remove(0));
    let answer = follow_up("hello", &asked);
    let sent = client.open("SendStreamingMessage", answer).await.remaining().await;
    assert_eq!(kinds(&sent[1..]), ["WORKING", "artifact", "COMPLETED"]);
    for stream in streams {
        assert_eq!(stream.remaining().await, sent[1..]);
    }
}

async fn a_finished_task_takes_no_subscriber(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let (completed, asked) = (client.send(message("a")).await, client.send(message("ask")).await);
    client.call("CancelTask", id_of(&asked)).await.unwrap();
    for task in [completed, asked] {
        let result = client.call("SubscribeToTask", id_of(&task)).await;
        assert_eq!(result, Err("UNSUPPORTED_OPERATION"));
    }
}

/// The protobuf says `GET` and the prose says `POST`.
#[tokio::test]
async fn rest_subscribes_by_get_and_by_post() {
    let client = Client::start(Binding::Rest, &[NEVER_FINISH]).await;
    let task = client.submit("hello").await;
    let path = format!("/a2a/rest/tasks/{}:subscribe", task["id"].as_str().unwrap());
    for verb in [Method::GET, Method::POST] {
        let mut stream = client.execute("SubscribeToTask", client.http(verb, &path)).await;
        assert_eq!(stream.event().await["task"]["id"], task["id"]);
    }
}

/// `task`, `artifact`, or the state in a status update.
fn kinds(events: &[Value]) -> Vec<&str> {
    let kinds = events.iter().map(|event| match event {
        _ if event["task"].is_object() => "task",
        _ if event["artifactUpdate"].is_object() => "artifact",
        _ => state(&event["statusUpdate"]),
    });
    kinds.collect()
}

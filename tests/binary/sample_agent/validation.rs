//! Requests with missing or wrong fields (§3.3.2, §5.7).

use a2a_pb::proto::ListTasksRequest;
use prost::Message;
use serde_json::{Value, json};

use super::client::{Client, message, state};
use crate::support::*;

on_each_binding!(
    a_message_needs_its_required_fields,
    a_part_needs_content_which_may_be_empty,
    a_call_about_a_task_needs_its_id,
    a_negative_history_length_is_refused,
    a_filter_with_an_unknown_state_or_a_bad_time_is_refused,
    only_plain_text_is_accepted,
    unknown_fields_are_ignored,
);

fn with_parts(parts: Value) -> Value {
    let mut params = message("hello");
    params["message"]["parts"] = parts;
    params
}

/// Checks that both kinds of send fail for `reason`, and that neither makes a task.
async fn assert_refused(client: &Client, params: Value, reason: &str) {
    for method in ["SendMessage", "SendStreamingMessage"] {
        assert_eq!(client.call(method, params.clone()).await, Err(reason), "{method} {params}");
    }
    assert_eq!(client.call("ListTasks", json!({})).await.unwrap()["tasks"][0], Value::Null);
}

async fn a_message_needs_its_required_fields(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    assert_refused(&client, json!({}), "INVALID_PARAMS").await;
    assert_refused(&client, with_parts(json!([])), "INVALID_PARAMS").await;
    for field in ["messageId", "role", "parts"] {
        let mut params = message("hello");
        params["message"].as_object_mut().unwrap().remove(field);
        assert_refused(&client, params, "INVALID_PARAMS").await;
    }
}

async fn a_part_needs_content_which_may_be_empty(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    for part in [json!({}), json!({"filename": "a.txt"}), json!({"text": null})] {
        assert_refused(&client, with_parts(json!([{"text": "a"}, part])), "INVALID_PARAMS").await;
    }
    assert_eq!(state(&client.send(with_parts(json!([{"text": ""}]))).await), "COMPLETED");
}

async fn a_call_about_a_task_needs_its_id(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    // On REST, `GetTask` with no id is no route.
    let get = (binding != Binding::Rest).then_some("GetTask");
    for method in ["CancelTask", "SubscribeToTask"].into_iter().chain(get) {
        assert_eq!(client.call(method, json!({})).await, Err("INVALID_PARAMS"), "{method}");
    }
}

async fn a_negative_history_length_is_refused(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let mut params = message("hello");
    params["configuration"] = json!({"historyLength": -1});
    assert_refused(&client, params, "INVALID_PARAMS").await;
    let task = client.send(message("hello")).await;
    let get = json!({"id": task["id"], "historyLength": -1});
    assert_eq!(client.call("GetTask", get).await, Err("INVALID_PARAMS"));
    assert_eq!(client.call("ListTasks", json!({"historyLength": -1})).await, Err("INVALID_PARAMS"));
}

async fn a_filter_with_an_unknown_state_or_a_bad_time_is_refused(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let requests = if binding == Binding::Grpc {
        let bad_state = ListTasksRequest { status: 99, ..Default::default() };
        let mut bad_time = ListTasksRequest::default();
        bad_time.status_timestamp_after.get_or_insert_default().nanos = -1;
        [bad_state, bad_time].map(|it| client.grpc("ListTasks", &it.encode_to_vec()))
    } else {
        [json!({"status": "TASK_STATE_RUNNING"}), json!({"statusTimestampAfter": "yesterday"})]
            .map(|params| client.request("ListTasks", params))
    };
    for request in requests {
        let result = client.execute("ListTasks", request).await.next().await;
        assert_eq!(result, Some(Err("INVALID_PARAMS")));
    }
}

async fn only_plain_text_is_accepted(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    for part in [
        json!({"text": "<p>", "mediaType": "text/html"}),
        json!({"raw": "AAAA", "mediaType": "image/png"}),
        json!({"data": {"a": 1}, "mediaType": "application/json"}),
    ] {
        let params = with_parts(json!([{"text": "a"}, part]));
        assert_refused(&client, params, "CONTENT_TYPE_NOT_SUPPORTED").await;
    }
    for media_type in ["text/plain", "Text/Plain; charset=utf-8"] {
        let task = client.send(with_parts(json!([{"text": "a", "mediaType": media_type}]))).await;
        assert_eq!(state(&task), "COMPLETED");
    }
}

async fn unknown_fields_are_ignored(binding: Binding) {
    let client = Client::start(binding, &[]).await;
    let task = client.send(message("hello")).await;
    let request = match binding {
        // Field 15, with the value 1.
        Binding::Grpc => client.grpc("ListTasks", &[15 << 3, 1]),
        _ => client.request("ListTasks", json!({"fromTheFuture": 1})),
    };
    let page = client.execute("ListTasks", request).await.event().await;
    assert_eq!(page["tasks"][0]["id"], task["id"]);
}

//! With `--fault` every send fails, and nothing else does.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::client::*;
use crate::support::Binding;

const SENDS: [&str; 2] = ["SendMessage", "SendStreamingMessage"];

on_each_binding!(
    a_server_error_is_a_500_or_internal,
    a_stream_error_comes_after_the_first_event,
    an_unknown_method_is_only_a_send,
    a_hang_answers_all_but_sends,
);

async fn a_server_error_is_a_500_or_internal(binding: Binding) {
    let client = Client::start(binding, &["--fault=server-error"]).await;
    for method in SENDS {
        if binding == Binding::JsonRpc {
            assert_eq!(client.request(method, message("hi")).send().await.unwrap().status(), 500);
        } else {
            assert_eq!(client.call(method, message("hi")).await, Err("INTERNAL_ERROR"));
        }
    }
    client.call("ListTasks", json!({})).await.unwrap();
}

async fn a_stream_error_comes_after_the_first_event(binding: Binding) {
    let client = Client::start(binding, &["--fault=stream-error"]).await;
    assert_eq!(client.call("SendMessage", message("hi")).await, Err("INTERNAL_ERROR"));

    let mut stream = client.open("SendStreamingMessage", message("hi")).await;
    assert!(stream.event().await["task"].is_object());
    match stream.next().await.unwrap() {
        // REST has sent its status by then.
        Ok(event) => assert!(binding == Binding::Rest && event["code"] == -32603, "{event}"),
        Err(reason) => assert_eq!(reason, "INTERNAL_ERROR"),
    }
}

async fn an_unknown_method_is_only_a_send(binding: Binding) {
    let client = Client::start(binding, &["--fault=unknown-method"]).await;
    for method in SENDS {
        assert_eq!(client.call(method, message("hi")).await, Err("METHOD_NOT_FOUND"));
    }
    client.call("ListTasks", json!({})).await.unwrap();
}

async fn a_hang_answers_all_but_sends(binding: Binding) {
    let client = Client::start(binding, &["--fault=hang"]).await;
    for method in SENDS {
        let send = client.request(method, message("hi")).send();
        assert!(timeout(Duration::from_millis(100), send).await.is_err());
    }
    client.call("ListTasks", json!({})).await.unwrap();
}

//! What only JSON-RPC and REST have: media types, envelopes and bodies that are not JSON (§9, §11).

use reqwest::Method;
use serde_json::json;

use super::{
    client::{Client, message},
    errors,
};
use crate::support::*;

const A2A_JSON: &str = "application/a2a+json";

#[tokio::test]
async fn results_errors_and_streams_have_their_media_types() {
    for (binding, json) in [(Binding::JsonRpc, "application/json"), (Binding::Rest, A2A_JSON)] {
        let client = Client::start(binding, &[]).await;
        for (method, params, expected) in [
            ("SendMessage", message("hello"), json),
            ("ListTasks", json!({}), json),
            ("GetTask", json!({"id": "unknown"}), json),
            ("SendStreamingMessage", message("hello"), "text/event-stream"),
        ] {
            let reply = client.open(method, params).await;
            assert_eq!(reply.content_type(), expected, "{method} on {binding:?}");
        }
    }
}

#[tokio::test]
async fn the_time_in_an_error_is_utc() {
    for (binding, details) in [(Binding::JsonRpc, "data"), (Binding::Rest, "details")] {
        let client = Client::start(binding, &[]).await;
        let body = fetch(client.request("GetTask", json!({"id": "unknown"}))).await.json();
        let time = body["error"][details][0]["metadata"]["timestamp"].as_str().unwrap();
        assert!(time.ends_with('Z'), "{time} on {binding:?}");
    }
}

#[tokio::test]
async fn rest_takes_both_json_media_types() {
    let client = Client::start(Binding::Rest, &[]).await;
    for media_type in [A2A_JSON, "application/json", "application/a2a+json; charset=utf-8"] {
        let request = client.http(Method::POST, "/a2a/rest/message:send");
        let request = request.header("content-type", media_type).body(message("a").to_string());
        assert!(fetch(request).await.is_ok(), "{media_type}");
    }
}

#[tokio::test]
async fn rest_answers_an_unreadable_request_with_a_status_object() {
    let client = Client::start(Binding::Rest, &[]).await;
    let send = |media_type: &str, body: String| {
        let request = client.http(Method::POST, "/a2a/rest/message:send");
        request.header("content-type", media_type).body(body)
    };
    for (request, status, name) in [
        (send(A2A_JSON, "{".into()), 400, "INVALID_ARGUMENT"),
        (send(A2A_JSON, "[]".into()), 400, "INVALID_ARGUMENT"),
        (send("text/plain", message("a").to_string()), 415, "INVALID_ARGUMENT"),
        (client.http(Method::GET, "/a2a/rest/tasks/a?historyLength=x"), 400, "INVALID_ARGUMENT"),
        (client.http(Method::GET, "/a2a/rest/message:send"), 405, "UNIMPLEMENTED"),
    ] {
        let answer = fetch(request).await;
        assert_eq!(answer.status, status, "{}", answer.text());
        assert_eq!(answer.headers["content-type"], A2A_JSON, "{}", answer.text());
        let error = &answer.json()["error"];
        assert_eq!((&error["code"], &error["status"]), (&status.into(), &name.into()));
        assert!(error["message"].as_str().is_some_and(|it| !it.is_empty()));
    }
}

#[tokio::test]
async fn a_body_over_the_limit_gets_an_error_in_the_bindings_shape() {
    for (binding, path) in
        [(Binding::JsonRpc, "/a2a/jsonrpc"), (Binding::Rest, "/a2a/rest/message:send")]
    {
        let client = Client::start(binding, &[]).await;
        let request = client.http(Method::POST, path).header("content-type", "application/json");
        // One byte too many, so that the agent has read everything when it answers.
        let answer = fetch(request.body(vec![b' '; (10 << 20) + 1])).await;
        let reason = match binding {
            Binding::Rest => errors::of_rest(answer.status.as_u16(), &answer.json()),
            _ => errors::of_jsonrpc(&answer.json()),
        };
        assert_eq!(reason, "INVALID_REQUEST");
    }
}

#[tokio::test]
async fn jsonrpc_refuses_what_is_not_a_request() {
    let client = Client::start(Binding::JsonRpc, &[]).await;
    for (body, id, reason) in [
        ("{", json!(null), "PARSE_ERROR"),
        ("[]", json!(null), "INVALID_REQUEST"),
        (r#"["2.0", 1, "ListTasks", {}]"#, json!(null), "INVALID_REQUEST"),
        (r#"{"jsonrpc": "2.0", "id": 1}"#, json!(1), "INVALID_REQUEST"),
        (r#"{"jsonrpc": "1.0", "id": 1, "method": "ListTasks"}"#, json!(1), "INVALID_REQUEST"),
        (r#"{"jsonrpc": "2.0", "id": "a", "method": "tasks/get"}"#, json!("a"), "METHOD_NOT_FOUND"),
        (r#"{"jsonrpc": "2.0", "id": 1, "method": "GetTask"}"#, json!(1), "INVALID_PARAMS"),
    ] {
        let request = client.http(Method::POST, "/a2a/jsonrpc");
        let reply = fetch(request.header("content-type", "application/json").body(body)).await;
        assert_eq!(reply.json()["id"], id, "{body}");
        assert_eq!(errors::of_jsonrpc(&reply.json()), reason, "{body}");
    }
}

/// The example in §9.4.8 has none.
#[tokio::test]
async fn jsonrpc_params_may_be_left_out() {
    let client = Client::start(Binding::JsonRpc, &[]).await;
    for method in ["GetExtendedAgentCard", "ListTasks"] {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        let reply = fetch(client.http(Method::POST, "/a2a/jsonrpc").json(&call)).await.json();
        assert!(reply["result"].is_object(), "{reply}");
    }
}

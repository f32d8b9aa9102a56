//! What is read from requests, and from errors that no capture has.

use Operation::{CreatePushConfig, DeletePushConfig, GetTask, ListTasks, SendMessage};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, Uri};
use prost::Message;
use prost_reflect::DynamicMessage;

use super::*;
use crate::{
    client::{Call, Event, Part, Target, UserMessage, write_request},
    grpc,
};

/// Gives `read` the request that has these params, as the dialect's own JSON writes them.
fn with_request<T>(
    operation: Operation,
    dialect: Dialect,
    params: &Value,
    read: fn(&CallInfo, &Uri, &[u8]) -> T,
) -> T {
    let (version, call) = (dialect.version(), call(operation, dialect));
    if dialect.binding() == Binding::Grpc {
        let service = grpc::SCHEMAS.get_service_by_name(version.grpc_service()).unwrap();
        let name = operation.row().unwrap().grpc[version as usize].0;
        let request_type = service.methods().find(|it| it.name() == name).unwrap().input();
        let message = DynamicMessage::deserialize(request_type, params).unwrap().encode_to_vec();
        return read(&call, &Uri::default(), &grpc::frame(&message));
    }
    let mut request = write_request(operation, params.clone(), (dialect.binding(), version), "/a")
        .unwrap_or_default();
    if operation == CreatePushConfig && dialect == Rest {
        *request.body_mut() = Bytes::from(params.to_string());
    }
    read(&call, request.uri(), request.body())
}

#[test]
fn a_history_length_counts_if_it_shortens_in_the_calls_version() {
    for dialect in Dialect::EACH {
        let for_zero = (dialect.version() == Version::V1_0).then_some(0);
        for (asked, expected) in
            [(Some(3), Some(3)), (Some(0), for_zero), (Some(-1), None), (None, None)]
        {
            let params = asked.map_or(json!({}), |it| json!({"historyLength": it}));
            let send = json!({"configuration": params, "metadata": {"historyLength": 9}});
            assert_eq!(
                with_request(GetTask, dialect, &params, history_length),
                expected,
                "{dialect:?}"
            );
            assert_eq!(
                with_request(SendMessage, dialect, &send, history_length),
                expected,
                "{dialect:?}"
            );
        }
    }
    let snake_case = json!({"configuration": {"history_length": "2"}});
    assert_eq!(with_request(SendMessage, Rest, &snake_case, history_length), Some(2));
}

#[test]
fn a_listing_has_its_filter_unless_an_agent_would_refuse_it() {
    let all = json!({
        "contextId": "c 1", "status": "TASK_STATE_FAILED", "historyLength": 0, "pageSize": 100,
        "statusTimestampAfter": "1970-01-01T01:00:01.5+01:00", "includeArtifacts": true,
    });
    let filter = ListFilter {
        context: "c 1".into(),
        state: Status::FAILED,
        since_micros: 1_500_000,
        history_length: Some(0),
        include_artifacts: true,
    };
    for dialect in [JsonRpc, Rest, Grpc] {
        let read = |params| with_request(ListTasks, dialect, &params, list_filter);
        assert_eq!(
            (read(all.clone()), read(json!({}))),
            (Some(filter.clone()), Some(ListFilter::default()))
        );
        for invalid in
            [json!({"pageSize": 101}), json!({"historyLength": -1}), json!({"status": 9})]
        {
            assert_eq!(read(invalid), None, "{dialect:?}");
        }
    }
    assert_eq!(with_request(ListTasks, JsonRpc0_3, &all, list_filter), None);
}

#[test]
fn a_push_configuration_is_read_from_each_request_that_sets_one() {
    for dialect in Dialect::EACH {
        for (id, expected_id) in [("w", "w"), ("", ""), ("t", "")] {
            let mut config = json!({"id": id, "url": "https://hook.example/", "token": "k"});
            config["authentication"] = match dialect.version() {
                Version::V1_0 => json!({"scheme": "Bearer", "credentials": "s"}),
                Version::V0_3 => json!({"schemes": ["Bearer", "Basic"], "credentials": "s"}),
            };
            let (field, create) = match dialect {
                JsonRpc | Rest | Grpc => ("taskPushNotificationConfig", config.clone()),
                JsonRpc0_3 => (
                    "pushNotificationConfig",
                    json!({"taskId": "t", "pushNotificationConfig": config}),
                ),
                Rest0_3 | Grpc0_3 => (
                    "pushNotification",
                    json!({"parent": "tasks/t", "config": {"pushNotificationConfig": config}}),
                ),
            };
            for (operation, params) in [
                (SendMessage, json!({"configuration": {field: config}})),
                (CreatePushConfig, create),
            ] {
                let Webhook { id, url, token, authorization } =
                    with_request(operation, dialect, &params, webhook_change).unwrap();
                assert_eq!(
                    [id, url, token, authorization],
                    [expected_id, "https://hook.example/", "k", "Bearer s"]
                );
            }
            let without_url = json!({"configuration": {field: {"id": id}}});
            assert!(with_request(SendMessage, dialect, &without_url, webhook_change).is_none());
        }
    }
}

#[test]
fn a_deletion_names_its_push_configuration() {
    let path = Uri::from_static("/tasks/t/pushNotificationConfigs/w%201");
    for deleted in [
        with_request(
            DeletePushConfig,
            JsonRpc,
            &json!({"taskId": "t", "id": "w 1"}),
            webhook_change,
        ),
        with_request(DeletePushConfig, Grpc, &json!({"taskId": "t", "id": "w 1"}), webhook_change),
        with_request(
            DeletePushConfig,
            JsonRpc0_3,
            &json!({"id": "t", "pushNotificationConfigId": "w 1"}),
            webhook_change,
        ),
        with_request(
            DeletePushConfig,
            Grpc0_3,
            &json!({"name": "tasks/t/pushNotificationConfigs/w 1"}),
            webhook_change,
        ),
        webhook_change(&call(DeletePushConfig, Rest), &path, b""),
        webhook_change(&call(DeletePushConfig, Rest0_3), &path, b""),
    ] {
        assert!(deleted == Some(Webhook { id: "w 1".into(), ..Webhook::default() }));
    }
}

#[test]
fn a_missing_route_is_no_missing_task() {
    for (body, expected) in [
        (r#"{"code":-32001,"message":"gone"}"#, true),
        (r#"{"error":{"code":404,"status":"NOT_FOUND","message":"task not found: t"}}"#, true),
        (r#"{"error":{"code":404,"status":"NOT_FOUND","message":"Not Found"}}"#, false),
        (r#"{"jsonrpc":"2.0","error":{"code":-32601,"message":"task not found"}}"#, false),
        (r#"{"error":"Not Found","path":"/tasks/t"}"#, false),
        (r#"{"detail":"Not Found"}"#, false),
        ("404 page not found", false),
    ] {
        assert_eq!(
            is_task_not_found(StatusCode::NOT_FOUND, &HeaderMap::new(), body.as_bytes()),
            expected,
            "{body}"
        );
    }
    for (code, message, expected) in [
        (5, "failed%20to%20get%20task:%20task%20not%20found", true),
        (5, "MethodNotFoundError: Method not found", false),
        (13, "task not found", false),
    ] {
        let mut headers = HeaderMap::from_iter([(grpc::STATUS, code.into())]);
        headers.insert("grpc-message", HeaderValue::from_static(message));
        assert_eq!(is_task_not_found(StatusCode::OK, &headers, b""), expected, "{message}");
    }
}

#[test]
fn a_message_is_the_same_in_every_dialect_whatever_its_id_and_the_order_of_its_fields() {
    let content = |dialect: Dialect, id: &str, text: &str, data: &str| {
        let (binding, version, tenant) = (dialect.binding(), dialect.version(), String::new());
        let data = serde_json::from_str(data).ok();
        let message =
            UserMessage { id: id.into(), text: text.into(), data, ..UserMessage::default() };
        let target = Target { url: "http://a/a".into(), binding, version, tenant };
        let request = target.request(Call::Send(&message)).unwrap();
        let sent =
            SentMessage::of(&call(SendMessage, dialect), request.uri(), request.body()).unwrap();
        assert_eq!(sent.id, id);
        String::from_utf8(sent.content).unwrap()
    };
    let first = content(Rest, "1", "book", r#"{"a": "x", "b": true}"#);
    for dialect in Dialect::EACH {
        assert_eq!(content(dialect, "2", "book", r#"{"b": true, "a": "x"}"#), first, "{dialect:?}");
        assert_ne!(content(dialect, "1", "books", r#"{"a": "x", "b": true}"#), first);
    }
}

#[test]
fn a_repeat_gets_the_first_task_or_message_in_its_own_dialect() {
    let parts = json!([{"text": "booked"}]);
    let task = json!({"id": "t", "status": {"state": "TASK_STATE_COMPLETED"}, "artifacts": [{"artifactId": "a", "parts": parts}]});
    let message = json!({"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": parts}});
    let calls = Dialect::EACH.map(|it| [(SendMessage, it), (Operation::SendStreamingMessage, it)]);
    for (operation, dialect) in calls.into_iter().flatten() {
        for (kind, first) in [(PieceKind::Task, &task), (PieceKind::Event, &message)] {
            let first = format!("{first:#}");
            let piece = Piece { dialect: Rest, kind, is_whole: true, message: first.as_bytes() };
            let body =
                answer_for_repeat(&call(operation, dialect), piece).unwrap().response.into_body();
            let json: Value = match dialect.binding() {
                Binding::Grpc => decode_grpc(operation, dialect.version(), &body[5..]).unwrap(),
                _ if operation == SendMessage => serde_json::from_slice(&body).unwrap(),
                _ => serde_json::from_slice(body.strip_prefix(b"data: ").unwrap()).unwrap(),
            };
            let event = Event::parse(json.get("result").unwrap_or(&json)).unwrap();
            let parts = event.message.unwrap_or_else(|| event.artifacts[0].parts.clone());
            assert_eq!(parts, [Part::Text("booked".into())], "{operation:?} in {dialect:?}");
        }
    }
}

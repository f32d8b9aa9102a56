use http::{HeaderMap, Method, header};
use proptest::prelude::*;
use prost::encoding::bytes::encode;

use super::{Ambiguity::*, *};
use crate::{Binding, CallInfo, Routes, grpc::frame};

const JSON: &str = "application/json";

fn read(
    method: Method,
    target: &str,
    media_type: &str,
    body: &[u8],
) -> Result<CallInfo, Ambiguity> {
    let (mut routes, uri) = (Routes::default(), target.parse::<http::Uri>().unwrap());
    routes.add(Binding::JsonRpc, "/rpc");
    routes.add(Binding::Rest, "/rest");
    let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, media_type.parse().unwrap())]);
    read_call(&routes.classify(&method, uri.path()), &uri, &headers, body)
}

fn task_of(call: Result<CallInfo, Ambiguity>) -> Result<String, Ambiguity> {
    call.map(|call| String::from_utf8(call.ids.task).unwrap())
}

fn jsonrpc(method: &str, params: &str) -> Result<CallInfo, Ambiguity> {
    let body = format!(r#"{{"jsonrpc":"2.0","id":7,"method":"{method}","params":{params}}}"#);
    read(Method::POST, "/rpc", JSON, body.as_bytes())
}

fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(number, &value.to_vec(), &mut bytes);
    bytes
}

#[test]
fn an_id_counts_in_every_spelling_and_every_place() {
    for (method, params) in [
        ("GetTask", r#"{"id":"t"}"#),
        ("GetTask", r#"{"\u0069d":"\u0074","ID":"t","id":null}"#),
        ("SendMessage", r#"{"message":{"task_id":"t","parts":[{"data":{"taskId":"x"}}]}}"#),
        ("SendMessage", r#"{"Message":{"TASKID":"t"},"metadata":{"taskId":"x"}}"#),
        (
            "SendMessage",
            r#"{"configuration":{"taskPushNotificationConfig":{"id":"x","taskId":"t"}}}"#,
        ),
        ("GetTaskPushNotificationConfig", r#"{"id":"x","taskId":"t"}"#),
        ("GetTaskPushNotificationConfig", r#"{"name":"tasks/t/pushNotificationConfigs/x"}"#),
        ("tasks/pushNotificationConfig/get", r#"{"id":"t","pushNotificationConfigId":"x"}"#),
        ("tasks/send", r#"{"id":"t"}"#),
    ] {
        assert_eq!(task_of(jsonrpc(method, params)).as_deref(), Ok("t"), "{params}");
    }
    let params =
        r#"{"message":{"referenceTaskIds":["a","b"],"reference_task_ids":["c"],"context_id":"x"}}"#;
    let call = jsonrpc("SendMessage", params).unwrap();
    assert_eq!(call.referenced_tasks().collect::<Vec<_>>(), [b"a", b"b", b"c"]);
    assert_eq!((&call.ids.context[..], call.valid_jsonrpc_id()), (&b"x"[..], Some("7")));
}

#[test]
fn a_body_that_agents_could_read_differently_is_refused() {
    let many = format!(r#"{{"message":{{"referenceTaskIds":{:?}}}}}"#, ["t"; 101]);
    for (method, params, cause) in [
        ("GetTask", r#"{"id":"mine","id":"theirs"}"#, TwoIds),
        ("GetTask", r#"{"id":"mine"},"params":{"id":"theirs"}"#, TwoIds),
        ("GetTask", r#"{"id":"theirs","taskId":"mine"}"#, TwoIds),
        ("tasks/pushNotificationConfig/get", r#"{"id":"theirs","taskId":"mine"}"#, TwoIds),
        ("SendMessage", r#"{"message":{"contextId":"a"},"message":{"context_id":"b"}}"#, TwoIds),
        ("SendMessage", r#"{"message":{"tas\u212aId":"theirs"}}"#, Body),
        ("SendMessage", r#"{"message":["1","theirs"]}"#, Body),
        ("SendMessage", r#"{"message":{"taskId":7}}"#, Body),
        ("SendMessage", &many, TooManyReferences),
        ("GetTask", r#"["theirs"]"#, Body),
        ("GetTask", r#""theirs""#, Body),
        ("GetTask", r#"{"id":"mine"}} {"id":"theirs""#, Body),
        ("GetTask", r#"{/*"id":"mine"*/}"#, Body),
        ("SendMessage", r#"{},"Method":"ListTasks""#, Operation),
        ("tasks/dump", "{}", Operation),
    ] {
        assert_eq!(task_of(jsonrpc(method, params)), Err(cause), "{params}");
    }
    let get = br#"{"method":"GetTask","params":{"id":"t"}}"#;
    assert_eq!(
        task_of(read(Method::POST, "/rpc", JSON, &[b"[", &get[..], b"]"].concat())),
        Err(Body)
    );
    assert!(read(Method::POST, "/rpc", "Application/JSON; charset=UTF-8", get).is_ok());
    for media_type in ["application/json; charset=utf-7", "application/x-www-form-urlencoded"] {
        assert_eq!(task_of(read(Method::POST, "/rpc", media_type, get)), Err(ContentType));
    }
}

#[test]
fn a_path_a_query_and_a_body_have_to_agree() {
    for (method, target, body, expected) in [
        (Method::POST, "/rest/tasks/t%3Acancel", r#"{"id":"t"}"#, Ok("t")),
        (Method::POST, "/rest/v1/tasks/t:cancel", r#"{"name":"tasks/t"}"#, Ok("t")),
        (Method::POST, "/rest/tasks/t/pushNotificationConfigs", r#"{"id":"x"}"#, Ok("t")),
        (Method::POST, "/rest/tasks/t:cancel", r#"{"id":"theirs"}"#, Err(TwoIds)),
        (Method::POST, "/rest/v1/tasks/t:cancel", r#"{"name":"tasks/t/../x"}"#, Err(TwoIds)),
        (Method::POST, "/rest/tasks/t/pushNotificationConfigs", r#"{"task_id":"x"}"#, Err(TwoIds)),
        (Method::POST, "/rest/message:send?message.taskId=t", "{}", Ok("t")),
        (Method::GET, "/rest/tasks/t?%69d=theirs", "", Err(TwoIds)),
        (Method::GET, "/rest/tasks/t?a=b;id=theirs", "", Err(Target)),
        (Method::GET, "/rest/tasks%2Ftheirs%2Fx/tasks/t", "", Err(Target)),
        (Method::GET, "/rest/tasks/theirs/../t", "", Err(Target)),
        (Method::GET, "/rest/tasks/t/history", "", Err(Operation)),
    ] {
        let task = task_of(read(method, target, JSON, body.as_bytes()));
        assert_eq!(task, expected.map(String::from), "{target} {body}");
    }
}

#[test]
fn each_copy_of_a_protobuf_field_counts() {
    let grpc =
        |method: &str, body: &[u8]| task_of(read(Method::POST, method, "application/grpc", body));
    let [mine, theirs] = [&b"mine"[..], b"theirs"].map(|id| field(2, &field(3, id)));
    let send = "/lf.a2a.v1.A2AService/SendMessage";
    // The agent merges these two, so the task stands although the last does not name it.
    let merged = [theirs.clone(), field(2, &field(1, b"1"))].concat();
    assert_eq!(grpc(send, &frame(&merged)).as_deref(), Ok("theirs"));
    assert_eq!(grpc(send, &frame(&[theirs.clone(), mine.clone()].concat())), Err(TwoIds));
    assert_eq!(grpc(send, &[frame(&mine), frame(&theirs)].concat()), Err(Body));
    // A group, which a reader skips, and behind which the walk would otherwise stop.
    assert_eq!(grpc(send, &frame(&[&mine[..], &[0x7b, 0x7c], &theirs].concat())), Err(Body));
    assert_eq!(grpc("/a2a.v1.A2AService/SubscribeToTask", &frame(&field(2, b"t"))), Err(Target));
}

proptest! {
    /// serde_json keeps the last of two keys, as Python and JavaScript do.
    #[test]
    fn what_an_ordinary_parser_finds_is_what_was_checked(
        fields in prop::collection::vec(("id|ID|\\\\u0069d|taskId|x", "\"a\"|\"b\"|\"\"|null|1|\\{\\}"), 0..4),
    ) {
        let fields: Vec<_> = fields.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect();
        let params = format!("{{{}}}", fields.join(","));
        let parsed: serde_json::Value = serde_json::from_str(&params).unwrap();
        if let (Ok(task), Some(id @ ("a" | "b"))) = (task_of(jsonrpc("GetTask", &params)), parsed["id"].as_str()) {
            prop_assert_eq!(task, id);
        }
    }
}

//! What is written differently in each dialect, and what is refused.

use super::*;
use crate::Operation::*;

fn send_params(parts: Value) -> Value {
    json!({"message": message(parts)})
}

#[track_caller]
fn assert_refused(result: Result<impl std::fmt::Debug, CallError>, code: i64, words: &str) {
    let error = result.unwrap_err();
    assert!(error.jsonrpc_code == Some(code) && error.message.contains(words), "{error:?}");
}

#[test]
fn each_kind_of_part_has_its_form_in_0_3() {
    let new = json!([
        {"text": "a"},
        {"text": "b", "mediaType": "text/markdown", "metadata": {"k": 1}},
        {"data": {"x": 1}},
        {"data": [1]},
        {"raw": "AAE=", "filename": "f", "mediaType": "image/png"},
        {"url": "https://a.test/f"},
    ]);
    let old = json!([
        {"kind": "text", "text": "a"},
        {"kind": "text", "text": "b", "metadata": {"k": 1, "kynomesh.kyno.sh/mediaType": "text/markdown"}},
        {"kind": "data", "data": {"x": 1}},
        {"kind": "data", "data": {"value": [1]}, "metadata": {"data_part_compat": true}},
        {"kind": "file", "file": {"bytes": "AAE=", "name": "f", "mimeType": "image/png"}},
        {"kind": "file", "file": {"uri": "https://a.test/f"}},
    ]);
    let sent = params_of(&send(&jsonrpc("SendMessage", send_params(new)), JsonRpc0_3).unwrap());
    let message = json!({"kind": "message", "messageId": "m", "role": "user", "parts": old});
    assert_eq!(
        sent,
        json!({"message": message, "configuration": {"blocking": true, "acceptedOutputModes": []}})
    );
}

#[test]
fn blocking_is_inverted_and_a_history_length_of_0_keeps_its_meaning() {
    let old = json!({"messageId": "m", "role": "user", "parts": [{"text": ""}]});
    let params = json!({"message": old, "configuration": {"blocking": false, "history_length": 0}});
    let sent = params_of(&send(&jsonrpc("message/send", params), JsonRpc).unwrap());
    assert_eq!(sent["configuration"], json!({"returnImmediately": true}));

    let get = jsonrpc("GetTask", json!({"id": "t", "historyLength": 0}));
    let (exchange, requests) = begin(&get, &upstream(JsonRpc0_3)).unwrap();
    assert_eq!(params_of(&requests.call), json!({"id": "t", "historyLength": 1}));
    let task = exchange.translate_message(&result(json!({"id": "t", "history": [old]}))).unwrap();
    assert_eq!(parse(&task), json!({"jsonrpc": "2.0", "id": 7, "result": {"id": "t"}}));
}

#[test]
fn an_update_is_final_in_0_3_when_its_stream_ends_with_it() {
    let is_final = |state: &str| {
        let update = json!({"statusUpdate": {"status": {"state": format!("TASK_STATE_{state}")}}});
        parse(&reply(SubscribeToTask, &result(update), JsonRpc, JsonRpc0_3).unwrap())["result"]["final"]
            == true
    };
    assert!(
        ["COMPLETED", "FAILED", "CANCELED", "REJECTED", "INPUT_REQUIRED"].map(is_final)
            == [true; 5]
    );
    assert!(["SUBMITTED", "WORKING", "AUTH_REQUIRED", "UNSPECIFIED"].map(is_final) == [false; 4]);
}

#[test]
fn json_as_agents_really_write_it_means_the_same() {
    let written = "\u{feff}{\"result\": {\"id\": \"t\", \"context_id\": \"c\", \"history\": null, \"status\":
        {\"state\": \"input-required\", \"timestamp\": \"2026-01-02T03:04:05.250000\"}, \"artifacts\": [{\"parts\":
        [{\"text\": \"a\", \"data\": null}, {\"file\": {\"bytes\": \"-_8\", \"mime_type\": \"a/b\", \"uri\": null}}]}],
        \"metadata\": {\r\n\"k\": 1}}, \"error\": null}";
    let event = reply(SubscribeToTask, written.as_bytes(), JsonRpc0_3, Rest).unwrap();
    let task = json!({
        "id": "t", "contextId": "c", "metadata": {"k": 1},
        "status": {"state": "TASK_STATE_INPUT_REQUIRED", "timestamp": "2026-01-02T03:04:05.25Z"},
        "artifacts": [{"parts": [{"text": "a"}, {"raw": "+/8=", "mediaType": "a/b"}]}],
    });
    assert_eq!(parse(&event), json!({"task": task}));
    assert_eq!(event.iter().filter(|byte| b"\r\n".contains(byte)).count(), 2, "it is one line");
}

#[test]
fn numbers_and_unknown_fields_pass_between_json_dialects_and_grpc_refuses_them_by_name() {
    let with = |fields: &str| {
        jsonrpc(
            "SendMessage",
            format!(
                r#"{{"message":{{"messageId":"m","role":1,"parts":[{{"text":""}},{{{fields}}}]}}}}"#
            ),
        )
    };
    for (fields, path) in [
        (r#""data":{"n":[9007199254740993]}"#, "message.parts[1].data.n[0] "),
        (r#""data":{"n":123456789012345678901234567890}"#, "message.parts[1].data.n "),
        (r#""data":{"n":1e999}"#, "message.parts[1].data.n "),
        (r#""text":"a","colour":"red""#, "message.parts[1].colour "),
    ] {
        for dialect in [Rest, JsonRpc0_3] {
            let body = send(&with(fields), dialect).unwrap().into_body();
            assert!(str::from_utf8(&body).unwrap().contains(fields), "{body:?}");
        }
        assert_refused(send(&with(fields), Grpc), -32602, path);
    }
    let deep = format!(r#""data":{}{}"#, "[".repeat(31), "]".repeat(31));
    assert_refused(send(&with(&deep), Grpc), -32602, "too deep");
}

#[test]
fn what_the_agents_dialect_lacks_is_refused_by_name() {
    let push = json!({"url": "u", "authentication": {"schemes": ["Basic", "Bearer"]}});
    for (method, params, agent, code, words) in [
        ("ListTasks", json!({}), JsonRpc0_3, -32004, "ListTasks"),
        ("GetTask", json!({"id": "t", "tenant": "a"}), JsonRpc0_3, -32602, "tenant"),
        ("GetTask", json!({"id": "t/pushNotificationConfigs"}), Rest, -32602, "id would change"),
        ("GetTask", json!({"id": "t:subscribe"}), Rest, -32602, "id would change"),
        ("GetTask", json!({"id": "t", "tenant": ".."}), Rest, -32602, "tenant would change"),
        ("GetTask", json!({"id": "t", "view": "full"}), Rest, -32602, "view has no place"),
        ("tasks/get", json!({"id": "t", "metadata": {"k": 1}}), Grpc, -32602, "metadata"),
        (
            "tasks/pushNotificationConfig/get",
            json!({"id": "t"}),
            Grpc,
            -32602,
            "pushNotificationConfigId",
        ),
        (
            "tasks/pushNotificationConfig/set",
            json!({"taskId": "t", "pushNotificationConfig": push}),
            Grpc,
            -32602,
            "authentication.schemes",
        ),
    ] {
        assert_refused(send(&jsonrpc(method, params), agent), code, words);
    }
    let task = result(json!({"id": "t", "metadata": {"n": u64::MAX}}));
    assert_refused(
        reply(GetTask, &task, JsonRpc, Grpc),
        -32006,
        "has run, but its reply cannot be translated: metadata.n",
    );
}

#[test]
fn a_request_that_cannot_be_read_gets_the_error_for_its_fault() {
    let body = |text: &'static str| Request::post("/rpc").body(text.into()).unwrap();
    let rest = |path: &str, text: &'static str| Request::post(path).body(text.into()).unwrap();
    let grpc = |bytes: &'static [u8]| {
        Request::post("/lf.a2a.v1.A2AService/GetTask").body(bytes.into()).unwrap()
    };
    let sending = |parts| jsonrpc("SendMessage", send_params(parts));
    for (request, code, words) in [
        (body(r#"{"method": "GetTask", "#), -32700, "not JSON"),
        (body("[]"), -32600, "one object"),
        (body(r#"{"method": "GetTask"}"#), -32600, "jsonrpc"),
        (jsonrpc("tasks/sendSubscribe", "{}"), -32601, "tasks/sendSubscribe"),
        (jsonrpc("Dance", "{}"), -32601, "Dance"),
        (jsonrpc("GetTask", "[]"), -32602, "must be an object"),
        (jsonrpc("GetTask", r#"{"id": 1}"#), -32602, "id must be a string"),
        (jsonrpc("GetTask", r#"{"id": "a", "id": "b"}"#), -32602, "id is given twice"),
        (jsonrpc("GetTask", r#"{"id": "a", "historyLength": 0.5}"#), -32602, "historyLength"),
        (jsonrpc("SendMessage", r#"{"message": {}}"#), -32602, "message.messageId is required"),
        (sending(json!([{"raw": "*"}])), -32602, "message.parts[0].raw must be base64"),
        (sending(json!([{"text": "", "url": ""}])), -32602, "parts[0] must have exactly one"),
        (sending(vec![json!({"text": ""}); 250_000].into()), -32602, "over 500000"),
        (rest("/rest/message:send", "{"), -32700, "not JSON"),
        (rest("/rest/tasks/a:cancel", r#"{"id": "b"}"#), -32602, "id differs"),
        (rest("/rest/v1/message:send", "{}"), -32009, "0.3 on JSON-RPC"),
        (grpc(b"\0\0\0\0\x03\x12"), -32600, "exactly one gRPC message"),
        (grpc(b"\0\0\0\0\x02\x12\x05"), -32602, "not valid protobuf"),
        (grpc(b"\0\0\0\0\x03\x12\x01\xff"), -32602, "id must be a string"),
        (grpc(b"\0\0\0\0\x02\x48\x01"), -32602, "#9"),
    ] {
        assert_refused(send(&request, JsonRpc0_3), code, words);
    }
}

#[test]
fn credentials_extensions_and_the_agents_tenant_go_with_a_call() {
    let mut request = jsonrpc("tasks/get", json!({"id": "a b"}));
    *request.uri_mut() = "/rpc?key=k&A2A-Version=0.3".parse().unwrap();
    for (name, value) in
        [("authorization", "Bearer t"), ("x-a2a-extensions", "urn:e"), ("accept-encoding", "br")]
    {
        request.headers_mut().insert(name, value.parse().unwrap());
    }
    let agent = Upstream { tenant: "shop".to_owned(), ..upstream(Rest) };
    let (exchange, AgentRequests { call, .. }) = begin(&request, &agent).unwrap();
    assert_eq!(call.uri(), "/rest/shop/tasks/a%20b?key=k");
    let values = ["authorization", "a2a-extensions", "a2a-version", "accept-encoding"]
        .map(|it| call.headers().get(it));
    assert_eq!(
        values.map(|it| it.map(|it| it.to_str().unwrap())),
        [Some("Bearer t"), Some("urn:e"), Some("1.0"), None]
    );
    assert_eq!(exchange.reply_headers(call.headers())["x-a2a-extensions"], "urn:e");
    assert_refused(send(&request, Grpc), -32602, "key is in the query");
}

#[test]
fn a_subscription_at_an_agent_of_0_3_begins_with_its_task_unless_that_has_ended() {
    let subscribe = jsonrpc("SubscribeToTask", json!({"id": "t"}));
    assert!(begin(&subscribe, &upstream(Rest)).unwrap().1.snapshot.is_none());
    let (exchange, requests) = begin(&subscribe, &upstream(JsonRpc0_3)).unwrap();
    assert_eq!(parse(requests.snapshot.unwrap().body())["method"], "tasks/get");
    let snapshot = |state| {
        exchange.translate_snapshot(&result(json!({"id": "t", "status": {"state": state}})))
    };
    assert_eq!(parse(&snapshot("working").unwrap()[5..])["result"]["task"]["id"], "t");
    assert_refused(snapshot("completed"), -32004, "ended");
}

#[test]
fn an_update_of_0_3_in_a_stream_of_1_0_is_still_understood() {
    let status = json!({"state": "TASK_STATE_WORKING"});
    let update =
        result(json!({"kind": "status-update", "taskId": "t", "status": status, "final": false}));
    let event = reply(SendStreamingMessage, &update, JsonRpc, Rest).unwrap();
    assert_eq!(parse(&event), json!({"statusUpdate": {"taskId": "t", "status": status}}));
}

#[test]
fn half_a_surrogate_pair_passes_between_json_dialects() {
    let chunk = result(r#"{"artifact": {"parts": [{"text": "a\ud83d"}]}}"#);
    let event = reply(SubscribeToTask, &chunk, JsonRpc0_3, Rest).unwrap();
    assert!(str::from_utf8(&event).unwrap().contains(r#"{"text":"a\ud83d"}"#));
    assert_refused(reply(SubscribeToTask, &chunk, JsonRpc0_3, Grpc), -32006, "parts[0].text");
}

#[test]
fn of_a_plain_field_that_protobuf_has_twice_the_last_one_wins() {
    let sizes = grpc::frame(b"\x20\x01\x20\x64");
    let list = Request::post("/lf.a2a.v1.A2AService/ListTasks").body(sizes).unwrap();
    assert_eq!(params_of(&send(&list, JsonRpc).unwrap()), json!({"pageSize": 100}));
}

//! An agent's error is the same error in each dialect.

use http::{HeaderMap, StatusCode};

use super::*;
use crate::error_codes::{PARSE_ERROR, PROTOCOL_ERRORS};

/// Writes it for a caller of `dialect`, and reads that as if it came from an agent.
fn through(error: &CallError, dialect: Dialect) -> CallError {
    let reply =
        exchange(Operation::GetTask, dialect, JsonRpc).error_reply(error, &HeaderMap::new());
    match dialect {
        Grpc => CallError::of_grpc(reply.headers()).unwrap(),
        _ => CallError::of_http(reply.status(), reply.body()),
    }
}

fn of_jsonrpc(code: i64, data: Value) -> CallError {
    let error =
        json!({"jsonrpc": "2.0", "error": {"code": code, "message": "née 100%\n", "data": data}});
    CallError::of_http(StatusCode::OK, error.to_string().as_bytes())
}

#[test]
fn each_code_keeps_its_message_and_its_details() {
    let typed = json!([
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"},
        {"@type": "type.googleapis.com/google.rpc.BadRequest", "fieldViolations": [{"field": "f"}]},
    ]);
    let codes = PROTOCOL_ERRORS.iter().filter(|it| **it != PARSE_ERROR).map(|it| it.jsonrpc_code);
    for code in codes.chain([-32050, 4711]) {
        for data in [json!({"taskId": "t"}), json!([{"loc": ["a", 0.5]}]), typed.clone()] {
            let error = of_jsonrpc(code, data.clone());
            assert!(
                Value::from(error.details.clone())
                    .to_string()
                    .contains(data.to_string().trim_matches(['[', ']']))
            );
            for dialect in Dialect::ALL {
                let mut back = through(&error, dialect);
                // Protobuf cannot tell an empty map from none.
                for info in back.details.iter_mut().filter(|it| it["reason"].is_string()) {
                    info.as_object_mut().unwrap().entry("metadata").or_insert(json!({}));
                }
                if code < -32000 && code != -32050 || dialect.binding() != Binding::JsonRpc {
                    assert_eq!(back, error, "{dialect:?}");
                }
                assert_eq!((back.jsonrpc_code, &*back.message), (Some(code), "née 100%\n"));
            }
        }
    }
    let not_found = of_jsonrpc(-32001, Value::Null);
    assert_eq!(
        (not_found.to_rest().0.as_u16(), &not_found.to_grpc()["grpc-status"]),
        (404, &5.into())
    );
}

#[test]
fn a_refusal_by_http_keeps_its_status() {
    for (status, grpc_status) in [(401, 16), (403, 7), (429, 8), (502, 14), (503, 14)] {
        let error = CallError::of_http(status.try_into().unwrap(), b"<h1>No</h1>");
        assert_eq!((error.to_jsonrpc().0.as_u16(), error.to_rest().0.as_u16()), (status, status));
        assert_eq!(error.to_grpc()["grpc-status"], grpc_status.to_string());
        assert!(error.message.ends_with("<h1>No</h1>"));
    }
    assert!(CallError::of_http(StatusCode::TEMPORARY_REDIRECT, b"").to_rest().0.is_server_error());
}

#[test]
fn a_large_or_odd_error_still_fits_in_trailers_with_its_reason() {
    let info = json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": "INVALID_PARAMS", "domain": "a2a-protocol.org", "metadata": {"errors": [1]},
    });
    let mut error =
        of_jsonrpc(-32602, json!([info, {"@type": "a.test/Trace", "lines": "x".repeat(9000)}]));
    error.message = "é".repeat(9000);
    assert!(error.to_grpc().values().map(|it| it.len()).sum::<usize>() < 7900);
    let CallError { message, details, .. } = through(&error, Grpc);
    assert!(message.ends_with("[cut to fit gRPC]"));
    assert_eq!(
        (&details[0]["reason"], &details[1]["value"]["metadata"]),
        (&info["reason"], &json!({"errors": [1.0]}))
    );
    assert!(details[2]["detail"].as_str().unwrap().contains("left out"));
}

//! Checks that an error has its binding's shape and codes (§5.4, §9.5, §10.6, §11.6).

use prost::Message;
use serde_json::Value;
use tonic::Code;

/// The `reason` in an error's `ErrorInfo`, such as `TASK_NOT_FOUND`.
pub(super) type Reason = &'static str;

const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";

/// Each reason, with its JSON-RPC code, its gRPC code and its HTTP status.
const CODES: [(Reason, i64, Code, u16); 11] = [
    ("TASK_NOT_FOUND", -32001, Code::NotFound, 404),
    ("TASK_NOT_CANCELABLE", -32002, Code::FailedPrecondition, 400),
    ("PUSH_NOTIFICATION_NOT_SUPPORTED", -32003, Code::FailedPrecondition, 400),
    ("UNSUPPORTED_OPERATION", -32004, Code::FailedPrecondition, 400),
    ("CONTENT_TYPE_NOT_SUPPORTED", -32005, Code::InvalidArgument, 400),
    ("VERSION_NOT_SUPPORTED", -32009, Code::FailedPrecondition, 400),
    ("INVALID_REQUEST", -32600, Code::InvalidArgument, 400),
    ("METHOD_NOT_FOUND", -32601, Code::Unimplemented, 501),
    ("INVALID_PARAMS", -32602, Code::InvalidArgument, 400),
    ("INTERNAL_ERROR", -32603, Code::Internal, 500),
    ("PARSE_ERROR", -32700, Code::InvalidArgument, 400),
];

pub(super) fn of_jsonrpc(body: &Value) -> Reason {
    let (reason, code, ..) = codes_of_json(&body["error"], "data");
    assert_eq!(body["error"]["code"], code, "{body}");
    reason
}

pub(super) fn of_rest(status: u16, body: &Value) -> Reason {
    let (reason, _, grpc_code, expected_status) = codes_of_json(&body["error"], "details");
    assert_eq!((status, &body["error"]["code"]), (expected_status, &status.into()), "{body}");
    let name = body["error"]["status"].as_str().unwrap().replace('_', "");
    assert_eq!(name, format!("{grpc_code:?}").to_uppercase(), "{body}");
    reason
}

pub(super) fn of_grpc(status: &tonic::Status) -> Reason {
    let details = RpcStatus::decode(status.details()).unwrap().details;
    let info = details.iter().find(|it| it.type_url == ERROR_INFO);
    let info = info.unwrap_or_else(|| panic!("no ErrorInfo in {status:?}"));
    let info = ErrorInfo::decode(&*info.value).unwrap();
    let (reason, _, code, _) = codes(&info.reason, &info.domain, status.message());
    assert_eq!(status.code(), code, "{status:?}");
    reason
}

fn codes_of_json(error: &Value, details_field: &str) -> (Reason, i64, Code, u16) {
    let details = error[details_field].as_array().unwrap();
    assert!(details.iter().all(|it| it["@type"].is_string()), "{error}");
    let info = details.iter().find(|it| it["@type"] == ERROR_INFO).unwrap();
    let [reason, domain, message] =
        [&info["reason"], &info["domain"], &error["message"]].map(|it| it.as_str().unwrap());
    codes(reason, domain, message)
}

fn codes(reason: &str, domain: &str, message: &str) -> (Reason, i64, Code, u16) {
    assert_eq!(domain, "a2a-protocol.org");
    assert!(!message.is_empty());
    let codes = CODES.into_iter().find(|it| it.0 == reason);
    codes.unwrap_or_else(|| panic!("unexpected error {reason}: {message}"))
}

/// The part of `google.rpc.Status` that the tests read.
#[derive(Message)]
struct RpcStatus {
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct ErrorInfo {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    domain: String,
}

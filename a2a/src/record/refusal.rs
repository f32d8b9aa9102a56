//! Tells the errors with which an agent refuses a send from those that may come after some work.

use http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::{
    error_codes::{INVALID_AGENT_RESPONSE, RpcCode},
    grpc,
};

const GRPC_REFUSALS: [&str; 7] = [
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "UNIMPLEMENTED",
    "UNAUTHENTICATED",
];

/// `headers` has gRPC's trailers too. `message` is the only one of the reply, or empty.
pub fn is_refusal(status: StatusCode, headers: &HeaderMap, message: &[u8]) -> bool {
    if status != StatusCode::OK {
        return matches!(
            status.as_u16(),
            307 | 308 | 400 | 401 | 403..=405 | 413 | 415 | 422 | 429
        );
    }
    if let Some(code) = headers.get(grpc::STATUS) {
        let code = code.to_str().ok().and_then(|it| it.parse().ok()).map(RpcCode::of_number);
        return message.is_empty() && code.is_some_and(|it| GRPC_REFUSALS.contains(&it.name()));
    }
    let code =
        serde_json::from_slice::<Value>(message).unwrap_or_default()["error"]["code"].as_i64();
    matches!(code, Some(-32700 | -32602..=-32600 | -32009..=-32001))
        && code != Some(INVALID_AGENT_RESPONSE.jsonrpc_code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_an_outage_and_an_unknown_error_are_no_refusals() {
        let http = |it| is_refusal(StatusCode::from_u16(it).unwrap(), &HeaderMap::new(), b"");
        assert_eq!([429, 401, 303, 408, 503].map(http), [true, true, false, false, false]);
        let grpc = |it: i32| {
            is_refusal(StatusCode::OK, &HeaderMap::from_iter([(grpc::STATUS, it.into())]), b"")
        };
        assert_eq!([3, 0, 1, 4, 14].map(grpc), [true, false, false, false, false]);
        let jsonrpc = |it: i32| {
            is_refusal(
                StatusCode::OK,
                &HeaderMap::new(),
                format!(r#"{{"error":{{"code":{it}}}}}"#).as_bytes(),
            )
        };
        assert_eq!(
            [-32602, -32001, -32000, -32006, -32603].map(jsonrpc),
            [true, true, false, false, false]
        );
    }
}

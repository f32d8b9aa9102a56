//! Tells A2A's "task not found" from other errors, such as that of a route which does not exist.

use http::{HeaderMap, StatusCode};
use memchr::memmem;
use serde_json::Value;

use crate::{
    error_codes::{RpcCode, TASK_NOT_FOUND},
    framing::{Piece, ReplySplitter, SplitError},
    headers::is_event_stream,
    translate::CallError,
};

/// Takes a whole, small, uncompressed reply in any dialect. `headers` has gRPC's trailers too. In
/// a stream only the first event counts.
pub fn is_task_not_found(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> bool {
    if !matches!(status, StatusCode::OK | StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) {
        return false;
    }
    match CallError::of_grpc(headers) {
        Some(error) => body.is_empty() && is_in_error(&error),
        None if is_event_stream(headers) => {
            first_event(headers, body).is_some_and(|event| is_in_json(status, &event))
        }
        None => is_in_json(status, body),
    }
}

fn first_event(headers: &HeaderMap, body: &[u8]) -> Option<bytes::Bytes> {
    let mut splitter = ReplySplitter::new(StatusCode::OK, headers, body.len() + 2);
    // Some agents leave out the empty line after their last event.
    [body, b"\n\n"].iter().try_for_each(|bytes| splitter.push(bytes)).ok()?;
    loop {
        match splitter.next_piece() {
            Ok(Some(Piece::KeepAlive)) => {}
            Ok(Some(Piece::Message(data))) | Err(SplitError::Failed(_, data)) => return Some(data),
            _ => return None,
        }
    }
}

fn is_in_json(status: StatusCode, body: &[u8]) -> bool {
    if status == StatusCode::OK && memmem::find(body, br#""error""#).is_none() {
        return false;
    }
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    if json["error"]["message"].is_string() {
        return is_in_error(&CallError::of_http(status, body));
    }
    // REST of 0.3 has only a message, or JSON-RPC's error with no envelope.
    status == StatusCode::NOT_FOUND
        && (json["code"] == TASK_NOT_FOUND.jsonrpc_code
            || json["message"].as_str().is_some_and(says_so))
}

fn is_in_error(error: &CallError) -> bool {
    match error.jsonrpc_code {
        Some(code) => code == TASK_NOT_FOUND.jsonrpc_code,
        None => error.rpc_code == RpcCode::NOT_FOUND && says_so(&error.message),
    }
}

/// For an error that has no reason for programs, as on REST and gRPC of 0.3.
fn says_so(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    let is_missing = message.ends_with(" not found") || message.ends_with(" does not exist");
    message.contains("task not found")
        || message.starts_with("tasknotfounderror")
        || message.starts_with("task ") && is_missing
}

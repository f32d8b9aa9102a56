//! Answers a call in its agent's place, as a stock agent of the call's dialect would.

use bytes::Bytes;
use http::{HeaderMap, Response};

use super::{
    piece::{Payload, Piece, open},
    status::Status,
};
use crate::{
    call_info::CallInfo,
    error_codes::{INVALID_PARAMS, TASK_NOT_CANCELABLE, UNSUPPORTED_OPERATION},
    grpc,
    operations::{Binding, Operation, Version},
    translate::{
        CallError, Dialect, Exchange, codec,
        model::{Object, Value},
        to_0_3::STATES,
    },
};

/// A whole reply.
#[derive(Debug)]
pub struct Answer {
    /// An error of gRPC has its status in the headers, and no body.
    pub response: Response<Bytes>,
    /// Only a successful reply of gRPC has any.
    pub trailers: Option<HeaderMap>,
}

/// The answer to a call about `task`, which is written for the call's dialect with no envelope.
///
/// `GetTask` gets the task, in whatever state. A send, `CancelTask` and `SubscribeToTask` get the
/// error for a task that has ended. Other operations get nothing.
pub fn answer_for_ended(call: &CallInfo, task: &[u8]) -> Option<Answer> {
    use Operation::{CancelTask, GetTask, SendMessage, SendStreamingMessage, SubscribeToTask};
    let dialect = Dialect::of_call(call)?;
    let error = match (call.operation(), dialect.version()) {
        (GetTask, _) => return Some(answer_with(call, reply_body(call, dialect, task))),
        (CancelTask, _) => TASK_NOT_CANCELABLE,
        (SendMessage | SendStreamingMessage | SubscribeToTask, Version::V1_0) => {
            UNSUPPORTED_OPERATION
        }
        (SendMessage | SendStreamingMessage | SubscribeToTask, Version::V0_3) => INVALID_PARAMS,
        _ => return None,
    };
    let status = open(task, "Task", dialect).and_then(|it| Status::of(&it)).unwrap_or_default();
    let (new_name, old_name) = STATES.get(status.state as usize)?;
    let state = if dialect.version() == Version::V1_0 { new_name } else { old_name };
    let id = String::from_utf8_lossy(&call.ids.task);
    let error = CallError::new(error, format!("Task {id} is in terminal state: {state}"));
    let response = Exchange::without_agent(call).error_reply(&error, &HeaderMap::new());
    Some(Answer { response, trailers: None })
}

/// The reply to a send that repeats an earlier one, whose task or message is in `first`. A stream has
/// that as its only event.
pub fn answer_for_repeat(call: &CallInfo, first: Piece) -> Option<Answer> {
    let (payload, dialect) = (Payload::of(first).ok()?, Dialect::of_call(call)?);
    let is_stream = call.operation().is_streaming();
    let reply = Object::of(payload.field_name(), Value::Object(payload.read().ok()?));
    let name = if is_stream { "StreamResponse" } else { "SendMessageResponse" };
    let mut body = reply_body(call, dialect, &codec::write(reply, name, dialect).ok()?);
    if is_stream && dialect.binding() != Binding::Grpc {
        // Metadata keeps the spacing that it was written with, and a line break would end the data.
        let json = String::from_utf8_lossy(&body).replace(['\r', '\n'], " ");
        body = format!("data: {json}\n\n").into();
    }
    Some(answer_with(call, body))
}

/// A successful reply to `call`. The body has its envelope or its prefix already.
pub fn answer_with(call: &CallInfo, body: Bytes) -> Answer {
    let (exchange, mut response) = (Exchange::without_agent(call), Response::new(body));
    *response.headers_mut() = exchange.reply_headers(&HeaderMap::new());
    Answer { response, trailers: exchange.trailers() }
}

fn reply_body(call: &CallInfo, dialect: Dialect, task: &[u8]) -> Bytes {
    match dialect.binding() {
        Binding::JsonRpc => call.jsonrpc_response("result", String::from_utf8_lossy(task)).into(),
        Binding::Rest => Bytes::copy_from_slice(task),
        Binding::Grpc => grpc::frame(task),
    }
}

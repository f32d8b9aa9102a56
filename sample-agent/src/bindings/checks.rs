//! Finds the faults in a request that the SDK hides when it converts the request for the handler.
//!
//! It turns a part without content into empty text, drops a page size below 1 and a timestamp
//! that is out of range, and reads an unknown state as no state.

use a2a::A2AError;
use a2a_pb::{pbconv, proto};
use serde_json::Value;

use crate::validate::{self, invalid_field};

pub(super) fn json_send(request: &Value) -> Result<(), A2AError> {
    // Only `data` can have null as its content.
    let has_content = |part: &Value| {
        part.get("data").is_some() || ["text", "raw", "url"].iter().any(|it| !part[it].is_null())
    };
    let mut parts = request["message"]["parts"].as_array().into_iter().flatten();
    parts.all(has_content).then_some(()).ok_or_else(part_without_content)
}

pub(super) fn protobuf_send(request: &proto::SendMessageRequest) -> Result<(), A2AError> {
    let mut parts = request.message.iter().flat_map(|message| &message.parts);
    parts.all(|part| part.content.is_some()).then_some(()).ok_or_else(part_without_content)
}

/// The SDK's JSON parser refuses an unknown state and a bad timestamp by itself.
pub(super) fn json_list(request: &Value) -> Result<(), A2AError> {
    let request = serde_json::from_value::<a2a_pb::protojson::ListTasksRequest>(request.clone());
    validate::page_size(request.ok().and_then(|it| it.page_size)).map(drop)
}

pub(super) fn protobuf_list(request: &proto::ListTasksRequest) -> Result<(), A2AError> {
    if proto::TaskState::try_from(request.status).is_err() {
        return Err(invalid_field("status", "must be a TaskState"));
    }
    if request.status_timestamp_after.is_some_and(|it| pbconv::from_proto_timestamp(&it).is_none())
    {
        return Err(invalid_field("statusTimestampAfter", "must be a valid timestamp"));
    }
    validate::page_size(request.page_size).map(drop)
}

fn part_without_content() -> A2AError {
    invalid_field("message.parts", "must each have one of text, raw, url and data")
}

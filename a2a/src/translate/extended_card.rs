//! The extended card between the dialects.
//!
//! It is only put in the caller's encoding here. Like any card, it then gets its public addresses
//! and the added interfaces, and for a caller of 0.3 the fields of that version.

use std::borrow::Cow;

use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::value::{RawValue, to_raw_value};

use super::call_error::CallError;
use crate::{card::versions, grpc, limits::CARD_BYTES, operations::Version};

const CARD_TYPE: &str = "lf.a2a.v1.AgentCard";
const CARD_TYPE_0_3: &str = "a2a.v1.AgentCard";

pub(super) fn of_protobuf(bytes: &[u8], version: Version) -> Result<Box<RawValue>, CallError> {
    let name = if version == Version::V1_0 { CARD_TYPE } else { CARD_TYPE_0_3 };
    let card = grpc::message_type(name).filter(|_| bytes.len() <= CARD_BYTES);
    let card = card.and_then(|it| DynamicMessage::decode(it, bytes).ok());
    card.and_then(|it| to_raw_value(&it).ok()).ok_or_else(unreadable)
}

/// Takes a card of either version, and gives only what 1.0 has.
pub(super) fn to_1_0(json: &RawValue) -> Result<Cow<'_, RawValue>, CallError> {
    to_raw_value(&read(json)?).map(Cow::Owned).map_err(|_| unreadable())
}

pub(super) fn to_protobuf(json: &RawValue) -> Result<Vec<u8>, CallError> {
    Ok(read(json)?.encode_to_vec())
}

fn read(json: &RawValue) -> Result<DynamicMessage, CallError> {
    let card_type = grpc::message_type(CARD_TYPE).filter(|_| json.get().len() <= CARD_BYTES);
    card_type.and_then(|it| versions::read_as_1_0(json.get().as_bytes(), it)).ok_or_else(unreadable)
}

fn unreadable() -> CallError {
    CallError::of_reply("it is no card, or is over 4 MiB")
}

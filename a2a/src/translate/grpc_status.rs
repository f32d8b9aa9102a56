//! A call's error as gRPC's trailers have it.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use http::{HeaderMap, HeaderName};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::{Value, json, value::to_raw_value};

use super::{
    call_error::{ANY_JSON, CallError, ERROR_INFO},
    protobuf_json,
    wire::{self, put_bytes, put_varint},
};
use crate::{error_codes::RpcCode, grpc, protobuf};

const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const DETAILS: HeaderName = HeaderName::from_static("grpc-status-details-bin");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b' ');
/// gRPC's clients drop a reply whose trailers pass 8 KiB. They hold the message twice, once escaped.
const MAX_MESSAGE_BYTES: usize = 900;
const MAX_DETAILS_BYTES: usize = 2500;
const DEBUG_INFO: &str = "type.googleapis.com/google.rpc.DebugInfo";

/// The fields of a `google.rpc.Status`, and those of an `Any`.
const STATUS_CODE: u32 = 1;
const STATUS_MESSAGE: u32 = 2;
const STATUS_DETAIL: u32 = 3;
const TYPE_URL: u32 = 1;
const PACKED: u32 = 2;

impl CallError {
    /// The error in the trailers of a reply, unless they have none.
    pub fn of_grpc(trailers: &HeaderMap) -> Option<Self> {
        let code = grpc::status(trailers).filter(|code| *code != 0)?;
        let value = |name| trailers.get(name).map_or(&[][..], |it| it.as_bytes());
        let message = percent_decode(value(MESSAGE)).decode_utf8_lossy().into_owned();
        let status = str::from_utf8(value(DETAILS)).unwrap_or_default().trim_end_matches('=');
        let status = BASE64_STANDARD_NO_PAD.decode(status).unwrap_or_default();
        let details = wire::fields(&status).map_while(Result::ok);
        let details =
            details.filter(|it| it.number == STATUS_DETAIL).map(|it| read_detail(it.value));
        Some(Self::of_status(RpcCode::of_number(code), message, details.collect()))
    }

    pub(super) fn to_grpc(&self) -> HeaderMap {
        let kept = self.message.floor_char_boundary(MAX_MESSAGE_BYTES);
        let cut = if kept < self.message.len() { " [cut to fit gRPC]" } else { "" };
        let (message, mut status) = (format!("{}{cut}", &self.message[..kept]), Vec::new());
        put_varint(STATUS_CODE, self.rpc_code.number().into(), &mut status);
        put_bytes(STATUS_MESSAGE, message.as_bytes(), &mut status);
        let (mut room, mut is_whole) = (MAX_DETAILS_BYTES, true);
        for any in self.details.iter().flat_map(write_detail) {
            if any.len() > room {
                is_whole = false;
                continue;
            }
            room -= any.len();
            put_bytes(STATUS_DETAIL, &any, &mut status);
        }
        if !is_whole {
            let note =
                as_text("some of this error's details are left out: gRPC has no room for them");
            put_bytes(STATUS_DETAIL, &note, &mut status);
        }
        let texts = [
            (MESSAGE, utf8_percent_encode(&message, ESCAPED).to_string()),
            (DETAILS, BASE64_STANDARD_NO_PAD.encode(status)),
        ];
        let texts =
            texts.into_iter().filter_map(|(name, text)| Some((name, text.try_into().ok()?)));
        texts.chain([(grpc::STATUS, self.rpc_code.number().into())]).collect()
    }
}

/// A detail of a type whose schema is not known here keeps its bytes, in base64.
fn read_detail(any: &[u8]) -> Value {
    let by_schema = || {
        let any = DynamicMessage::decode(grpc::message_type("google.protobuf.Any")?, any).ok()?;
        serde_json::to_value(any).ok()
    };
    by_schema().unwrap_or_else(|| {
        let type_url = String::from_utf8_lossy(protobuf::field(any, TYPE_URL));
        json!({"@type": type_url, "value": BASE64_STANDARD.encode(protobuf::field(any, PACKED))})
    })
}

/// A detail that fits no schema is carried as JSON. If it has a reason, clients still need that in
/// its usual form, so it then becomes two.
fn write_detail(detail: &Value) -> Vec<Vec<u8>> {
    let as_json = |json: &Value| {
        let mut packed = Vec::new();
        protobuf_json::append_value(&to_raw_value(json).ok()?, &mut packed).ok()?;
        Some(pack(ANY_JSON, &packed))
    };
    let exact =
        if detail["@type"] == ANY_JSON { as_json(&detail["value"]) } else { by_schema(detail) };
    if let Some(any) = exact {
        return vec![any];
    }
    let reason =
        json!({"@type": ERROR_INFO, "reason": detail["reason"], "domain": detail["domain"]});
    let reason = by_schema(&reason).filter(|_| detail["@type"] == ERROR_INFO);
    reason
        .into_iter()
        .chain([as_json(detail).unwrap_or_else(|| as_text(&detail.to_string()))])
        .collect()
}

fn by_schema(detail: &Value) -> Option<Vec<u8>> {
    let any = DynamicMessage::deserialize(grpc::message_type("google.protobuf.Any")?, detail);
    Some(any.ok()?.encode_to_vec())
}

fn as_text(text: &str) -> Vec<u8> {
    by_schema(&json!({"@type": DEBUG_INFO, "detail": text})).unwrap_or_default()
}

fn pack(type_url: &str, packed: &[u8]) -> Vec<u8> {
    let mut any = Vec::new();
    put_bytes(TYPE_URL, type_url.as_bytes(), &mut any);
    put_bytes(PACKED, packed, &mut any);
    any
}

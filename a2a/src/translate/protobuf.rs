//! Reads a message in protobuf into the model, and writes one out.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use prost::encoding::{WireType, decode_varint};

use super::{
    field_error::{FieldError, Result},
    json::time_value,
    model::{Object, Value, check_count},
    protobuf_json,
    schema::{Kind, Label, MessageType},
    wire::{self, not_protobuf, put_bytes, put_nested, put_varint},
};
use crate::protobuf::{self, Field as WireField};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

pub(super) fn read<'a>(bytes: &'a [u8], message_type: &MessageType) -> Result<Object<'a>> {
    read_message(bytes, message_type, &mut Reading::default())
}

/// The same without the fields that the schema lacks, which [`read`] refuses.
pub(super) fn read_known<'a>(bytes: &'a [u8], message_type: &MessageType) -> Result<Object<'a>> {
    read_message(bytes, message_type, &mut Reading { skips_unknown: true, values: 0 })
}

#[derive(Default)]
pub(super) struct Reading {
    skips_unknown: bool,
    /// How many have been read.
    values: usize,
}

fn read_message<'a>(
    bytes: &'a [u8],
    message_type: &MessageType,
    reading: &mut Reading,
) -> Result<Object<'a>> {
    let (mut message, mut seen_numbers) = (Object::default(), 0_u32);
    for written in wire::fields(bytes) {
        let written = written?;
        reading.values += 1;
        check_count(reading.values)?;
        let Some(field) = message_type.fields.iter().find(|it| it.number == written.number) else {
            if reading.skips_unknown {
                continue;
            }
            return Err(FieldError::of(
                &format!("#{}", written.number),
                "is not a field of A2A 1.0",
            ));
        };
        let is_first = seen_numbers & 1 << field.number == 0;
        seen_numbers |= 1 << field.number;
        let value = read_single(&written, field.kind, reading);
        if field.label != Label::Repeated {
            if !is_first {
                // Protobuf would merge two messages, and no writer of A2A relies on that.
                if matches!(field.kind, Kind::Message(_) | Kind::Struct | Kind::Value) {
                    return Err(FieldError::of(field.name, "is given twice"));
                }
                // Otherwise the last one wins, which is how the broker asks for another page of tasks.
                message.take(field.name);
            }
            message.set(field, value.map_err(|it| it.in_field(field.name))?);
            continue;
        }
        message.add_default(field.name, Value::List(Vec::new()));
        if let Some(Value::List(items)) = message.get_mut(field.name) {
            items.push(value.map_err(|it| it.in_item(items.len()).in_field(field.name))?);
        }
    }
    message.check_choice(message_type)?;
    Ok(message)
}

pub(super) fn read_single<'a>(
    written: &WireField<'a>,
    kind: Kind,
    reading: &mut Reading,
) -> Result<Value<'a>> {
    let is_varint = matches!(kind, Kind::Bool | Kind::Int32 | Kind::Enum(_));
    if written.wire_type != if is_varint { WireType::Varint } else { WireType::LengthDelimited } {
        return Err(not_protobuf());
    }
    let (bytes, number) =
        (written.value, || decode_varint(&mut &*written.value).map_err(|_| not_protobuf()));
    Ok(match kind {
        Kind::Bool => Value::Bool(number()? != 0),
        Kind::Int32 => Value::Int(number()? as i32),
        Kind::Enum(names) => {
            let name = names.get(number()? as usize);
            Value::text(*name.ok_or_else(|| FieldError::new("must be one that A2A defines"))?)
        }
        Kind::String => Value::text(wire::text(bytes)?),
        Kind::Bytes => Value::Bytes(bytes.into()),
        Kind::Message(inner) => Value::Object(read_message(bytes, inner, reading)?),
        Kind::Timestamp => {
            read_time(bytes).ok_or_else(|| FieldError::new("is not a valid time"))?
        }
        Kind::Struct => Value::Json(Cow::Owned(protobuf_json::read_struct(bytes)?)),
        Kind::Value => Value::Json(Cow::Owned(protobuf_json::read_value(bytes)?)),
    })
}

fn read_time(bytes: &[u8]) -> Option<Value<'static>> {
    let (seconds, nanos) = (protobuf::varint(bytes, 1) as i64, protobuf::varint(bytes, 2));
    time_value(Timestamp::new(seconds, nanos.try_into().ok()?).ok()?)
}

/// Appends the fields in the order of their numbers, which puts a task's ids and its state first.
pub(super) fn append(
    message: &Object,
    message_type: &MessageType,
    out: &mut Vec<u8>,
) -> Result<()> {
    if let Some((name, _)) = message.0.iter().find(|it| message_type.field_named(&it.0).is_none()) {
        return Err(FieldError::of(name, "is not a field of A2A 1.0, so gRPC cannot carry it"));
    }
    for field in message_type.fields {
        let Some((_, value)) = message.0.iter().find(|it| it.0 == field.name) else { continue };
        let mut append = |value| append_single(value, field.kind, field.number, out);
        let result = match value {
            Value::List(items) => (0..)
                .zip(items)
                .try_for_each(|(at, item)| append(item).map_err(|it| it.in_item(at))),
            value => append(value),
        };
        result.map_err(|it| it.in_field(field.name))?;
    }
    Ok(())
}

fn append_single(value: &Value, kind: Kind, number: u32, out: &mut Vec<u8>) -> Result<()> {
    match (kind, value) {
        (_, Value::Bool(value)) => put_varint(number, (*value).into(), out),
        (_, Value::Int(value)) => put_varint(number, (*value).into(), out),
        (_, Value::Bytes(bytes)) => put_bytes(number, bytes, out),
        (Kind::String, Value::Text(text)) => put_bytes(number, text.as_bytes(), out),
        (Kind::Enum(names), Value::Text(name)) => {
            put_varint(number, names.iter().position(|it| it == name).unwrap_or(0) as i64, out)
        }
        (Kind::Bytes, Value::Text(base64)) => put_nested(number, out, |out| {
            BASE64_STANDARD
                .decode_vec(&**base64, out)
                .map_err(|_| FieldError::new("must be base64"))
        })?,
        (Kind::Timestamp, Value::Text(text)) => {
            put_nested(number, out, |out| append_time(text, out))?
        }
        (Kind::Message(inner), Value::Object(message)) => {
            put_nested(number, out, |out| append(message, inner, out))?
        }
        (Kind::Struct, Value::Json(json)) => {
            put_nested(number, out, |out| protobuf_json::append_struct(json, out))?
        }
        (Kind::Value, Value::Json(json)) => {
            put_nested(number, out, |out| protobuf_json::append_value(json, out))?
        }
        // What is left is a string with half a surrogate pair, which only JSON can hold.
        _ => return Err(FieldError::new("must be a string of Unicode for gRPC")),
    }
    Ok(())
}

/// The fraction is never negative, even before 1970.
fn append_time(text: &str, out: &mut Vec<u8>) -> Result<()> {
    let time: Timestamp = text.parse().map_err(|_| FieldError::new("is not a valid time"))?;
    put_varint(1, time.as_nanosecond().div_euclid(NANOS_PER_SECOND) as i64, out);
    put_varint(2, time.as_nanosecond().rem_euclid(NANOS_PER_SECOND) as i64, out);
    Ok(())
}

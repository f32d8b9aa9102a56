//! Between any JSON and protobuf's `Struct` and `Value`, in which gRPC carries metadata and data.
//!
//! No tree is built, so a large value takes no more memory than its two encodings.

use prost::encoding::{WireType, encode_key};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    field_error::{FieldError, Result},
    raw_json::{for_each_item, for_each_member, string_in},
    wire::{self, not_protobuf, put_bytes, put_nested, put_varint},
};
use crate::{limits::TRANSLATED_BYTES, protobuf};

/// Each object takes three of the 100 levels to which protobuf's parsers read.
const MAX_DEPTH: usize = 30;
/// A `Value` holds each number as a double, which has all whole numbers only up to this.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

/// The fields of a `Value`.
const NULL: u32 = 1;
const NUMBER: u32 = 2;
const STRING: u32 = 3;
const BOOL: u32 = 4;
const STRUCT: u32 = 5;
const LIST: u32 = 6;
/// The field of a `Struct`'s entries and of a `ListValue`'s items, and the two of an entry.
const EACH: u32 = 1;
const KEY: u32 = 1;
const ENTRY_VALUE: u32 = 2;

pub(super) fn append_struct(json: &RawValue, out: &mut Vec<u8>) -> Result<()> {
    put_members(json, 1, out)
}

pub(super) fn append_value(json: &RawValue, out: &mut Vec<u8>) -> Result<()> {
    put_value(json, 0, out)
}

fn put_members(json: &RawValue, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    for_each_member(json.get(), |name, value| {
        let entry = put_nested(EACH, out, |out| {
            put_bytes(KEY, name.as_bytes(), out);
            put_nested(ENTRY_VALUE, out, |out| put_value(value, depth, out))
        });
        entry.map_err(|it| it.in_field(&name))
    })
}

fn put_items(json: &RawValue, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut count = 0;
    for_each_item(json.get(), |item| {
        count += 1;
        put_nested(EACH, out, |out| put_value(item, depth, out)).map_err(|it| it.in_item(count - 1))
    })
}

fn put_value(json: &RawValue, depth: usize, out: &mut Vec<u8>) -> Result<()> {
    match json.get().bytes().next() {
        Some(b'{') => put_nested(STRUCT, out, |out| put_members(json, deeper(depth)?, out))?,
        Some(b'[') => put_nested(LIST, out, |out| put_items(json, deeper(depth)?, out))?,
        Some(b'"') => {
            let text =
                string_in(json).ok_or_else(|| FieldError::new("must be a string of Unicode"));
            put_bytes(STRING, text?.as_bytes(), out);
        }
        Some(b'n') => put_varint(NULL, 0, out),
        Some(first @ (b't' | b'f')) => put_varint(BOOL, (first == b't').into(), out),
        _ => {
            encode_key(NUMBER, WireType::SixtyFourBit, out);
            out.extend(double(json.get())?.to_le_bytes());
        }
    }
    Ok(())
}

/// A number with a fraction or an exponent is a double already, to any reader of JSON.
fn double(written: &str) -> Result<f64> {
    let digits = written.trim_start_matches('-');
    let is_exact = written.contains(['.', 'e', 'E'])
        || digits.parse().is_ok_and(|whole: u64| whole <= MAX_EXACT_INTEGER);
    let number = written.parse().ok().filter(|number: &f64| is_exact && number.is_finite());
    number.ok_or_else(|| FieldError::new("is a number beyond 2^53, which gRPC would round"))
}

fn deeper(depth: usize) -> Result<usize> {
    match depth < MAX_DEPTH {
        true => Ok(depth + 1),
        false => {
            Err(FieldError::new(format!("is over {MAX_DEPTH} levels deep, too deep for gRPC")))
        }
    }
}

pub(super) fn read_struct(bytes: &[u8]) -> Result<Box<RawValue>> {
    to_json(|out| write_members(bytes, 1, out))
}

pub(super) fn read_value(bytes: &[u8]) -> Result<Box<RawValue>> {
    to_json(|out| write_value(bytes, 0, out))
}

fn to_json(write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Box<RawValue>> {
    let mut json = Vec::new();
    write(&mut json)?;
    let json = String::from_utf8(json).ok().and_then(|it| RawValue::from_string(it).ok());
    json.ok_or_else(not_protobuf)
}

fn write_members(bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<()> {
    write_each(bytes, *b"{}", out, |_, entry, out| {
        wire::fields(entry).try_for_each(|field| field.map(drop))?;
        let name = wire::text(protobuf::field(entry, KEY))?;
        write_scalar(name, out)?;
        out.push(b':');
        write_value(protobuf::field(entry, ENTRY_VALUE), depth, out).map_err(|it| it.in_field(name))
    })
}

fn write_items(bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<()> {
    write_each(bytes, *b"[]", out, |at, item, out| {
        write_value(item, depth, out).map_err(|it| it.in_item(at))
    })
}

fn write_each(
    bytes: &[u8],
    [open, close]: [u8; 2],
    out: &mut Vec<u8>,
    write: impl Fn(usize, &[u8], &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for (at, field) in wire::fields(bytes).enumerate() {
        let field = field?;
        if (field.number, field.wire_type) != (EACH, WireType::LengthDelimited) {
            return Err(not_protobuf());
        }
        out.extend((at > 0).then_some(b','));
        write(at, field.value, out)?;
    }
    out.push(close);
    Ok(())
}

fn write_value(bytes: &[u8], depth: usize, out: &mut Vec<u8>) -> Result<()> {
    use WireType::{LengthDelimited, SixtyFourBit, Varint};
    let last = wire::fields(bytes).try_fold(None, |_, field| field.map(Some))?;
    // A value that was never set is null, as in protobuf's own JSON.
    let Some(field) = last else { return write_scalar((), out) };
    match (field.number, field.wire_type) {
        (NULL, Varint) => write_scalar((), out),
        (BOOL, Varint) => write_scalar(protobuf::varint(bytes, BOOL) != 0, out),
        (STRING, LengthDelimited) => write_scalar(wire::text(field.value)?, out),
        (STRUCT, LengthDelimited) => write_members(field.value, deeper(depth)?, out),
        (LIST, LengthDelimited) => write_items(field.value, deeper(depth)?, out),
        (NUMBER, SixtyFourBit) => {
            write_number(f64::from_le_bytes(field.value.try_into().unwrap_or_default()), out)
        }
        _ => Err(not_protobuf()),
    }
}

/// A whole number is written as one, since a reader that expects an integer may refuse `1.0`.
fn write_number(number: f64, out: &mut Vec<u8>) -> Result<()> {
    match number {
        _ if !number.is_finite() => Err(FieldError::new(format!("is {number}, which JSON lacks"))),
        _ if number.fract() == 0.0 && number.abs() <= MAX_EXACT_INTEGER as f64 => {
            write_scalar(number as i64, out)
        }
        _ => write_scalar(number, out),
    }
}

fn write_scalar(value: impl Serialize, out: &mut Vec<u8>) -> Result<()> {
    match serde_json::to_writer(&mut *out, &value) {
        Ok(()) if out.len() <= TRANSLATED_BYTES => Ok(()),
        _ => Err(FieldError::too_large()),
    }
}

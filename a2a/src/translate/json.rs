//! Reads a message in JSON, of either version, into the model, and writes one out.

use std::{
    borrow::Cow,
    io::{self, Write},
};

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::{
    field_error::{FieldError, Result},
    from_0_3,
    model::{Object, Value, check_count},
    raw_json::string_in,
    schema::{Field, Kind, Label, MessageType},
    to_0_3,
};
use crate::{limits::TRANSLATED_BYTES, operations::Version};

/// Members of 0.3 that repeat what the rest of a message says. Some writers of 1.0 still add them.
const REDUNDANT: [&str; 2] = ["kind", "final"];
const ANY_PADDING: GeneralPurposeConfig =
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
/// Protobuf has no time before the year 1.
const FIRST_SECOND: i64 = -62_135_596_800;

pub(super) fn read<'a>(
    written: Value<'a>,
    message_type: &MessageType,
    version: Version,
) -> Result<Object<'a>> {
    Reader { version, values: 0 }.message(written, message_type)
}

/// Reads the value of one field that is no message.
pub(super) fn read_scalar(written: Value<'_>, kind: Kind) -> Result<Value<'_>> {
    Reader { version: Version::V1_0, values: 0 }.single(written, kind)
}

/// The tree that [`append`] writes as a message in `version`.
pub(super) fn in_version<'a>(
    mut message: Object<'a>,
    message_type: &MessageType,
    version: Version,
) -> Result<Value<'a>> {
    if version == Version::V0_3 {
        return to_0_3::convert(message, message_type);
    }
    // The specification asks for these even when they are empty.
    if message_type.name == "ListTasksResponse" {
        message.add_default("tasks", Value::List(Vec::new()));
        message.add_default("nextPageToken", Value::text(""));
        message.add_default("pageSize", Value::Int(0));
        message.add_default("totalSize", Value::Int(0));
    }
    Ok(Value::Object(message))
}

pub(crate) fn append(value: &Value, out: &mut Vec<u8>) -> Result<()> {
    serde_json::to_writer(Limited(out), value).map_err(|_| FieldError::too_large())
}

struct Limited<'a>(&'a mut Vec<u8>);

impl Write for Limited<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.len() + bytes.len() <= TRANSLATED_BYTES {
            true => self.0.write(bytes),
            false => Err(io::ErrorKind::FileTooLarge.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Reader {
    version: Version,
    /// How many it has read.
    values: usize,
}

impl Reader {
    fn message<'a>(
        &mut self,
        written: Value<'a>,
        message_type: &MessageType,
    ) -> Result<Object<'a>> {
        let members = match self.version {
            Version::V1_0 => written.into_object()?,
            Version::V0_3 => from_0_3::reshape(written, message_type)?,
        };
        self.count(members.0.len())?;
        let mut message = Object(Vec::with_capacity(members.0.len() + 2));
        let (mut seen_numbers, mut null_data) = (0_u32, None);
        for (name, value) in members.0 {
            let field = message_type.field_named(&name);
            match field {
                Some(field @ Field { kind: Kind::Value, .. }) if value.is_json("null") => {
                    null_data = Some((field.name.into(), value));
                }
                _ if value.is_json("null") || REDUNDANT.contains(&&*name) => {}
                None => message.0.push((name, value)),
                // Another reader of this message, such as the check of its ids, may take the other one.
                Some(field) if seen_numbers & 1 << field.number != 0 => {
                    return Err(FieldError::of(field.name, "is given twice"));
                }
                Some(field) => {
                    seen_numbers |= 1 << field.number;
                    let value = self.field(value, field).map_err(|it| it.in_field(field.name))?;
                    message.set(field, value);
                }
            }
        }
        // Null is data like any other. But some writers give it for each content that a part lacks.
        message.0.extend(null_data.filter(|_| message.choices(message_type) == 0));
        message.check_choice(message_type)?;
        Ok(message)
    }

    fn field<'a>(&mut self, written: Value<'a>, field: &Field) -> Result<Value<'a>> {
        if field.label != Label::Repeated {
            return self.single(written, field.kind);
        }
        let items = written.into_list()?;
        self.count(items.len())?;
        let items = items.into_iter().enumerate();
        let items = items.map(|(at, it)| self.single(it, field.kind).map_err(|it| it.in_item(at)));
        items.collect::<Result<_>>().map(Value::List)
    }

    fn single<'a>(&mut self, written: Value<'a>, kind: Kind) -> Result<Value<'a>> {
        let (value, expected) = match kind {
            Kind::Message(it) => return self.message(written, it).map(Value::Object),
            Kind::Value => return Ok(written),
            Kind::Struct => (Some(written).filter(Value::is_json_object), "an object"),
            Kind::String => (text(written), "a string"),
            Kind::Bytes => (string(written).and_then(base64), "base64"),
            Kind::Timestamp => (string(written).and_then(time), "a time as in RFC 3339"),
            Kind::Bool => (literal(written).and_then(boolean), "true or false"),
            Kind::Int32 => (literal(written).and_then(int32), "a whole number of 32 bits"),
            Kind::Enum(names) => {
                (literal(written).and_then(|it| variant(&it, names)), "one that A2A defines")
            }
        };
        value.ok_or_else(|| FieldError::new(format!("must be {expected}")))
    }

    fn count(&mut self, values: usize) -> Result<()> {
        self.values += values;
        check_count(self.values)
    }
}

fn string(written: Value<'_>) -> Option<Cow<'_, str>> {
    match written {
        Value::Text(text) => Some(text),
        Value::Json(Cow::Borrowed(json)) => string_in(json),
        _ => None,
    }
}

/// A stream may be cut between the halves of a surrogate pair. Such a string stays as it is written.
fn text(written: Value<'_>) -> Option<Value<'_>> {
    match written {
        Value::Json(Cow::Borrowed(json)) if json.get().starts_with('"') => {
            Some(string_in(json).map_or(written, Value::Text))
        }
        Value::Text(_) => Some(written),
        _ => None,
    }
}

/// A number or a truth value. It may be written as a string, and in a query it always is.
fn literal(written: Value<'_>) -> Option<Cow<'_, str>> {
    match written {
        Value::Json(Cow::Borrowed(json)) if !json.get().starts_with('"') => Some(json.get().into()),
        _ => string(written),
    }
}

fn boolean(text: Cow<str>) -> Option<Value<'static>> {
    text.to_ascii_lowercase().parse().ok().map(Value::Bool)
}

fn int32(text: Cow<str>) -> Option<Value<'static>> {
    let number: f64 = text.parse().ok()?;
    (f64::from(number as i32) == number).then_some(Value::Int(number as i32))
}

/// An enum is written as its name or as its number.
fn variant(text: &str, names: &'static [&'static str]) -> Option<Value<'static>> {
    let by_number = || names.get(text.parse::<usize>().ok()?);
    names.iter().find(|name| **name == text).or_else(by_number).map(|name| Value::text(*name))
}

/// Protobuf's JSON allows both alphabets, with or without padding, and some writers break lines.
fn base64(text: Cow<'_, str>) -> Option<Value<'_>> {
    let digits = text.strip_suffix("==").or(text.strip_suffix('=')).unwrap_or(&text);
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
    if text.len().is_multiple_of(4) && digits.bytes().fold(true, |all, it| all & is_digit(it)) {
        return Some(Value::Text(text));
    }
    let alphabet = if text.contains(['-', '_']) { alphabet::URL_SAFE } else { alphabet::STANDARD };
    let bytes = GeneralPurpose::new(&alphabet, ANY_PADDING).decode(text.replace(['\r', '\n'], ""));
    Some(Value::Bytes(bytes.ok()?.into()))
}

/// 0.3 allows a time with no offset, which is taken for UTC.
fn time(text: Cow<str>) -> Option<Value<'static>> {
    let without_offset = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    time_value(text.parse().ok().or_else(without_offset)?)
}

pub(crate) fn time_value(time: Timestamp) -> Option<Value<'static>> {
    let is_in_range = time >= Timestamp::constant(FIRST_SECOND, 0);
    is_in_range.then(|| Value::text(time.to_string()))
}

//! Reads a few fields of a message in any dialect, one level at a time, and leaves the rest unread.

use std::borrow::Cow;

use prost::encoding::WireType;

use super::{
    field_error::{FieldError, Result},
    json, jsonrpc,
    model::{Object, Value},
    protobuf::{Reading, read_single},
    schema::{Kind, Label, MessageType},
    wire::{self, not_protobuf},
};

/// One level of a message. Its fields have the names that its own dialect's JSON gives them.
pub(crate) struct Shallow<'a> {
    /// All of it, as JSON or as the bytes of protobuf.
    pub(crate) written: Value<'a>,
    pub(crate) fields: Object<'a>,
    /// Only protobuf needs it.
    message_type: Option<&'static MessageType>,
}

impl<'a> Shallow<'a> {
    pub(crate) fn of_json(body: &'a [u8]) -> Result<Self> {
        let json = jsonrpc::parse(body).map_err(|it| FieldError::new(format!("is not JSON: {it}")));
        Self::of_object(Value::json(json?))
    }

    /// Takes JSON, or fields that have been gathered.
    pub(crate) fn of_object(written: Value<'a>) -> Result<Self> {
        let mut fields = written.clone().into_object()?;
        // Of two members with one name, agents take the last.
        fields.0.reverse();
        Ok(Self { written, fields, message_type: None })
    }

    /// Of a list it keeps only the first item.
    pub(crate) fn of_protobuf(bytes: &'a [u8], message_type: &'static MessageType) -> Result<Self> {
        let mut fields = Object::default();
        for written in wire::fields(bytes) {
            let written = written?;
            let field = message_type.fields.iter().find(|it| it.number == written.number);
            let Some(field) = field else { continue };
            let value = match field.kind {
                Kind::Message(_) | Kind::Struct | Kind::Value => {
                    let is_nested = written.wire_type == WireType::LengthDelimited;
                    is_nested.then(|| Value::Bytes(written.value.into())).ok_or_else(not_protobuf)
                }
                kind => read_single(&written, kind, &mut Reading::default()),
            };
            if field.label != Label::Repeated {
                fields.take(field.name);
            }
            fields.add_default(field.name, value.map_err(|it| it.in_field(field.name))?);
        }
        Ok(Self { written: Value::Bytes(bytes.into()), fields, message_type: Some(message_type) })
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.fields.get(name).is_some()
    }

    /// The message in a field, which must be there.
    pub(crate) fn child(&self, name: &str) -> Result<Self> {
        let kind = self.message_type.and_then(|it| it.field_named(name)).map(|it| it.kind);
        let child = match (self.fields.get(name), kind) {
            (None, _) => Err(FieldError::new("is required")),
            (Some(Value::Bytes(Cow::Borrowed(bytes))), Some(Kind::Message(inner))) => {
                Self::of_protobuf(bytes, inner)
            }
            (Some(json), _) => Self::of_object(json.clone()),
        };
        child.map_err(|it| it.in_field(name))
    }

    /// The value of a field that is no message, as the model has it.
    pub(crate) fn scalar(&self, name: &str, kind: Kind) -> Result<Option<Value<'a>>> {
        let read = |value: &Value<'a>| match self.message_type {
            Some(_) => Ok(value.clone()),
            None => json::read_scalar(value.clone(), kind).map_err(|it| it.in_field(name)),
        };
        self.fields.get(name).map(read).transpose()
    }

    pub(crate) fn int(&self, name: &str) -> Result<Option<i32>> {
        Ok(match self.scalar(name, Kind::Int32)? {
            Some(Value::Int(number)) => Some(number),
            _ => None,
        })
    }

    /// A time, in microseconds since 1970.
    pub(crate) fn micros(&self, name: &str) -> Result<Option<i64>> {
        let time = self.scalar(name, Kind::Timestamp)?;
        let time = time.and_then(|it| it.as_text()?.parse::<jiff::Timestamp>().ok());
        Ok(time.map(|it| it.as_microsecond()))
    }

    /// The first text of a list.
    pub(crate) fn first_text(&self, name: &str) -> Option<String> {
        let first = match self.fields.get(name)? {
            list @ Value::Json(_) => list.clone().into_list().ok()?.into_iter().next()?,
            item => item.clone(),
        };
        first.as_text().map(Cow::into_owned)
    }
}

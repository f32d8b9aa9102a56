//! The one model between the codecs: a message of A2A 1.0, as a tree in the shape of its JSON.
//!
//! A codec's reader gives a tree that fits `schema.rs`. Its names are in camel case, its enums are
//! names, its times are in UTC, and it has no field whose default means the same as its absence.
//! Fields that the schema lacks are kept as they were written.
//!
//! The tree borrows from the bytes that it was read from, so a large file is not copied into it.

use std::borrow::Cow;

use base64::{display::Base64Display, prelude::BASE64_STANDARD};
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::{
    field_error::{FieldError, Result},
    raw_json::{for_each_item, for_each_member, string_in},
    schema::{Field, Kind, Label, MessageType, is_spelling_of},
};
use crate::limits::TRANSLATED_VALUES;

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Bool(bool),
    Int(i32),
    /// Also an enum, a time, or bytes that are in standard base64 already.
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// JSON as it was written: metadata, a data part, or what has yet to be read.
    Json(Cow<'a, RawValue>),
    List(Vec<Value<'a>>),
    Object(Object<'a>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a>(pub(crate) Vec<(Cow<'a, str>, Value<'a>)>);

impl<'a> Value<'a> {
    pub(crate) fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(text.into())
    }

    pub(crate) fn json(json: &'a RawValue) -> Self {
        Self::Json(Cow::Borrowed(json))
    }

    /// Its text, if it is a string in JSON or has been read as one.
    pub(crate) fn as_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Json(json) => string_in(json),
            _ => None,
        }
    }

    /// Whether it is JSON that is written exactly so.
    pub(crate) fn is_json(&self, written: &str) -> bool {
        matches!(self, Self::Json(json) if json.get() == written)
    }

    pub(crate) fn is_json_object(&self) -> bool {
        matches!(self, Self::Json(json) if json.get().starts_with('{'))
    }

    /// Reads one level of a JSON object. Its members stay as they are written.
    pub(crate) fn into_object(self) -> Result<Object<'a>> {
        let mut object = Object(Vec::with_capacity(8));
        match self {
            Self::Object(object) => return Ok(object),
            Self::Json(Cow::Borrowed(json)) => for_each_member(json.get(), |name, value| {
                object.0.push((name, Value::json(value)));
                check_count(object.0.len())
            })?,
            Self::Json(Cow::Owned(json)) => for_each_member(json.get(), |name, value| {
                object
                    .0
                    .push((name.into_owned().into(), Value::Json(Cow::Owned(value.to_owned()))));
                check_count(object.0.len())
            })?,
            _ => return Err(FieldError::new("must be an object")),
        }
        Ok(object)
    }

    /// The same for a list.
    pub(crate) fn into_list(self) -> Result<Vec<Self>> {
        let mut list = Vec::new();
        match self {
            Self::List(list) => return Ok(list),
            Self::Json(Cow::Borrowed(json)) => for_each_item(json.get(), |item| {
                list.push(Value::json(item));
                check_count(list.len())
            })?,
            _ => return Err(FieldError::new("must be a list")),
        }
        Ok(list)
    }

    fn sort(&mut self) -> serde_json::Result<()> {
        match self {
            Self::Json(json) => {
                let mut tree: serde_json::Value = serde_json::from_str(json.get())?;
                tree.sort_all_objects();
                *json = Cow::Owned(to_raw_value(&tree)?);
                Ok(())
            }
            Self::List(items) => items.iter_mut().try_for_each(Self::sort),
            Self::Object(object) => object.sort(),
            Self::Bool(_) | Self::Int(_) | Self::Text(_) | Self::Bytes(_) => Ok(()),
        }
    }

    fn is_default(&self) -> bool {
        match self {
            Self::Bool(value) => !value,
            Self::Int(value) => *value == 0,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Bytes(_) | Self::Json(_) | Self::Object(_) => false,
        }
    }
}

impl<'a> Object<'a> {
    /// An object with one member.
    pub(crate) fn of(name: &'static str, value: Value<'a>) -> Self {
        Self(vec![(name.into(), value)])
    }

    /// The member with this name, in either spelling, unless it is null.
    pub(crate) fn get(&self, name: &str) -> Option<&Value<'a>> {
        self.position(name).map(|at| &self.0[at].1)
    }

    pub(crate) fn get_mut(&mut self, name: &str) -> Option<&mut Value<'a>> {
        self.position(name).map(|at| &mut self.0[at].1)
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<Value<'a>> {
        self.position(name).map(|at| self.0.remove(at).1)
    }

    /// The text of a member, or an empty one.
    pub(crate) fn text(&self, name: &str) -> Cow<'_, str> {
        self.get(name).and_then(Value::as_text).unwrap_or_default()
    }

    /// Takes a message that has been read.
    pub(crate) fn take_object(&mut self, name: &str) -> Option<Self> {
        self.take(name)?.into_object().ok()
    }

    /// Takes the messages of a list that has been read.
    pub(crate) fn take_objects(&mut self, name: &str) -> Vec<Self> {
        let items = self.take(name).and_then(|it| it.into_list().ok()).unwrap_or_default();
        items.into_iter().filter_map(|it| it.into_object().ok()).collect()
    }

    /// Shows `visit` each message that has been read within this one, and then this one.
    pub(crate) fn visit(
        &mut self,
        message_type: &MessageType,
        visit: &impl Fn(&mut Self, &MessageType) -> Result<()>,
    ) -> Result<()> {
        for (name, value) in &mut self.0 {
            let Some(Field { kind: Kind::Message(inner), .. }) = message_type.field_named(name)
            else {
                continue;
            };
            let values = match value {
                Value::List(items) => &mut items[..],
                single => std::slice::from_mut(single),
            };
            for value in values {
                if let Value::Object(message) = value {
                    message.visit(inner, visit).map_err(|it| it.in_field(name))?;
                }
            }
        }
        visit(self, message_type)
    }

    /// Adds a member. If it is there already, that was written for another version or binding.
    pub(crate) fn add(&mut self, name: &'static str, value: Value<'a>) -> Result<()> {
        if self.get(name).is_some() {
            return Err(FieldError::of(name, "is not a field of this version of A2A"));
        }
        self.0.push((name.into(), value));
        Ok(())
    }

    /// Adds a member, unless it is there.
    pub(crate) fn add_default(&mut self, name: &'static str, value: Value<'a>) {
        if self.get(name).is_none() {
            self.0.push((name.into(), value));
        }
    }

    pub(crate) fn rename(&mut self, from: &str, to: &'static str) -> Result<()> {
        self.take(from).map_or(Ok(()), |value| self.add(to, value))
    }

    /// Fails if it has this member.
    pub(crate) fn refuse(&self, name: &str, problem: &str) -> Result<()> {
        self.get(name).map_or(Ok(()), |_| Err(FieldError::of(name, problem)))
    }

    /// Orders the members of every object within it, so that equal messages are written alike.
    pub(crate) fn sort(&mut self) -> serde_json::Result<()> {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self.0.iter_mut().try_for_each(|(_, value)| value.sort())
    }

    /// The same as JSON that is not read any further, which is how metadata is kept.
    pub(crate) fn into_json(self) -> Result<Value<'static>> {
        let json = to_raw_value(&Value::Object(self)).map_err(|it| FieldError::new(it.to_string()));
        Ok(Value::Json(Cow::Owned(json?)))
    }

    /// Sets a field that a codec has read, unless its value means the same as its absence.
    pub(crate) fn set(&mut self, field: &Field, value: Value<'a>) {
        let is_default = match (field.kind, &value) {
            (Kind::Enum(names), Value::Text(name)) => names.first() == Some(&&**name),
            _ => value.is_default(),
        };
        if !is_default || matches!(field.label, Label::Optional | Label::OneOf) {
            self.0.push((field.name.into(), value));
        }
    }

    /// How many of the fields are set of which there must be exactly one.
    pub(crate) fn choices(&self, message_type: &MessageType) -> usize {
        message_type.one_of().filter(|name| self.0.iter().any(|it| it.0 == *name)).count()
    }

    pub(crate) fn check_choice(&self, message_type: &MessageType) -> Result<()> {
        if message_type.one_of().next().is_none() || self.choices(message_type) == 1 {
            return Ok(());
        }
        let names = message_type.one_of().collect::<Vec<_>>().join(", ");
        Err(FieldError::new(format!("must have exactly one of {names}")))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(it, value)| is_spelling_of(it, name) && !value.is_json("null"))
    }
}

/// Bounds the memory of a tree, which can be many times that of its JSON.
pub(crate) fn check_count(values: usize) -> Result<()> {
    match values <= TRANSLATED_VALUES {
        true => Ok(()),
        false => Err(FieldError::new(format!("makes over {TRANSLATED_VALUES} fields and items"))),
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        match self {
            Self::Bool(value) => value.serialize(out),
            Self::Int(value) => value.serialize(out),
            Self::Text(text) => text.serialize(out),
            Self::Bytes(bytes) => out.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD)),
            Self::Json(json) => json.serialize(out),
            Self::List(items) => items.serialize(out),
            Self::Object(object) => out.collect_map(object.0.iter().map(|(name, it)| (name, it))),
        }
    }
}

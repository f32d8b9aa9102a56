//! The messages of A2A 1.0, as tables that `build.rs` makes of `proto/a2a_v1_0.proto`.

use crate::operations::Operation;

include!(concat!(env!("OUT_DIR"), "/schema.rs"));

pub(super) struct MessageType {
    pub(super) name: &'static str,
    pub(super) fields: &'static [Field],
}

pub(super) struct Field {
    /// As JSON writes it.
    pub(super) name: &'static str,
    pub(super) number: u32,
    pub(super) kind: Kind,
    pub(super) label: Label,
}

/// Protobuf's name for what a field holds.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Bool,
    Int32,
    String,
    Bytes,
    /// Each name is at the index of its number.
    Enum(&'static [&'static str]),
    Message(&'static MessageType),
    Timestamp,
    /// Any JSON object.
    Struct,
    /// Any JSON.
    Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Label {
    /// Its default, such as 0, means the same as its absence.
    Implicit,
    Optional,
    /// Exactly one of the message's fields with this label is set.
    OneOf,
    Repeated,
}

/// The types of an operation's request, and of each message of its reply.
pub(super) fn types_of(
    operation: Operation,
) -> Option<(&'static MessageType, &'static MessageType)> {
    let name = operation.name()?;
    METHODS.iter().find(|method| method.0 == name).map(|&(_, request, reply)| (request, reply))
}

impl MessageType {
    pub(super) fn field_named(&self, written: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| is_spelling_of(written, field.name))
    }

    /// The names of the fields of which exactly one is set.
    pub(super) fn one_of(&self) -> impl Iterator<Item = &'static str> {
        self.fields.iter().filter(|field| field.label == Label::OneOf).map(|field| field.name)
    }
}

/// Whether `written` is the camel-case `name`, or the same in snake case. Parsers take both.
pub(super) fn is_spelling_of(written: &str, name: &str) -> bool {
    let snake_case = name.bytes().flat_map(|letter| {
        letter.is_ascii_uppercase().then_some(b'_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    written == name || written.len() > name.len() && written.bytes().eq(snake_case)
}

//! The messages of each version of A2A, as tables that `build.rs` makes of the files in `proto/`.

use crate::operations::{Operation, Version};

mod v1_0 {
    use super::{Field, Kind, Label, MessageType, Schema};
    include!(concat!(env!("OUT_DIR"), "/v1_0.rs"));
}

mod v0_3 {
    use super::{Field, Kind, Label, MessageType, Schema};
    include!(concat!(env!("OUT_DIR"), "/v0_3.rs"));
}

static SCHEMAS: [&Schema; 2] = [&v1_0::SCHEMA, &v0_3::SCHEMA];

struct Schema {
    types: &'static [&'static MessageType],
    /// Each with its name on gRPC, the type of its request and that of its reply.
    methods: &'static [(&'static str, &'static MessageType, &'static MessageType)],
}

pub(crate) struct MessageType {
    pub(crate) name: &'static str,
    pub(crate) fields: &'static [Field],
}

pub(crate) struct Field {
    /// As JSON writes it.
    pub(crate) name: &'static str,
    pub(crate) number: u32,
    pub(crate) kind: Kind,
    pub(crate) label: Label,
}

/// Protobuf's name for what a field holds.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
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
pub(crate) enum Label {
    /// Its default, such as 0, means the same as its absence.
    Implicit,
    Optional,
    /// Exactly one of the message's fields with this label is set.
    OneOf,
    Repeated,
}

/// The types of an operation's request, and of each message of its reply.
pub(crate) fn types_of(
    operation: Operation,
    version: Version,
) -> Option<(&'static MessageType, &'static MessageType)> {
    let name = operation.row()?.grpc[version as usize].0;
    let method = SCHEMAS[version as usize].methods.iter().find(|method| method.0 == name);
    method.map(|&(_, request, reply)| (request, reply))
}

pub(crate) fn type_named(name: &str, version: Version) -> Option<&'static MessageType> {
    SCHEMAS[version as usize].types.iter().copied().find(|it| it.name == name)
}

impl MessageType {
    pub(crate) fn field_named(&self, written: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| is_spelling_of(written, field.name))
    }

    /// The names of the fields of which exactly one is set.
    pub(crate) fn one_of(&self) -> impl Iterator<Item = &'static str> {
        self.fields.iter().filter(|field| field.label == Label::OneOf).map(|field| field.name)
    }
}

/// Whether `written` is the camel-case `name`, or the same in snake case. Parsers take both.
pub(crate) fn is_spelling_of(written: &str, name: &str) -> bool {
    let snake_case = name.bytes().flat_map(|letter| {
        letter.is_ascii_uppercase().then_some(b'_').into_iter().chain([letter.to_ascii_lowercase()])
    });
    written == name || written.len() > name.len() && written.bytes().eq(snake_case)
}

//! Walks the fields of a protobuf message without its schema. The message may be cut short.

use std::iter;

use prost::encoding::{WireType, decode_key, decode_varint};

/// One field as it is on the wire.
pub(crate) struct Field<'a> {
    pub(crate) number: u32,
    pub(crate) wire_type: WireType,
    /// Without its length, if it has one. A varint is given as it is written.
    pub(crate) value: &'a [u8],
    /// False if the message ends before the value does.
    pub(crate) is_whole: bool,
}

/// Takes the first field off `bytes`. If that cannot be read, `bytes` stays as it is.
pub(crate) fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<Field<'a>> {
    let mut rest = *bytes;
    let (number, wire_type) = decode_key(&mut rest).ok()?;
    let length = match wire_type {
        WireType::LengthDelimited => decode_varint(&mut rest).ok()?.try_into().ok()?,
        WireType::Varint => rest.iter().position(|byte| *byte < 0x80)? + 1,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        // A2A is proto3, which has no groups.
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    let value = rest.split_off(..length.min(rest.len()))?;
    *bytes = rest;
    Some(Field { number, wire_type, value, is_whole: value.len() == length })
}

/// The value of the last field with this number, as far as it is there. An absent one is empty.
pub(crate) fn field(mut message: &[u8], number: u32) -> &[u8] {
    let fields = iter::from_fn(|| next_field(&mut message));
    fields.filter(|field| field.number == number).last().map_or(&[], |field| field.value)
}

/// The first value of a repeated field.
pub(crate) fn first_item(mut message: &[u8], number: u32) -> &[u8] {
    let mut fields = iter::from_fn(|| next_field(&mut message));
    fields.find(|field| field.number == number).map_or(&[], |field| field.value)
}

/// The last value of a field that is a varint. An absent one is 0.
pub(crate) fn varint(message: &[u8], number: u32) -> u64 {
    decode_varint(&mut field(message, number)).unwrap_or(0)
}

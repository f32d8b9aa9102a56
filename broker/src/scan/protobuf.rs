//! Picks fields out of a protobuf message, or out of the start of one.

use std::{borrow::Cow, io::Read, iter};

use flate2::read::GzDecoder;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::MESSAGE_PREFIX;

/// The last field of this number, as far as it is there. A varint is given as it is written.
pub(crate) fn field(mut bytes: &[u8], number: u32) -> &[u8] {
    let fields = iter::from_fn(|| {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut bytes).ok()?.try_into().ok()?,
            WireType::Varint => bytes.iter().position(|byte| *byte < 0x80)? + 1,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        Some((number, bytes.split_off(..length.min(bytes.len()))?))
    });
    fields.filter(|(other, _)| *other == number).last().map_or(&[], |(_, value)| value)
}

/// The message that begins with gRPC's prefix in `framed`. Of one in gzip, up to `limit` bytes.
pub(crate) fn unframe(framed: &[u8], limit: usize) -> Cow<'_, [u8]> {
    let message = framed.get(MESSAGE_PREFIX..).unwrap_or_default();
    if framed.first() != Some(&1) {
        return message.into();
    }
    // The start of a message ends in an error, after all that could be read.
    let mut plain = Vec::new();
    let _ = GzDecoder::new(message).take(limit as u64).read_to_end(&mut plain);
    plain.into()
}

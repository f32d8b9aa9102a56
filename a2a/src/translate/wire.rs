//! Protobuf's fields, as the translator reads and writes them.

use std::iter;

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use super::field_error::{FieldError, Result};
use crate::{
    limits::TRANSLATED_BYTES,
    protobuf::{Field, next_field},
};

pub(super) fn not_protobuf() -> FieldError {
    FieldError::new("is not valid protobuf")
}

/// The fields of a message. A caller has to stop at the first error.
pub(super) fn fields(mut bytes: &[u8]) -> impl Iterator<Item = Result<Field<'_>>> {
    iter::from_fn(move || {
        let has_more = !bytes.is_empty();
        has_more.then(|| next_field(&mut bytes).filter(|it| it.is_whole).ok_or_else(not_protobuf))
    })
}

pub(super) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| FieldError::new("must be a string of Unicode"))
}

pub(super) fn put_varint(number: u32, value: i64, out: &mut Vec<u8>) {
    encode_key(number, WireType::Varint, out);
    encode_varint(value as u64, out);
}

pub(super) fn put_bytes(number: u32, bytes: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Appends a field whose value `append` writes. Its length comes first and is known only
/// afterwards, so a long value is then moved along in place.
pub(super) fn put_nested(
    number: u32,
    out: &mut Vec<u8>,
    append: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    put_bytes(number, &[], out);
    let start = out.len();
    append(out)?;
    let (end, length) = (out.len(), (out.len() - start) as u64);
    if end > TRANSLATED_BYTES {
        return Err(FieldError::too_large());
    }
    let shift = encoded_len_varint(length) - 1;
    if shift > 0 {
        out.resize(end + shift, 0);
        out.copy_within(start..end, start + shift);
    }
    encode_varint(length, &mut &mut out[start - 1..]);
    Ok(())
}

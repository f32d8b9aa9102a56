//! One gRPC message, which follows a compression flag and a length.

use bytes::Bytes;

use crate::{
    compression::{DecompressError, decompress},
    grpc::{PREFIX_BYTES, framed_length},
};

/// The message in `body`, if that is exactly one message and is not compressed.
pub fn only_message(body: &[u8]) -> Option<&[u8]> {
    let (prefix, message) = body.split_first_chunk()?;
    (prefix[0] == 0 && framed_length(prefix) == body.len() as u64).then_some(message)
}

/// The message after the prefix in `framed`. If that says it is compressed, it is unpacked from
/// `coding`, up to `limit` bytes.
pub fn unpack_message(
    framed: Bytes,
    coding: &[u8],
    limit: usize,
) -> Result<Bytes, DecompressError> {
    let (prefix, message) =
        framed.split_first_chunk::<PREFIX_BYTES>().ok_or(DecompressError::Unreadable)?;
    if prefix[0] == 0 {
        return Ok(framed.slice(PREFIX_BYTES..));
    }
    let mut plain = Vec::new();
    decompress(coding, message, limit, &mut plain).map(|()| plain.into())
}

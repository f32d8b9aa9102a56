//! Unpacks a compressed body or gRPC message, up to a limit.

use std::io::Read;

use flate2::read::{MultiGzDecoder, ZlibDecoder};

/// Why not all of it could be unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecompressError {
    /// The result would pass the limit.
    TooLarge,
    /// The coding is not known, or the bytes are damaged or cut short.
    Unreadable,
}

/// Appends to `plain` what `packed` stands for in `coding`, which is `gzip` or `deflate`.
/// After an error, `plain` has all that could be read.
pub fn decompress(
    coding: &[u8],
    packed: &[u8],
    limit: usize,
    plain: &mut Vec<u8>,
) -> Result<(), DecompressError> {
    let decoder: Box<dyn Read> = match &*coding.to_ascii_lowercase() {
        b"gzip" => Box::new(MultiGzDecoder::new(packed)),
        b"deflate" => Box::new(ZlibDecoder::new(packed)),
        _ => return Err(DecompressError::Unreadable),
    };
    match decoder.take(limit as u64 + 1).read_to_end(plain) {
        Ok(length) if length > limit => Err(DecompressError::TooLarge),
        Ok(_) => Ok(()),
        Err(_) => Err(DecompressError::Unreadable),
    }
}

//! Unpacks a compressed body or gRPC message, up to a limit.

use std::{
    borrow::Cow,
    io::{self, Read, Write},
};

use flate2::{read, write};
use http::{HeaderMap, header};

use crate::{grpc, headers::is_grpc};

/// How much a [`StreamDecoder`] unpacks at a time. The result is at most 1,032 times as large.
const PIECE_BYTES: usize = 1024;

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
        b"gzip" => Box::new(read::MultiGzDecoder::new(packed)),
        b"deflate" => Box::new(read::ZlibDecoder::new(packed)),
        _ => return Err(DecompressError::Unreadable),
    };
    match decoder.take(limit as u64 + 1).read_to_end(plain) {
        Ok(length) if length > limit => Err(DecompressError::TooLarge),
        Ok(_) => Ok(()),
        Err(_) => Err(DecompressError::Unreadable),
    }
}

/// The coding that these headers give for a body, or for its gRPC messages.
pub fn coding_of(headers: &HeaderMap) -> Option<&[u8]> {
    let name = if is_grpc(headers) { grpc::ENCODING } else { header::CONTENT_ENCODING };
    Some(headers.get(name)?.as_bytes()).filter(|it| !it.eq_ignore_ascii_case(b"identity"))
}

/// A body as it would be with no coding. Of gRPC, only the first message is unpacked.
pub struct PlainBody<'a> {
    /// As much as could be unpacked, or else the body as it came.
    pub bytes: Cow<'a, [u8]>,
    /// Why that is not all of it.
    pub error: Option<DecompressError>,
}

impl<'a> PlainBody<'a> {
    /// Takes a body with its headers, and unpacks about `limit` bytes at most.
    pub fn of(headers: &HeaderMap, body: &'a [u8], limit: usize) -> Self {
        match coding_of(headers) {
            Some(coding) if is_grpc(headers) => Self::of_message(coding, body, limit),
            Some(coding) => Self::unpack(coding, body, limit).unwrap_or_else(|| Self::unread(body)),
            None => Self { bytes: body.into(), error: None },
        }
    }

    /// The same for one gRPC message with its prefix, which says whether it is compressed.
    pub(crate) fn of_message(coding: &[u8], framed: &'a [u8], limit: usize) -> Self {
        let Some(([1, ..], packed)) = framed.split_first_chunk::<{ grpc::PREFIX_BYTES }>() else {
            return Self { bytes: framed.into(), error: None };
        };
        match Self::unpack(coding, packed, limit) {
            Some(plain) => Self { bytes: Vec::from(grpc::frame(&plain.bytes)).into(), ..plain },
            None => Self::unread(framed),
        }
    }

    /// The start of a body is enough to read ids from, so this fails only if none of it can be read.
    fn unpack(coding: &[u8], packed: &[u8], limit: usize) -> Option<Self> {
        let mut plain = Vec::new();
        let error = decompress(coding, packed, limit, &mut plain).err();
        (error.is_none() || !plain.is_empty()).then(|| Self { bytes: plain.into(), error })
    }

    fn unread(body: &'a [u8]) -> Self {
        Self { bytes: body.into(), error: Some(DecompressError::Unreadable) }
    }
}

/// Unpacks a body as it passes.
pub(crate) enum StreamDecoder {
    Gzip(write::MultiGzDecoder<Vec<u8>>),
    Deflate(write::ZlibDecoder<Vec<u8>>),
}

impl StreamDecoder {
    /// Returns nothing for a coding that is not known.
    pub(crate) fn new(coding: &[u8]) -> Option<Self> {
        match &*coding.to_ascii_lowercase() {
            b"gzip" => Some(Self::Gzip(write::MultiGzDecoder::new(Vec::new()))),
            b"deflate" => Some(Self::Deflate(write::ZlibDecoder::new(Vec::new()))),
            _ => None,
        }
    }

    /// Calls `read` with all that the next bytes of the body stand for.
    pub(crate) fn feed(&mut self, packed: &[u8], mut read: impl FnMut(&[u8])) -> io::Result<()> {
        for piece in packed.chunks(PIECE_BYTES) {
            let plain = match self {
                Self::Gzip(it) => it.write_all(piece).and(it.flush()).map(|()| it.get_mut())?,
                Self::Deflate(it) => it.write_all(piece).and(it.flush()).map(|()| it.get_mut())?,
            };
            read(&std::mem::take(plain));
        }
        Ok(())
    }
}

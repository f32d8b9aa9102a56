//! How a card travels: its size, its compression and its validators.

use std::io::Read;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, HeaderValue, header};

use crate::{
    call::{Body, read_whole},
    fault::Fault,
    fields::items,
    limits::CARD_BYTES,
};

/// Asks for the whole card as it is, since the agent's validators describe other bytes.
pub(crate) fn ask_for_plain_card(headers: &mut HeaderMap) {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for name in [
        "grpc-accept-encoding",
        "if-none-match",
        "if-modified-since",
        "if-match",
        "if-range",
        "range",
    ] {
        headers.remove(name);
    }
}

/// Removes what the agent said about bytes that the caller will not get.
pub(super) fn forget_representation(headers: &mut HeaderMap) {
    for name in [
        "content-encoding",
        "content-length",
        "content-digest",
        "repr-digest",
        "etag",
        "last-modified",
        "accept-ranges",
    ] {
        headers.remove(name);
    }
}

/// Reads a whole body that is no larger than a card may be, and its trailers.
pub(crate) async fn collect(body: Body) -> Result<(Bytes, Option<HeaderMap>), Fault> {
    read_whole(body, CARD_BYTES, Fault::CardTooLarge).await
}

/// Some agents compress whatever they were asked.
pub(crate) fn decompress(bytes: Bytes, encoding: Option<&HeaderValue>) -> Result<Bytes, Fault> {
    let encoding = encoding.map(|name| name.as_bytes().to_ascii_lowercase());
    let decoder: Box<dyn Read> = match encoding.as_deref() {
        None | Some(b"identity") => return Ok(bytes),
        Some(b"gzip") => Box::new(MultiGzDecoder::new(&*bytes)),
        Some(b"deflate") => Box::new(ZlibDecoder::new(&*bytes)),
        Some(_) => return Err(Fault::CardUnreadable),
    };
    let mut plain = Vec::new();
    match decoder.take(CARD_BYTES as u64 + 1).read_to_end(&mut plain) {
        Ok(length) if length > CARD_BYTES => Err(Fault::CardTooLarge),
        Ok(_) => Ok(plain.into()),
        Err(_) => Err(Fault::CardUnreadable),
    }
}

/// Depends on the bytes alone, so every replica gives the same one.
pub(super) fn etag(bytes: &[u8]) -> String {
    format!("\"{}\"", hex::encode(&digest(&SHA256, bytes).as_ref()[..16]))
}

/// Whether `If-None-Match` says that the caller has these bytes.
pub(super) fn is_current(if_none_match: &[HeaderValue], etag: &str) -> bool {
    let tags = items(if_none_match).flat_map(str::from_utf8);
    tags.map(|tag| tag.trim_start_matches("W/")).any(|tag| tag == etag || tag == "*")
}

//! Fetches a card as plain bytes, whole, so that it can be read and edited.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, header};
use kynomesh_a2a::{
    compression::{DecompressError, decompress},
    limits::CARD_BYTES,
};

use super::{fault::Fault, reply_body::ReplyBody};

/// Asks for all of the card, uncompressed. A caller's validators describe the edited card, so the
/// agent must not see them.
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

/// Reads a card from the body of an HTTP reply with these headers.
pub(crate) async fn read_card(headers: &HeaderMap, body: ReplyBody) -> Result<Bytes, Fault> {
    let (bytes, _) = body.read_whole(CARD_BYTES, Fault::CardTooLarge).await?;
    // Some agents compress a card even when they are asked not to.
    let coding = headers.get(header::CONTENT_ENCODING).map(HeaderValue::as_bytes);
    let coding = coding.filter(|it| !it.eq_ignore_ascii_case(b"identity"));
    let (Some(coding), mut plain) = (coding, Vec::new()) else { return Ok(bytes) };
    decompress(coding, &bytes, CARD_BYTES, &mut plain).map_err(fault_of_card)?;
    Ok(plain.into())
}

pub(crate) fn fault_of_card(error: DecompressError) -> Fault {
    match error {
        DecompressError::TooLarge => Fault::CardTooLarge,
        DecompressError::Unreadable => Fault::CardUnreadable,
    }
}

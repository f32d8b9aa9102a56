//! Reads the values of header fields.

use http::{HeaderMap, HeaderValue, header};

pub(crate) const GRPC_MEDIA_TYPE: &str = "application/grpc";

/// The items of fields that hold lists, with commas between.
pub(crate) fn items<'a>(
    fields: impl IntoIterator<Item = &'a HeaderValue>,
) -> impl Iterator<Item = &'a [u8]> {
    let items = fields.into_iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii)
}

/// gRPC-Web is not included: it is plain HTTP to a proxy.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    has_media_type(headers, GRPC_MEDIA_TYPE)
}

pub(crate) fn is_event_stream(headers: &HeaderMap) -> bool {
    has_media_type(headers, "text/event-stream")
}

/// Whether the content type is `media_type`, with any suffix or parameters.
fn has_media_type(headers: &HeaderMap, media_type: &str) -> bool {
    let value = headers.get(header::CONTENT_TYPE);
    let parts = value.and_then(|value| value.as_bytes().split_at_checked(media_type.len()));
    parts.is_some_and(|(name, rest)| {
        name.eq_ignore_ascii_case(media_type.as_bytes())
            && matches!(rest, [] | [b'+' | b';' | b' ', ..])
    })
}

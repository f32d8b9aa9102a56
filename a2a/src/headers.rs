//! The names and values of header fields.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::operations::{Binding, Version};

/// The header that all repeats of one send have in common.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// The header in which a caller names its version of A2A.
pub const A2A_VERSION: HeaderName = HeaderName::from_static("a2a-version");
pub(crate) const A2A_EXTENSIONS: HeaderName = HeaderName::from_static("a2a-extensions");
pub(crate) const A2A_EXTENSIONS_0_3: HeaderName = HeaderName::from_static("x-a2a-extensions");
pub(crate) const GRPC_MEDIA_TYPE: &str = "application/grpc";

/// The version that a request names in its header, if it names one.
pub fn named_version(headers: &HeaderMap) -> Option<Version> {
    Version::of_text(headers.get(A2A_VERSION)?.to_str().ok()?)
}

/// The one header that says how a request on `binding` is encoded.
pub(crate) fn content_type(binding: Binding) -> HeaderMap {
    let media_type = if binding == Binding::Grpc { GRPC_MEDIA_TYPE } else { "application/json" };
    HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))])
}

/// The items of fields that hold comma-separated lists.
pub fn list_items<'a>(
    fields: impl IntoIterator<Item = &'a HeaderValue>,
) -> impl Iterator<Item = &'a [u8]> {
    let items = fields.into_iter().flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii)
}

/// Whether the body is gRPC. gRPC-Web is not included: it is plain HTTP to a proxy.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    has_media_type(headers, GRPC_MEDIA_TYPE)
}

/// Whether the body is a stream of server-sent events.
pub fn is_event_stream(headers: &HeaderMap) -> bool {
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

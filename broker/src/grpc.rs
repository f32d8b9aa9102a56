//! What gRPC adds to HTTP/2's headers.

use http::{HeaderMap, HeaderName, HeaderValue, header};
use tonic::Code;

use crate::fields::GRPC_MEDIA_TYPE;

pub(crate) const STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// The status in trailers, or in the head of a reply that has no body.
pub(crate) fn status(headers: &HeaderMap) -> Option<Code> {
    headers.get(STATUS).map(|code| Code::from_bytes(code.as_bytes()))
}

/// Makes these the headers of a gRPC request.
pub(crate) fn mark(headers: &mut HeaderMap) {
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(GRPC_MEDIA_TYPE));
    headers.insert(header::TE, HeaderValue::from_static("trailers"));
}

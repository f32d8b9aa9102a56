//! The requests that probes send.

use bytes::Bytes;
use http::{Method, uri::PathAndQuery};

use crate::{net::Request, upstream::own_request};

/// A request of the broker's own, with no body.
pub(super) fn probe_request(method: Method, target: PathAndQuery) -> Request {
    let mut request = http::Request::new(Bytes::new());
    (*request.method_mut(), *request.uri_mut()) = (method, target.into());
    own_request(request)
}

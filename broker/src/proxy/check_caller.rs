//! Refuses a request whose caller may not make it. `read_call.rs` has found that out.
//!
//! A preflight needs no credential, so it gets only the head of the agent's reply.

use futures::{TryFutureExt, future};
use http::{Method, header};
use kynomesh_a2a::Operation;

use crate::net::{FnLayer, Refused, ReplyBody, Request, RequestExt, Response, from_fn};

pub(crate) fn layer() -> FnLayer {
    from_fn(|request, inner| {
        match request.extensions().get() {
            // The body does not go with the error, or it would be searched for a JSON-RPC id.
            Some(&Refused(fault)) => Box::pin(future::err(fault.into())),
            None if is_preflight(&request) => Box::pin(inner.call(request).map_ok(without_body)),
            None => inner.call(request),
        }
    })
}

fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS
        && (request.info().operation() == Operation::Preflight
            || request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD))
}

fn without_body(mut reply: Response) -> Response {
    reply.headers_mut().remove(header::CONTENT_LENGTH);
    reply.map(|_| ReplyBody::default())
}

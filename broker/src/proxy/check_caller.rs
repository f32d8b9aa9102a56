//! Refuses a request whose caller may not make it. `read_call.rs` has found that out.
//!
//! A preflight needs no credential, so it gets only the head of the agent's reply.

use std::task::{Context, Poll};

use futures::{TryFutureExt, future};
use http::{Method, header};
use kynomesh_a2a::Operation;
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{
    HttpService, ProxyError, Refused, ReplyBody, Request, RequestExt, Response, ResponseFuture,
};

pub(crate) struct CheckCaller<S> {
    has_access_control: bool,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    has_access_control: bool,
) -> impl Layer<S, Service = CheckCaller<S>> {
    layer_fn(move |inner| CheckCaller { has_access_control, inner })
}

impl<S: HttpService> Service<Request> for CheckCaller<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        match request.extensions().get() {
            // The body does not go with the error, or it would be searched for a JSON-RPC id.
            Some(&Refused(fault)) => Box::pin(future::err(fault.into())),
            None if self.has_access_control && is_preflight(&request) => {
                Box::pin(self.inner.call(request).map_ok(without_body))
            }
            None => self.inner.call(request),
        }
    }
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

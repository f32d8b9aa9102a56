//! Tells the agent, or the sibling that gets the call, who calls. It drops a caller's
//! copy of that header, and of every other of ours.

use std::task::{Context, Poll};

use kynomesh_a2a::CALLER_HEADER;
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture, headers};

pub(crate) struct NameCaller<S> {
    inner: S,
}

pub(crate) fn layer<S: HttpService>() -> impl Layer<S, Service = NameCaller<S>> {
    layer_fn(move |inner| NameCaller { inner })
}

impl<S: HttpService> Service<Request> for NameCaller<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        headers::remove_ours(request.headers_mut());
        if let Some(name) = request.info().identity.as_ref().and_then(|caller| caller.to_header()) {
            request.headers_mut().insert(CALLER_HEADER, name);
        }
        self.inner.call(request)
    }
}

//! Refuses a request that is malformed, or that the broker does not pass on.

use std::task::{Context, Poll};

use http::Method;
use kynomesh_a2a::Operation;
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{Fault, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture};

pub(crate) struct CheckRequest<S> {
    allows_passthrough: bool,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    allows_passthrough: bool,
) -> impl Layer<S, Service = CheckRequest<S>> {
    layer_fn(move |inner| CheckRequest { allows_passthrough, inner })
}

impl<S: HttpService> Service<Request> for CheckRequest<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        match self.check(&request) {
            Ok(()) => self.inner.call(request),
            Err(fault) => request.refuse(fault),
        }
    }
}

impl<S> CheckRequest<S> {
    fn check(&self, request: &Request) -> Result<(), Fault> {
        // A tunnel could carry calls past the cap.
        if request.method() == Method::CONNECT {
            return Err(Fault::BadRequest);
        }
        let call = request.info();
        if !self.allows_passthrough
            && !call.is_a2a()
            && matches!(call.operation(), Operation::Unknown | Operation::Preflight)
        {
            return Err(Fault::NotA2a);
        }
        request.body().fault().map_or(Ok(()), Err)
    }
}

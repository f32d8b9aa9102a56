//! Refuses each request on a connection that is past the limit, or that lacks TLS where it is required.

use std::task::{Context, Poll};

use tower::{Layer, Service, layer::layer_fn};

use crate::net::{HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture};

pub(crate) struct CheckConnection<S> {
    inner: S,
}

pub(crate) fn layer<S: HttpService>() -> impl Layer<S, Service = CheckConnection<S>> {
    layer_fn(move |inner| CheckConnection { inner })
}

impl<S: HttpService> Service<Request> for CheckConnection<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        match request.client().refusal {
            Some(fault) => request.refuse(fault),
            None => self.inner.call(request),
        }
    }
}

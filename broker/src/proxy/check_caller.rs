//! Refuses a request whose caller may not make it. `read_call.rs` has found that out.

use std::task::{Context, Poll};

use futures::future;
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{HttpService, ProxyError, Refused, Request, Response, ResponseFuture};

pub(crate) struct CheckCaller<S> {
    inner: S,
}

pub(crate) fn layer<S: HttpService>() -> impl Layer<S, Service = CheckCaller<S>> {
    layer_fn(move |inner| CheckCaller { inner })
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
            None => self.inner.call(request),
        }
    }
}

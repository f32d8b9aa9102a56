//! Tells the agent, or the sibling that gets the call, who calls. Nobody else can set that header.

use std::task::{Context, Poll};

use http::HeaderName;
use kynomesh_a2a::CALLER_HEADER;
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture};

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
        while let Some(name) = request.headers().keys().find(|name| reads_as_ours(name)).cloned() {
            request.headers_mut().remove(name);
        }
        if let Some(name) = request.info().identity.as_ref().and_then(|caller| caller.to_header()) {
            request.headers_mut().insert(CALLER_HEADER, name);
        }
        self.inner.call(request)
    }
}

/// Servers in the manner of CGI take `x_kynomesh.caller` for the same header.
fn reads_as_ours(name: &HeaderName) -> bool {
    let (name, ours) = (name.as_str(), &CALLER_HEADER);
    let as_dash = |byte: u8| if byte.is_ascii_alphanumeric() { byte } else { b'-' };
    name.len() == ours.as_str().len() && name.bytes().map(as_dash).eq(ours.as_str().bytes())
}

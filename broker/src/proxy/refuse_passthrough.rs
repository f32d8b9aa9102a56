//! With `--no-passthrough`, refuses each request that does not surely lead to an A2A route.
//!
//! The cap counts whatever any server could read as A2A. This layer has to be strict the other way:
//! `/admin/x/../../rpc` is a call on one server, and an admin page on another.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service, layer::layer_fn};

use crate::{
    discovery::Discovery,
    net::{Fault, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture},
};

pub(crate) struct RefusePassthrough<S> {
    allows_passthrough: bool,
    discovery: Arc<Discovery>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    allows_passthrough: bool,
    discovery: Arc<Discovery>,
) -> impl Layer<S, Service = RefusePassthrough<S>> {
    layer_fn(move |inner| RefusePassthrough {
        allows_passthrough,
        discovery: discovery.clone(),
        inner,
    })
}

impl<S: HttpService> Service<Request> for RefusePassthrough<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        if self.allows_passthrough || request.info().has_certain_route {
            return self.inner.call(request);
        }
        // Until the agent has served its card, this may be a good call that has come too early.
        let is_too_early = request.info().is_a2a() && self.discovery.view().routes.is_guessing();
        request.refuse(if is_too_early { Fault::AgentUnreachable } else { Fault::NotA2a })
    }
}

//! With `--no-passthrough`, refuses each request that does not surely lead to an A2A route.
//! With private tasks and passthrough, it refuses those that only might.
//!
//! The cap counts whatever any server could read as A2A. This layer has to be strict the other way:
//! `/admin/x/../../rpc` is a call on one server, and an admin page on another.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use kynomesh_a2a::strict::Ambiguity;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    config::Config,
    discovery::Discovery,
    net::{Fault, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture},
};

pub(crate) struct RefusePassthrough<S> {
    config: Arc<Config>,
    discovery: Arc<Discovery>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    config: Arc<Config>,
    discovery: Arc<Discovery>,
) -> impl Layer<S, Service = RefusePassthrough<S>> {
    layer_fn(move |inner| RefusePassthrough {
        config: config.clone(),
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
        let (call, config) = (request.info(), &self.config);
        let may_show_a_task = config.security.isolate_tasks && call.is_a2a();
        if call.has_certain_route || config.passthrough && !may_show_a_task {
            return self.inner.call(request);
        }
        // Until the agent has served its card, this may be a good call that has come too early.
        let fault = if call.is_a2a() && self.discovery.view().routes.is_guessing() {
            Fault::AgentUnreachable
        } else if config.passthrough {
            Fault::Ambiguous(Ambiguity::Target)
        } else {
            Fault::NotA2a
        };
        request.refuse(fault)
    }
}

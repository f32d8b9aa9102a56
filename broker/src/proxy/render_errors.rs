//! Turns each of the broker's own errors into a response, in the caller's binding and version.

use std::task::{Context, Poll};

use kynomesh_a2a::Dialect;
use tower::{Layer, Service, layer::layer_fn};
use tracing::debug;

use crate::net::{
    HttpService, ProxyError, ReplyBody, Request, RequestExt, Response, ResponseFuture,
};

pub(crate) struct RenderErrors<S> {
    inner: S,
}

pub(crate) fn layer<S: HttpService>() -> impl Layer<S, Service = RenderErrors<S>> {
    layer_fn(move |inner| RenderErrors { inner })
}

impl<S: HttpService> Service<Request> for RenderErrors<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let call = request.info().clone();
        let replying = self.inner.call(request);
        Box::pin(async move {
            let ProxyError { fault, cause, unsent_body } = match replying.await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if !cause.is_empty() {
                debug!(cause, "{fault}");
            }
            if let Some(mut body) = unsent_body.filter(|_| call.dialect() == Dialect::JsonRpc) {
                Box::pin(body.skip_to_jsonrpc_id(&call)).await;
            }
            Ok(fault.to_response(&call).map(ReplyBody::whole))
        })
    }
}

//! Turns each of the broker's own errors into a response, in the caller's binding and version,
//! and counts it.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use kynomesh_a2a::ReplyForm;
use tower::{Layer, Service, layer::layer_fn};
use tracing::debug;

use crate::{
    net::{
        Fault, HttpService, ProxyError, ReplyBody, Request, RequestExt, Response, ResponseFuture,
    },
    telemetry::Metrics,
};

pub(crate) struct RenderErrors<S> {
    metrics: Arc<Metrics>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    metrics: Arc<Metrics>,
) -> impl Layer<S, Service = RenderErrors<S>> {
    layer_fn(move |inner| RenderErrors { metrics: metrics.clone(), inner })
}

impl<S: HttpService> Service<Request> for RenderErrors<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let (call, metrics) = (request.info().clone(), self.metrics.clone());
        let replying = self.inner.call(request);
        Box::pin(async move {
            let ProxyError { fault, cause, unsent_body } = match replying.await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            metrics.record_error(fault);
            if !cause.is_empty() {
                debug!(cause, "{fault}");
            }
            // After a drain's deadline, there is no time to wait for the id.
            let wants_id =
                call.reply_form() == ReplyForm::JsonRpc && fault != Fault::DrainDeadlineUnsent;
            if let Some(mut body) = unsent_body.filter(|_| wants_id) {
                Box::pin(body.skip_to_jsonrpc_id(&call)).await;
            }
            Ok(fault.to_response(&call).map(ReplyBody::whole))
        })
    }
}

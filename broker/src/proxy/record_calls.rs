//! Gives each call a span and a line in the access log, if either is turned on.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use tower::{Layer, Service, layer::layer_fn};

use crate::{
    net::{HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture, scan_reply},
    telemetry::{CallRecord, Traces},
};

pub(crate) struct RecordCalls<S> {
    traces: Option<Arc<Traces>>,
    has_access_log: bool,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    traces: Option<Arc<Traces>>,
    has_access_log: bool,
) -> impl Layer<S, Service = RecordCalls<S>> {
    layer_fn(move |inner| RecordCalls { traces: traces.clone(), has_access_log, inner })
}

impl<S: HttpService> Service<Request> for RecordCalls<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        if self.traces.is_none() && !self.has_access_log {
            return self.inner.call(request);
        }
        let mut record =
            CallRecord::begin(&mut request, self.traces.as_deref(), self.has_access_log);
        let call = request.info().clone();
        let replying = self.inner.call(request);
        Box::pin(async move {
            let mut reply = replying.await?;
            record.reply = Some((reply.status(), scan_reply(&mut reply, &call)));
            record.note_fault(reply.extensions().get().copied());
            Ok(reply.map(|body| body.observe(move |fault| record.note_fault(fault))))
        })
    }
}

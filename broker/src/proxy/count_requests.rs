//! Counts and times each admitted request, until the last byte of its reply.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use kynomesh_a2a::headers::is_event_stream;
use tokio::time::Instant;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    net::{
        Fault, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture, SharedScan,
        scan_reply,
    },
    telemetry::{Metrics, TransportMetrics},
};

pub(crate) struct CountRequests<S> {
    metrics: Arc<Metrics>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    metrics: Arc<Metrics>,
) -> impl Layer<S, Service = CountRequests<S>> {
    layer_fn(move |inner| CountRequests { metrics: metrics.clone(), inner })
}

impl<S: HttpService> Service<Request> for CountRequests<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let call = request.info().clone();
        let mut in_flight = InFlight::begin(self.metrics.of(call.endpoint.binding));
        let replying = self.inner.call(request);
        Box::pin(async move {
            let mut reply =
                replying.await.inspect_err(|error| in_flight.update(Some(error.fault)))?;
            let is_stream = if call.is_grpc {
                call.operation().is_streaming()
            } else {
                is_event_stream(reply.headers())
            };
            in_flight.stream = (is_stream && call.is_a2a()).then(|| scan_reply(&mut reply, &call));
            Ok(reply.map(|body| body.observe(move |fault| in_flight.update(fault))))
        })
    }
}

/// A request, which is in flight until this is dropped.
struct InFlight {
    metrics: Arc<TransportMetrics>,
    admitted: Instant,
    /// The scan of the reply, if that is an A2A stream.
    stream: Option<SharedScan>,
    counted_messages: u64,
}

impl InFlight {
    fn begin(metrics: &Arc<TransportMetrics>) -> Self {
        metrics.inflight.inc();
        Self {
            metrics: metrics.clone(),
            admitted: Instant::now(),
            stream: None,
            counted_messages: 0,
        }
    }

    fn update(&mut self, fault: Option<Fault>) {
        if fault.is_some_and(Fault::is_failure) {
            self.metrics.failed.inc();
        }
        if let Some(messages) = self.stream.as_ref().map(|scan| scan.borrow().messages()) {
            self.metrics.stream_messages.inc_by(messages - self.counted_messages);
            self.counted_messages = messages;
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.metrics.requests.inc();
        self.metrics.duration.observe(self.admitted.elapsed().as_secs_f64());
        self.metrics.inflight.dec();
    }
}

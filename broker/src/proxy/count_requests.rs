//! Counts and times each admitted request, until the last byte of its reply.

use std::sync::Arc;

use futures::FutureExt;
use kynomesh_a2a::headers::is_event_stream;
use tokio::time::Instant;
use tower::{Layer, layer::layer_fn, service_fn};

use crate::{
    net::{Fault, ProxyResult, Request, RequestExt, SharedScan, UnboxedService, scan_reply},
    telemetry::{Metrics, TransportMetrics},
};

pub(crate) fn layer<S: UnboxedService>(
    metrics: Arc<Metrics>,
) -> impl Layer<S, Service = impl UnboxedService> {
    layer_fn(move |mut inner: S| {
        let metrics = metrics.clone();
        service_fn(move |request: Request| {
            let call = request.info().clone();
            let mut in_flight = InFlight::begin(metrics.of(call.endpoint.binding));
            inner.call(request).map(move |result| -> ProxyResult {
                let mut reply = result.inspect_err(|error| in_flight.update(Some(error.fault)))?;
                let is_stream = match call.is_grpc {
                    true => call.operation().is_streaming(),
                    false => is_event_stream(reply.headers()),
                };
                in_flight.stream =
                    (is_stream && call.is_a2a()).then(|| scan_reply(&mut reply, &call));
                Ok(reply.map(|body| body.observe_each_frame(move |fault| in_flight.update(fault))))
            })
        })
    })
}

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

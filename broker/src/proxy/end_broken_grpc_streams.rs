//! Makes sure that a gRPC reply ends with a status, even if the agent breaks off.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Body, Frame};
use kynomesh_a2a::headers::is_grpc;

use crate::{
    net::{Fault, FnLayer, PolledFrame, ReplyBody, RequestExt, from_fn},
    telemetry::Metrics,
};

pub(crate) fn layer(metrics: Arc<Metrics>) -> FnLayer {
    from_fn(move |request, inner| {
        if !request.info().is_grpc {
            return inner.call(request);
        }
        let (replying, metrics) = (inner.call(request), metrics.clone());
        Box::pin(async move {
            let reply = replying.await?;
            // A reply with no body has its status in its head.
            if reply.status() != StatusCode::OK
                || reply.body().is_end_stream()
                || !is_grpc(reply.headers())
            {
                return Ok(reply);
            }
            Ok(reply.map(|body| body.wrap(|body| GrpcStream { body: Some(body), metrics })))
        })
    })
}

struct GrpcStream {
    /// Absent once the status has been sent.
    body: Option<ReplyBody>,
    metrics: Arc<Metrics>,
}

impl Body for GrpcStream {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(body.poll_next(cx)).unwrap_or(Err(Fault::AgentFailed));
        let frame = frame.unwrap_or_else(|fault| {
            self.metrics.record_error(fault);
            Frame::trailers(fault.to_grpc_trailers())
        });
        if frame.is_trailers() {
            self.body = None;
        }
        Poll::Ready(Some(Ok(frame)))
    }
}

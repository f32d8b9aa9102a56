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
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    net::{
        Fault, HttpService, PolledFrame, ProxyError, ReplyBody, Request, RequestExt, Response,
        ResponseFuture,
    },
    telemetry::Metrics,
};

pub(crate) struct EndBrokenGrpcStreams<S> {
    metrics: Arc<Metrics>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    metrics: Arc<Metrics>,
) -> impl Layer<S, Service = EndBrokenGrpcStreams<S>> {
    layer_fn(move |inner| EndBrokenGrpcStreams { metrics: metrics.clone(), inner })
}

impl<S: HttpService> Service<Request> for EndBrokenGrpcStreams<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        if !request.info().is_grpc {
            return self.inner.call(request);
        }
        let (replying, metrics) = (self.inner.call(request), self.metrics.clone());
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
    }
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

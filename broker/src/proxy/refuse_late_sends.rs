//! Refuses sends in the second half of a drain.
//!
//! A replica in a set stays open while it has work, since that work's caller may come through any
//! sibling. Callers who kept talking would keep it open until the deadline, which would cut them.

use std::task::{Context, Poll};

use tokio_util::sync::CancellationToken;
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{Fault, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture};

pub(crate) struct RefuseLateSends<S> {
    refusing: Option<CancellationToken>,
    inner: S,
}

/// A broker that runs alone has no `refusing`, because it has closed its connections by then.
pub(crate) fn layer<S: HttpService>(
    refusing: Option<CancellationToken>,
) -> impl Layer<S, Service = RefuseLateSends<S>> {
    layer_fn(move |inner| RefuseLateSends { refusing: refusing.clone(), inner })
}

impl<S: HttpService> Service<Request> for RefuseLateSends<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        if self.refusing.as_ref().is_some_and(|it| it.is_cancelled()) && request.info().is_send() {
            return request.refuse(Fault::DrainDeadlineUnsent);
        }
        self.inner.call(request)
    }
}

//! Declines a call that a sibling offers, unless this replica is clearly less busy than that one.
//!
//! The receiver decides, because only it knows its load.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures::future;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    discovery::Discovery,
    net::{
        Fault, HttpService, ProxyError, ReplyBody, Request, RequestExt, Response, ResponseFuture,
    },
    replicas::{Question, Replica, is_clearly_less},
};

pub(crate) struct DeclineSiblingOffers<S> {
    replica: Arc<Replica>,
    discovery: Arc<Discovery>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    replica: Arc<Replica>,
    discovery: Arc<Discovery>,
) -> impl Layer<S, Service = DeclineSiblingOffers<S>> {
    layer_fn(move |inner| DeclineSiblingOffers {
        replica: replica.clone(),
        discovery: discovery.clone(),
        inner,
    })
}

impl<S: HttpService> Service<Request> for DeclineSiblingOffers<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        match request.extensions().get() {
            Some(&Question::Offer(load)) if !self.accepts(load) => Box::pin(future::ok(
                Fault::Overloaded.to_response(request.info()).map(ReplyBody::whole),
            )),
            _ => self.inner.call(request),
        }
    }
}

impl<S> DeclineSiblingOffers<S> {
    /// Before this broker has joined, an offer is meant for one that had its address earlier.
    fn accepts(&self, senders_load: u32) -> bool {
        self.replica.joined.is_cancelled()
            && self.discovery.takes_new_work()
            && is_clearly_less(self.replica.meter.load(), senders_load)
    }
}

//! Declines a call that a sibling offers, unless this replica is clearly less busy than that one.
//!
//! The receiver decides, because only it knows its load, and only it can take a context for itself.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use kynomesh_load::balance::is_clearly_less;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    discovery::Discovery,
    net::{
        Fault, HttpService, ProxyError, ReplyBody, Request, RequestExt, Response, ResponseFuture,
        SharedService,
    },
    replicas::{IfUnknown, OwnerFinder, Placement, Question, Replica},
};

pub(crate) struct Handles {
    pub(crate) replica: Arc<Replica>,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) owners: Rc<OwnerFinder>,
}

pub(crate) struct DeclineSiblingOffers {
    handles: Rc<Handles>,
    inner: SharedService,
}

pub(crate) fn layer<S: HttpService>(
    handles: Handles,
) -> impl Layer<S, Service = DeclineSiblingOffers> {
    let handles = Rc::new(handles);
    layer_fn(move |inner| DeclineSiblingOffers {
        handles: handles.clone(),
        inner: SharedService::new(inner),
    })
}

impl Service<Request> for DeclineSiblingOffers {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let Some(&Question::Offer(senders_load)) = request.extensions().get() else {
            return self.inner.call(request);
        };
        let (handles, inner) = (self.handles.clone(), self.inner.clone());
        Box::pin(async move {
            if handles.has_room(senders_load) && Box::pin(handles.takes_context(&request)).await {
                return inner.call(request).await;
            }
            Ok(Fault::Overloaded.to_response(request.info()).map(ReplyBody::whole))
        })
    }
}

impl Handles {
    /// Before this broker has joined, an offer is meant for one that had its address earlier.
    fn has_room(&self, senders_load: u32) -> bool {
        self.replica.joined.is_cancelled()
            && self.discovery.takes_new_work()
            && is_clearly_less(self.replica.advertised_load(), senders_load)
    }

    /// Whether the context that the call names, if any, is now this replica's.
    async fn takes_context(&self, request: &Request) -> bool {
        let Some(context) = self.replica.hash_context(&request.info().ids.context) else {
            return true;
        };
        matches!(
            self.owners.find(context, IfUnknown::Take, request).await,
            Ok(Placement::ThisReplica)
        )
    }
}

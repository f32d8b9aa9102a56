//! Declines a call that a sibling offers, unless this replica is clearly less busy than that one.
//!
//! The receiver decides, because only it knows its load, and only it can take a context for itself.

use std::{rc::Rc, sync::Arc};

use kynomesh_load::balance::is_clearly_less;

use crate::{
    discovery::Discovery,
    net::{Fault, FnLayer, ReplyBody, Request, RequestExt, from_fn},
    owners::{IfUnknown, OwnerFinder, Placement},
    siblings::{Member, Question},
    slots::AdvertisedLoad,
    tasks::ReplicaTasks,
};

pub(crate) struct Handles {
    pub(crate) member: Arc<Member>,
    pub(crate) tasks: Arc<ReplicaTasks>,
    pub(crate) load: AdvertisedLoad,
    pub(crate) discovery: Arc<Discovery>,
    pub(crate) owners: Rc<OwnerFinder>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| {
        let Some(&Question::Offer(senders_load)) = request.extensions().get() else {
            return inner.call(request);
        };
        let (handles, inner) = (handles.clone(), inner.clone());
        Box::pin(async move {
            if handles.has_room(senders_load)
                && handles.passes_brake(&request)
                && Box::pin(handles.takes_context(&request)).await
            {
                return inner.call(request).await;
            }
            Ok(Fault::Overloaded.to_response(request.info()).map(ReplyBody::whole))
        })
    })
}

impl Handles {
    /// Before this broker has joined, an offer is meant for one that had its address earlier.
    fn has_room(&self, senders_load: u32) -> bool {
        self.member.joined.is_cancelled()
            && self.discovery.takes_new_work()
            && (is_clearly_less(self.load.get(), senders_load) || self.is_drawn(senders_load))
    }

    /// A call that was drawn for this version is taken even in a backoff. It would otherwise stay
    /// where its caller is connected, and one caller's bad calls would all count against one version.
    fn is_drawn(&self, senders_load: u32) -> bool {
        self.tasks.trial.is_on() && senders_load == u32::MAX && !self.load.is_closed()
    }

    /// A call that refers to a task is offered here because this replica has that task.
    fn passes_brake(&self, request: &Request) -> bool {
        !request.info().referenced_task.is_empty() || self.tasks.trial.try_take(request.headers())
    }

    /// Whether the context that the call names, if any, is now this replica's.
    async fn takes_context(&self, request: &Request) -> bool {
        let Some(context) = self.tasks.hash_context(&request.info().ids.context) else {
            return true;
        };
        matches!(
            self.owners.find(context, IfUnknown::Take, request).await,
            Ok(Placement::ThisReplica)
        )
    }
}

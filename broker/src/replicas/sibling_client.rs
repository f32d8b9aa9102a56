//! One worker's connections to the siblings.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{
    owners::IdHash,
    protocol::{LOAD, Question, UNSENT},
    replica::Replica,
    siblings::Sibling,
};
use crate::{
    config::limits::LOOKUP_TIME,
    net::{Fault, ProxyResult, Request, RequestExt, Response},
    upstream::Http2Client,
};

/// An extension of a reply that comes from a sibling, which has counted it already.
#[derive(Clone, Copy)]
pub(crate) struct FromSibling;

pub(crate) struct SiblingClient {
    pub(super) replica: Arc<Replica>,
    drain_deadline: CancellationToken,
    by_id: RefCell<HashMap<u64, Rc<Http2Client>>>,
}

impl SiblingClient {
    pub(crate) fn new(replica: Arc<Replica>, drain_deadline: CancellationToken) -> Self {
        Self { replica, drain_deadline, by_id: RefCell::default() }
    }

    /// The sibling that owns a task or a context. If that is not known, all are asked at once.
    pub(crate) async fn find_owner(&self, id: IdHash) -> Option<Arc<Sibling>> {
        let (owners, all) = (&self.replica.owners, self.replica.siblings.all());
        let known = owners.remote.lock().get(id);
        if let Some(sibling) = all.iter().find(|sibling| Some(sibling.id) == known) {
            return Some(sibling.clone());
        }
        let ask_all = async {
            let _turn = owners.searches.acquire().await;
            let ask = async |sibling: &Arc<Sibling>| {
                self.ask(sibling, Question::Owns(id)).await.map(|_| sibling.clone())
            };
            let mut answers: FuturesUnordered<_> =
                all.iter().filter(|it| !it.is_in_backoff()).map(ask).collect();
            loop {
                if let Some(owner) = answers.next().await? {
                    return Some(owner);
                }
            }
        };
        let owner = timeout(LOOKUP_TIME, ask_all).await.ok()??;
        owners.remote.lock().insert(id, owner.id);
        Some(owner)
    }

    /// The reply, if it is a yes.
    pub(super) async fn ask(&self, sibling: &Sibling, question: Question) -> Option<Response> {
        let reply = self.send(sibling, question, Request::default()).await?;
        reply.ok().filter(|reply| reply.status().is_success())
    }

    /// Sends a copy of a request whose body is whole. Returns nothing if the call has not run and
    /// may go elsewhere: the sibling cannot be reached, or has declined an offer.
    pub(crate) async fn forward(
        &self,
        sibling: &Arc<Sibling>,
        question: Question,
        request: &Request,
    ) -> Option<ProxyResult> {
        let (copy, pending) =
            (request.copy_with(request.body().buffered().clone()), PendingCall::at(sibling));
        let mut reply = match self.send(sibling, question, copy).await? {
            Ok(reply) => reply,
            failed => return Some(failed),
        };
        let is_unsent = reply.headers_mut().remove(UNSENT).is_some();
        if let Some(load) =
            reply.headers_mut().remove(LOAD).and_then(|it| it.to_str().ok()?.parse::<u32>().ok())
        {
            // A call that it did not take is not in its load, but `pending` will subtract one.
            let mut state = sibling.state();
            (state.load, state.load_reported_at) =
                (load.saturating_add(is_unsent.into()), Some(Instant::now()));
        }
        // The owner's refusal stands, because no other replica has the task.
        if is_unsent && question != Question::Serve {
            return None;
        }
        *reply.version_mut() = http::Version::HTTP_11;
        reply.extensions_mut().insert(FromSibling);
        Some(Ok(reply.map(|body| body.hold(pending))))
    }

    /// Returns nothing if the sibling cannot be reached.
    pub(super) async fn send(
        &self,
        sibling: &Sibling,
        question: Question,
        mut request: Request,
    ) -> Option<ProxyResult> {
        question.write_to(request.headers_mut());
        match self.client_for(sibling).send(&sibling.address, request).await {
            Err(error) if matches!(error.fault, Fault::AgentUnreachable | Fault::GrpcNotServed) => {
                debug!(sibling = %sibling.address, cause = error.cause, "cannot reach a sibling");
                sibling.state().unreachable_at = Some(Instant::now());
                None
            }
            result => Some(result),
        }
    }

    fn client_for(&self, sibling: &Sibling) -> Rc<Http2Client> {
        let mut by_id = self.by_id.borrow_mut();
        if !by_id.contains_key(&sibling.id) {
            let all = self.replica.siblings.all();
            by_id.retain(|id, _| all.iter().any(|sibling| sibling.id == *id));
        }
        let new = || {
            Http2Client::for_sibling(self.replica.membership.clone(), self.drain_deadline.clone())
                .into()
        };
        by_id.entry(sibling.id).or_insert_with(new).clone()
    }
}

/// A call that counts toward a sibling's load, until this is dropped.
struct PendingCall(Arc<Sibling>);

impl PendingCall {
    fn at(sibling: &Arc<Sibling>) -> Self {
        let mut state = sibling.state();
        state.load = state.load.saturating_add(1);
        Self(sibling.clone())
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.load = state.load.saturating_sub(1);
    }
}

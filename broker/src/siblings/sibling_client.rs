//! One worker's connections to the siblings.

use std::{cell::RefCell, collections::HashMap, rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::{
    task,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{
    member::Member,
    protocol::{LOAD, Question, UNSENT, write_trust},
    sibling_list::{Contact, Sibling},
};
use crate::{
    config::{Membership, limits},
    net::{Fault, ProxyResult, Request, RequestExt, Response},
    upstream::Http2Client,
};

/// A call that has been written to a frozen broker cannot be taken back. So a sibling is pinged
/// before each offer, and before a call that only it can serve unless it has replied within this time.
const RECENT_FOR_AN_OWNER: Duration = Duration::from_secs(1);
/// Between pings that fail.
const PING_PAUSE: Duration = Duration::from_millis(200);

/// An extension of a reply that comes from a sibling, which has counted it already.
#[derive(Clone, Copy)]
pub(crate) struct FromSibling;

pub(crate) struct SiblingClient {
    pub(crate) member: Arc<Member>,
    drain_deadline: CancellationToken,
    by_id: RefCell<HashMap<u64, Rc<Http2Client>>>,
}

impl SiblingClient {
    pub(crate) fn new(member: Arc<Member>, drain_deadline: CancellationToken) -> Self {
        Self { member, drain_deadline, by_id: RefCell::default() }
    }

    /// The reply, if it is a yes.
    pub(crate) async fn ask(
        self: &Rc<Self>,
        sibling: &Arc<Sibling>,
        question: Question,
    ) -> Option<Response> {
        let reply = self.send(sibling, question, Request::default()).await?;
        reply.ok().filter(|reply| reply.status().is_success())
    }

    /// Sends a copy of a request. Returns nothing if the call has not run and
    /// may go elsewhere: the sibling cannot be reached, or has declined an offer.
    pub(crate) async fn forward(
        self: &Rc<Self>,
        sibling: &Arc<Sibling>,
        question: Question,
        request: &mut Request,
    ) -> Option<ProxyResult> {
        let result = self.try_forward(sibling, question, request).await;
        result.or_else(|| Some(Err(request.body().fault()?.into())))
    }

    async fn try_forward(
        self: &Rc<Self>,
        sibling: &Arc<Sibling>,
        question: Question,
        request: &mut Request,
    ) -> Option<ProxyResult> {
        let (recent, patience) = match question {
            Question::Serve => (RECENT_FOR_AN_OWNER, self.patience_with_owners()),
            _ => (Duration::ZERO, limits::OFFER_PING_TIME),
        };
        let pending = PendingCall::at(sibling);
        if sibling.state().last_reply_at.is_none_or(|at| at.elapsed() >= recent) {
            self.start_pinging(sibling, Contact::Pinging(Instant::now()));
        }
        if !answers_within(sibling, patience).await {
            return None;
        }
        let head = request.copy_with(Bytes::new());
        let send = async |body| self.send(sibling, question, head.map(|_| body)).await;
        let mut reply = match request.body_mut().send_on(send).await? {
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
    pub(crate) async fn send(
        self: &Rc<Self>,
        sibling: &Arc<Sibling>,
        question: Question,
        mut request: Request,
    ) -> Option<ProxyResult> {
        question.write_to(request.headers_mut());
        write_trust(&mut request);
        match self.client_for(sibling).send(&sibling.address, request).await {
            Err(error) if matches!(error.fault, Fault::AgentUnreachable | Fault::GrpcNotServed) => {
                debug!(sibling = %sibling.address, cause = error.cause, "cannot reach a sibling");
                self.start_pinging(sibling, Contact::Failing(Instant::now()));
                None
            }
            result => {
                Some(result.inspect(|_| sibling.state().last_reply_at = Some(Instant::now())))
            }
        }
    }

    /// How long a call waits for a silent sibling that owns, or may own, what the call names. With a
    /// shared store, any replica can serve it instead.
    pub(crate) fn patience_with_owners(&self) -> Duration {
        if self.member.has_own_store() { limits::LOOKUP_TIME } else { limits::OFFER_PING_TIME }
    }

    /// Has the sibling pinged until it answers, unless that is under way.
    pub(crate) fn start_pinging(self: &Rc<Self>, sibling: &Arc<Sibling>, new: Contact) {
        let begins = sibling.contact.send_if_modified(|contact| {
            let begins = *contact == Contact::Answering;
            *contact = if begins { new } else { *contact };
            begins
        });
        if let Some(since) = new.silent_since().filter(|_| begins) {
            task::spawn_local(self.clone().ping_until_answered(sibling.clone(), since));
        }
    }

    async fn ping_until_answered(self: Rc<Self>, sibling: Arc<Sibling>, since: Instant) {
        while self.member.siblings.get(sibling.id).is_some() {
            let mut ping = Request::default();
            Question::Ping.write_to(ping.headers_mut());
            if self.client_for(&sibling).send(&sibling.address, ping).await.is_ok() {
                sibling.state().last_reply_at = Some(Instant::now());
                sibling.contact.send_replace(Contact::Answering);
                return;
            }
            sibling.contact.send_replace(Contact::Failing(since));
            sleep(PING_PAUSE).await;
        }
        sibling.contact.send_replace(Contact::Failing(since));
    }

    fn client_for(&self, sibling: &Sibling) -> Rc<Http2Client> {
        let mut by_id = self.by_id.borrow_mut();
        if !by_id.contains_key(&sibling.id) {
            let all = self.member.siblings.all();
            by_id.retain(|id, _| all.iter().any(|sibling| sibling.id == *id));
        }
        let new = || {
            let Membership { agent, identity, .. } = &self.member.membership;
            Http2Client::for_broker_of(
                agent,
                identity.clone(),
                limits::SIBLING_CONNECT_TIME,
                self.drain_deadline.clone(),
            )
            .into()
        };
        by_id.entry(sibling.id).or_insert_with(new).clone()
    }
}

/// Waits for a ping that is under way, until the sibling has been silent for `patience`.
pub(crate) async fn answers_within(sibling: &Sibling, patience: Duration) -> bool {
    let Some(since) = sibling.contact.borrow().silent_since() else { return true };
    let mut contact = sibling.contact.subscribe();
    let settled = contact.wait_for(|it| !matches!(it, Contact::Pinging(_)));
    matches!(timeout_at(since + patience, settled).await, Ok(Ok(it)) if *it == Contact::Answering)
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

//! What one broker asks of another, over HTTP/2 with mutual TLS.
//!
//! A header says which question it is. Only the sibling port reads it, and the asker always sets it.

use std::{cell::RefCell, collections::HashMap, fmt, rc::Rc, sync::Arc};

use http::{HeaderName, HeaderValue, Request, Uri, Version, uri::Authority};
use http_body_util::BodyExt;
use tokio::time::Instant;
use tracing::debug;

use super::{Key, Set, siblings::Sibling};
use crate::{
    agent::{Agent, forward_headers},
    call::{Body, Call, Reply},
    fault::Fault,
    request_body::RequestBody,
    server::Shared,
};

pub(super) const QUESTION: HeaderName = HeaderName::from_static("kynomesh-sibling");
/// On a reply: the load of the broker that sends it.
pub(super) const LOAD: HeaderName = HeaderName::from_static("kynomesh-sibling-load");
/// On a reply: the call has not reached the agent, and may go to another.
pub(super) const UNSENT: HeaderName = HeaderName::from_static("kynomesh-sibling-unsent");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Question {
    /// Do you own this? 200 says yes.
    Owns(Key),
    /// Lend me a slot, for as long as your reply lasts.
    Lend,
    /// Serve this call.
    Serve,
    /// Serve this call, if you are clearly less busy than this.
    Offer(u32),
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owns(key) => write!(f, "owns {key}"),
            Self::Lend => write!(f, "lend"),
            Self::Serve => write!(f, "serve"),
            Self::Offer(load) => write!(f, "offer {load}"),
        }
    }
}

impl Question {
    pub(super) fn parse(header: &HeaderValue) -> Option<Self> {
        let text = header.to_str().ok()?;
        match text.split_once(' ').unwrap_or((text, "")) {
            ("owns", key) => key.parse().ok().map(Self::Owns),
            ("lend", _) => Some(Self::Lend),
            ("serve", _) => Some(Self::Serve),
            ("offer", load) => load.parse().ok().map(Self::Offer),
            _ => None,
        }
    }
}

/// Marks a reply that a sibling has counted already.
#[derive(Clone, Copy)]
pub(crate) struct Forwarded;

/// One worker's connections to the siblings.
#[derive(Clone)]
pub(crate) struct Links {
    pub(super) shared: Arc<Shared>,
    pub(super) set: Arc<Set>,
    by_id: Rc<RefCell<HashMap<u64, Agent>>>,
}

impl Links {
    pub(crate) fn new(shared: &Arc<Shared>) -> Option<Self> {
        Some(Self { shared: shared.clone(), set: shared.set.clone()?, by_id: Rc::default() })
    }

    /// The reply, if it is a yes.
    pub(super) async fn ask(&self, sibling: &Sibling, question: Question) -> Option<Reply> {
        let reply = self.send(sibling, question, Request::new(RequestBody::default())).await;
        reply.ok()?.filter(|reply| reply.status().is_success())
    }

    /// Sends a copy of a call whose body has been read. There is no reply if the sibling cannot be
    /// reached, or is known not to have run the call.
    pub(super) async fn forward(
        &self,
        sibling: &Arc<Sibling>,
        question: Question,
        call: &Call,
    ) -> Option<Reply> {
        let mut copy = call.with_body(call.body.held().clone());
        forward_headers(&mut copy, self.shared.config.public_base_url.as_ref());
        let authority = copy.host().and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let mut uri = copy.head.uri.into_parts();
        (uri.scheme, uri.authority) =
            (authority.as_ref().map(|_| http::uri::Scheme::HTTP), authority);
        copy.head.uri = Uri::from_parts(uri).ok()?;

        let pending = Pending::at(sibling);
        let mut reply =
            match self.send(sibling, question, Request::from_parts(copy.head, copy.body)).await {
                Ok(reply) => reply?,
                Err(fault) => fault.reply(&call.dialect()),
            };
        let is_unsent = reply.headers_mut().remove(UNSENT).is_some();
        if let Some(load) =
            reply.headers_mut().remove(LOAD).and_then(|it| it.to_str().ok()?.parse::<u32>().ok())
        {
            let mut state = sibling.state();
            (state.load, state.heard) =
                (load.saturating_add(is_unsent.into()), Some(Instant::now()));
        }
        // The owner's refusal stands: no other replica has the task.
        if is_unsent && question != Question::Serve {
            return None;
        }
        *reply.version_mut() = Version::HTTP_11;
        reply.extensions_mut().insert(Forwarded);
        Some(reply.map(|body| Box::pin(body.map_err(move |fault| pending.pass(fault))) as Body))
    }

    async fn send(
        &self,
        sibling: &Sibling,
        question: Question,
        mut request: Request<RequestBody>,
    ) -> Result<Option<Reply>, Fault> {
        request
            .headers_mut()
            .insert(QUESTION, question.to_string().try_into().map_err(|_| Fault::BadRequest)?);
        match self.link(sibling).grpc(&sibling.address, request).await {
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error.fault == Fault::AgentUnreachable => {
                debug!(sibling = %sibling.address, cause = error.cause, "cannot reach a sibling");
                sibling.state().unreachable = Some(Instant::now());
                Ok(None)
            }
            Err(error) => Err(error.fault),
        }
    }

    fn link(&self, sibling: &Sibling) -> Agent {
        let mut by_id = self.by_id.borrow_mut();
        if !by_id.contains_key(&sibling.id) {
            let all = self.set.siblings.all();
            by_id.retain(|id, _| all.iter().any(|sibling| sibling.id == *id));
        }
        by_id.entry(sibling.id).or_insert_with(|| Agent::sibling(self.shared.clone())).clone()
    }
}

/// A call that counts toward a sibling's load, until this is dropped.
struct Pending(Arc<Sibling>);

impl Pending {
    fn at(sibling: &Arc<Sibling>) -> Self {
        let mut state = sibling.state();
        state.load = state.load.saturating_add(1);
        Self(sibling.clone())
    }

    /// Lets a body's closure own it.
    fn pass(&self, fault: Fault) -> Fault {
        fault
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.load = state.load.saturating_sub(1);
    }
}

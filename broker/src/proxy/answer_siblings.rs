//! Answers a sibling's questions, and tells it how each call that it has sent here stands.

use std::{rc::Rc, sync::Arc, time::Duration};

use futures::future;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Limited};
use kynomesh_a2a::limits::CARD_BYTES;
use tokio_util::sync::CancellationToken;

use crate::{
    admission::{Applicant, CallerKey},
    config::limits::LEARNED_INTERFACES,
    discovery::Discovery,
    net::{
        Fault, FnLayer, ReplyBody, Request, RequestExt, Response, ResponseFuture, SharedService,
        from_fn,
    },
    owners::SearchState,
    siblings::{Borrower, Counted, LOAD, MAX_IDS, Member, Question, UNSENT, Waited, take_trust},
    slots::{AdvertisedLoad, Leases, RateLimiter, lend_slot, lend_slot_in_turn, renew_lease},
    telemetry::UnservedCounts,
};

pub(crate) struct Handles {
    pub(crate) member: Arc<Member>,
    pub(crate) search: Arc<SearchState>,
    pub(crate) unserved: Arc<UnservedCounts>,
    pub(crate) load: AdvertisedLoad,
    pub(crate) leases: Arc<Leases>,
    pub(crate) rate_limiter: RateLimiter,
    pub(crate) discovery: Arc<Discovery>,
    /// Cancelled when a drain closes the siblings' connections.
    pub(crate) closing: CancellationToken,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| handles.answer(request, inner))
}

impl Handles {
    fn answer(self: &Rc<Self>, mut request: Request, inner: &SharedService) -> ResponseFuture {
        let yes = match Question::take_from(request.headers_mut()) {
            Some(question @ (Question::Serve | Question::Offer(_) | Question::Route)) => {
                return self.clone().serve(question, request, inner);
            }
            Some(Question::Renew(asker)) => {
                return Box::pin(future::ok(renew_lease(&self.leases, asker)));
            }
            Some(Question::Count(caller)) => {
                return Box::pin(future::ok(self.rate_limiter.answer(caller)));
            }
            _ if request.client().refusal.is_some() => {
                return Box::pin(future::ok(
                    Fault::TooManyConnections.to_response(request.info()).map(ReplyBody::whole),
                ));
            }
            Some(Question::Queue(caller, millis)) => return self.queue(caller, millis, request),
            Some(Question::Learn) => return self.learn(request),
            Some(Question::Find(asker)) => return self.answer_search(asker, request),
            Some(Question::Ping) => self.discovery.takes_new_work().then(ReplyBody::default),
            Some(Question::Left(id)) => {
                self.member.siblings.note_drained(id);
                Some(ReplyBody::default())
            }
            Some(Question::Lend) => lend_slot(&self.leases, &request, self.closing.clone()),
            None => None,
        };
        let status = if yes.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
        let mut reply = Response::new(yes.unwrap_or_default());
        *reply.status_mut() = status;
        Box::pin(future::ok(reply))
    }

    fn answer_search(&self, asker: u64, request: Request) -> ResponseFuture {
        let search = self.search.clone();
        Box::pin(async move {
            let ids = Limited::new(request.into_body(), MAX_IDS * size_of::<u64>()).collect().await;
            let answers = ids.ok().and_then(|ids| search.answer(asker, &ids.to_bytes()));
            let status =
                if answers.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
            let mut reply = Response::new(ReplyBody::whole(answers.unwrap_or_default()));
            *reply.status_mut() = status;
            Ok(reply)
        })
    }

    fn queue(&self, caller: CallerKey, millis: u32, mut request: Request) -> ResponseFuture {
        let Waited(waited) = Waited::take_from(request.headers_mut()).unwrap_or_default();
        let max_wait = waited.saturating_add(Duration::from_millis(millis.into()));
        let applicant = Applicant::new(caller, waited, max_wait, None);
        let (leases, closing) = (self.leases.clone(), self.closing.clone());
        let borrower = Borrower::id_in(request.headers());
        Box::pin(async move { Ok(lend_slot_in_turn(&leases, borrower, &applicant, closing).await) })
    }

    fn learn(&self, request: Request) -> ResponseFuture {
        let discovery = self.discovery.clone();
        Box::pin(async move {
            let body = Limited::new(request.into_body(), CARD_BYTES).collect().await.ok();
            let interfaces = body.and_then(|it| serde_json::from_slice(&it.to_bytes()).ok());
            // When the list is full, ignore new interfaces. If they replaced old ones, two brokers
            // would resend them to each other without end.
            if discovery.view().seen.len() < LEARNED_INTERFACES {
                discovery.learn(interfaces.unwrap_or_default());
            }
            Ok(Response::default())
        })
    }

    fn serve(
        self: Rc<Self>,
        question: Question,
        mut request: Request,
        inner: &SharedService,
    ) -> ResponseFuture {
        request.extensions_mut().insert(question);
        take_trust(&mut request);
        if let Some(counted) = Counted::take_from(request.headers_mut()) {
            request.extensions_mut().insert(counted);
        }
        if matches!(question, Question::Offer(_))
            && let Some(waited) = Waited::take_from(request.headers_mut())
        {
            request.extensions_mut().insert(waited);
        }
        let replying = inner.call(request);
        Box::pin(async move {
            // The activator calls as soon as the agent is up, which may be before the first plan.
            if question == Question::Route {
                Box::pin(self.member.wait_for_daemon()).await;
            }
            let mut reply = replying.await?;
            reply.headers_mut().insert(LOAD, self.load.get().into());
            reply.headers_mut().remove(UNSENT);
            match reply.extensions().get().copied() {
                Some(fault) if may_go_elsewhere(question, fault) => {
                    reply.headers_mut().insert(UNSENT, HeaderValue::from_static("true"));
                }
                Some(fault) => self.unserved.count(fault.reason()),
                None => {}
            }
            Ok(reply)
        })
    }
}

/// The activator would hold a call that comes back, so a refusal for load has to stand.
fn may_go_elsewhere(question: Question, fault: Fault) -> bool {
    match question {
        Question::Route => matches!(fault, Fault::AgentUnreachable | Fault::DrainDeadlineUnsent),
        _ => fault.is_retryable(),
    }
}

//! Asks siblings for slots and renews the leases, so that all of a shared cap can be used at any one broker.

use std::{rc::Rc, sync::Arc, time::Duration};

use http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::{
    leases::Leases,
    renewals::{Renewal, Renewer},
};
use crate::{
    admission::{Applicant, CallerKey, Lender, Permit, Refusal},
    config::limits::BORROW_TIME,
    net::Request,
    siblings::{
        Borrower, Contact, Question, Sibling, SiblingClient, Waited, from_random_start,
        read_refusal, read_standing,
    },
};

/// How long a sibling that had no slot is not asked again. It bounds the work that refusals cause.
const BACKOFF_WHEN_FULL: Duration = Duration::from_millis(5);
/// The same for one that did not answer in time, and would use up the time of every search.
const BACKOFF_WHEN_SLOW: Duration = Duration::from_millis(250);

pub(crate) struct SlotBorrower {
    pub(crate) siblings: Rc<SiblingClient>,
    pub(crate) leases: Arc<Leases>,
}

impl Lender for SlotBorrower {
    /// Asks the siblings in turn.
    async fn borrow(&self) -> Option<Permit> {
        let (all, deadline) = (self.siblings.member.siblings.all(), Instant::now() + BORROW_TIME);
        let lenders = from_random_start(&all).filter(|sibling| {
            !sibling.is_in_backoff()
                && sibling.state().lends_from.is_none_or(|from| from <= Instant::now())
        });
        for sibling in lenders {
            let asking = self.ask(sibling, Question::Lend, Request::default(), CallerKey::NOBODY);
            match timeout_at(deadline, asking).await {
                Ok(Some(Ok(permit))) => return Some(permit),
                Ok(_) => sibling.state().lends_from = Some(Instant::now() + BACKOFF_WHEN_FULL),
                Err(_) => {
                    sibling.state().lends_from = Some(Instant::now() + BACKOFF_WHEN_SLOW);
                    // If it is frozen, it then stays in backoff until it answers.
                    self.siblings.start_pinging(sibling, Contact::Pinging(Instant::now()));
                    break;
                }
            }
        }
        None
    }

    async fn ask_leader(&self, id: u64, applicant: &Applicant) -> Option<Result<Permit, Refusal>> {
        let leader = self.siblings.member.siblings.get(id).filter(|it| !it.is_in_backoff())?;
        let (mut request, left) = (Request::default(), applicant.until - Instant::now());
        Waited(applicant.since.elapsed()).write_to(request.headers_mut());
        let question = Question::Queue(applicant.caller, left.as_millis() as u32);
        self.ask(&leader, question, request, applicant.caller).await
    }
}

impl SlotBorrower {
    /// The slot is ours for as long as the body of the reply stays open.
    async fn ask(
        &self,
        lender: &Arc<Sibling>,
        question: Question,
        mut request: Request,
        caller: CallerKey,
    ) -> Option<Result<Permit, Refusal>> {
        Borrower(self.leases.id).write_to(request.headers_mut());
        let watch = self.leases.loans.watch_lender(lender.id);
        let reply = self.siblings.send(lender, question, request).await?.ok()?;
        if !reply.status().is_success() {
            return read_refusal(reply.headers()).map(Err);
        }
        let mut body = reply.into_body();
        Some(Ok(self.leases.loans.hold(watch, async move { body.frame().await }, caller)))
    }
}

impl Renewer for SlotBorrower {
    fn sibling_ids(&self) -> Vec<u64> {
        self.siblings.member.siblings.all().iter().map(|it| it.id).collect()
    }

    async fn renew(&self, id: u64) -> Option<Renewal> {
        let (sibling, question) =
            (self.siblings.member.siblings.get(id)?, Question::Renew(self.leases.id));
        let reply = self.siblings.send(&sibling, question, Request::default()).await?.ok()?;
        match read_standing(reply.headers()) {
            Some((id, standing)) => Some(Renewal::From(id, standing)),
            None => (reply.status() == StatusCode::NOT_FOUND).then_some(Renewal::NotUnderstood),
        }
    }
}

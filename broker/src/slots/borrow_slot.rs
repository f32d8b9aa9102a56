//! Borrows and lends slots among siblings, so that all of a shared cap can be used at any one broker.

use std::{mem, rc::Rc, sync::Arc, time::Duration};

use futures::stream;
use http::StatusCode;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::{
    sync::oneshot,
    task,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::{Applicant, CallerKey, Cap, Leader, Lender, Permit, Refusal},
    config::limits::BORROW_TIME,
    net::{ReplyBody, Request, Response},
    siblings::{Question, SiblingClient, Waited, from_random_start, read_refusal, write_refusal},
};

/// How long a sibling that had no slot is not asked again. It bounds the work that refusals cause.
const BACKOFF_WHEN_FULL: Duration = Duration::from_millis(5);
/// The same for one that did not answer in time, and would use up the time of every search.
const BACKOFF_WHEN_SLOW: Duration = Duration::from_millis(250);

pub(crate) struct SlotBorrower {
    pub(crate) siblings: Rc<SiblingClient>,
    pub(crate) cap: Arc<Cap>,
}

impl Lender for SlotBorrower {
    async fn borrow(&self) -> Option<Permit> {
        Some(hold_loan(self.find_loan().await?, self.cap.clone(), CallerKey::NOBODY))
    }

    async fn ask_leader(&self, id: u64, applicant: &Applicant) -> Option<Result<Permit, Refusal>> {
        let leader = self.siblings.member.siblings.get(id).filter(|it| !it.is_in_backoff())?;
        let (mut request, left) = (Request::default(), applicant.until - Instant::now());
        Waited(applicant.since.elapsed()).write_to(request.headers_mut());
        let question = Question::Queue(applicant.caller, left.as_millis() as u32);
        let reply = self.siblings.send(&leader, question, request).await?.ok()?;
        if !reply.status().is_success() {
            return read_refusal(reply.headers()).map(Err);
        }
        Some(Ok(hold_loan(reply.into_body(), self.cap.clone(), applicant.caller)))
    }
}

/// Keeps the lender's reply open for as long as the permit lives.
fn hold_loan(mut loan: ReplyBody, cap: Arc<Cap>, caller: CallerKey) -> Permit {
    let (permit, mut released) = oneshot::channel();
    task::spawn_local(async move {
        tokio::select! {
            _ = &mut released => return,
            _ = loan.frame() => drop(loan),
        }
        // The lender has gone, and the daemon will hand its share out again. So the call counts
        // against this broker's share from now on.
        let _own_slot = cap.force_take(caller);
        let _ = released.await;
    });
    Permit::Borrowed { _released: permit }
}

/// The lender's side of [`Question::Lend`].
pub(crate) fn lend_slot(cap: &Cap, closing: CancellationToken) -> Option<ReplyBody> {
    Some(loan_of(cap.is_shared().then(|| cap.try_take())??, closing))
}

/// The leader's side of [`Question::Queue`]. A broker that does not lead, or is closing, says no.
pub(crate) async fn lend_slot_in_turn(
    cap: &Cap,
    applicant: &Applicant,
    closing: CancellationToken,
) -> Response {
    let mut reply = Response::default();
    *reply.status_mut() = StatusCode::NOT_FOUND;
    if cap.leader() == Leader::ThisBroker {
        match closing.run_until_cancelled(cap.wait_for_slot(applicant)).await {
            Some(Ok(permit)) => return Response::new(loan_of(permit, closing)),
            Some(Err(refusal)) => write_refusal(refusal, reply.headers_mut()),
            None => {}
        }
    }
    reply
}

/// A body that holds a slot until the borrower closes it, or until `closing`.
fn loan_of(permit: Permit, closing: CancellationToken) -> ReplyBody {
    ReplyBody::new(StreamBody::new(stream::once(async move {
        closing.cancelled().await;
        // The borrower's call runs on, so the daemon must not hear that the slot is free.
        mem::forget(permit);
        Ok(Frame::data(Default::default()))
    })))
}

impl SlotBorrower {
    /// Asks the siblings in turn. The slot is ours for as long as the body of the reply stays open.
    async fn find_loan(&self) -> Option<ReplyBody> {
        let (all, deadline) = (self.siblings.member.siblings.all(), Instant::now() + BORROW_TIME);
        let lenders = from_random_start(&all).filter(|sibling| {
            !sibling.is_in_backoff()
                && sibling.state().lends_from.is_none_or(|from| from <= Instant::now())
        });
        for sibling in lenders {
            match timeout_at(deadline, SiblingClient::ask(&self.siblings, sibling, Question::Lend))
                .await
            {
                Ok(Some(loan)) => return Some(loan.into_body()),
                Ok(None) => sibling.state().lends_from = Some(Instant::now() + BACKOFF_WHEN_FULL),
                Err(_) => {
                    sibling.state().lends_from = Some(Instant::now() + BACKOFF_WHEN_SLOW);
                    break;
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon::plan;
    use tokio::{task::LocalSet, time::sleep};

    use super::*;

    fn cap(planned: plan::Cap) -> Arc<Cap> {
        let cap = Cap::new(None);
        assert!(cap.apply_plan(0, planned));
        Arc::new(cap)
    }

    #[test]
    fn only_a_share_of_a_common_cap_is_lent() {
        let lends = |planned| lend_slot(&cap(planned), CancellationToken::new()).is_some();
        assert_eq!(
            [plan::Cap::Share(1), plan::Cap::Share(0), plan::Cap::Own(1)].map(lends),
            [true, false, false]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_borrowed_slot_is_counted_somewhere_until_its_call_ends() {
        let (lender, borrower) = (cap(plan::Cap::Share(1)), cap(plan::Cap::Share(0)));
        // With the clock paused, a sleep ends only when no other task has anything to do.
        let used = async || {
            sleep(Duration::from_secs(1)).await;
            [lender.usage().0, borrower.usage().0]
        };
        let closing = CancellationToken::new();
        let borrow = || {
            hold_loan(
                lend_slot(&lender, closing.clone()).unwrap(),
                borrower.clone(),
                CallerKey::NOBODY,
            )
        };
        let test = async {
            drop(borrow());
            assert_eq!(used().await, [0, 0]);
            let permit = borrow();
            assert_eq!(used().await, [1, 0]);
            closing.cancel();
            assert_eq!(used().await, [1, 1]);
            drop(permit);
            assert_eq!(used().await, [1, 0]);
        };
        LocalSet::new().run_until(test).await;
    }
}

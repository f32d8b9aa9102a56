//! Answers a sibling that asks for a slot, or renews its lease.

use std::mem;

use futures::stream;
use http::StatusCode;
use http_body::Frame;
use http_body_util::StreamBody;
use tokio_util::sync::CancellationToken;

use super::{leases::Leases, loans::Loan};
use crate::{
    admission::Applicant,
    net::{ReplyBody, Request, Response},
    siblings::{Borrower, write_refusal, write_standing},
};

/// The answer to `Question::Lend`.
pub(crate) fn lend_slot(
    leases: &Leases,
    request: &Request,
    closing: CancellationToken,
) -> Option<ReplyBody> {
    Some(body_of(leases.loans.lend(Borrower::id_in(request.headers()))?, closing))
}

/// The answer to `Question::Queue`. A broker that does not lead, or is closing, says no.
pub(crate) async fn lend_slot_in_turn(
    leases: &Leases,
    borrower: Option<u64>,
    applicant: &Applicant,
    closing: CancellationToken,
) -> Response {
    let mut reply = Response::default();
    *reply.status_mut() = StatusCode::NOT_FOUND;
    let lending = leases.loans.lend_in_turn(borrower, applicant);
    match closing.run_until_cancelled(lending).await.flatten() {
        Some(Ok(loan)) => return Response::new(body_of(loan, closing)),
        Some(Err(refusal)) => write_refusal(refusal, reply.headers_mut()),
        None => {}
    }
    reply
}

/// The answer to `Question::Renew`.
pub(crate) fn renew_lease(leases: &Leases, asker: u64) -> Response {
    let mut reply = Response::default();
    write_standing(leases.id, leases.answer_renewal(asker), reply.headers_mut());
    reply
}

/// A body that holds a slot until the borrower closes it, until its lease lapses, or until `closing`.
fn body_of(loan: Loan, closing: CancellationToken) -> ReplyBody {
    ReplyBody::new(StreamBody::new(stream::once(async move {
        if closing.run_until_cancelled(loan.until_lapsed()).await.is_none() {
            // The borrower's call runs on, so the daemon must not hear that the slot is free.
            mem::forget(loan);
        }
        Ok(Frame::data(Default::default()))
    })))
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use http_body_util::BodyExt;
    use kynomesh_proto::daemon::plan;
    use tokio::{task::LocalSet, time::sleep};

    use super::*;
    use crate::{
        admission::{CallerKey, Cap},
        config::limits,
    };

    fn broker(planned: plan::Cap) -> (Leases, Arc<Cap>) {
        let cap = Arc::new(Cap::new(None));
        assert!(cap.apply_plan(0, planned));
        (Leases::new(1, cap.clone()), cap)
    }

    #[test]
    fn only_a_share_of_a_common_cap_is_lent() {
        let lends = |planned| broker(planned).0.loans.lend(None).is_some();
        assert_eq!(
            [plan::Cap::Share(1), plan::Cap::Share(0), plan::Cap::Own(1)].map(lends),
            [true, false, false]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_borrowed_slot_is_counted_somewhere_until_its_call_ends() {
        let [(lender, lent), (borrower, borrowed)] = [1, 0].map(|it| broker(plan::Cap::Share(it)));
        // With the clock paused, a sleep ends only when no other task has anything to do.
        let used = async || {
            sleep(Duration::from_secs(1)).await;
            [lent.usage().0, borrowed.usage().0]
        };
        let closing = CancellationToken::new();
        let borrow = || {
            let mut body = body_of(lender.loans.lend(Some(2)).unwrap(), closing.clone());
            let loan = async move { body.frame().await };
            borrower.loans.hold(borrower.loans.watch_lender(1), loan, CallerKey::NOBODY)
        };
        let test = async {
            drop(borrow());
            assert_eq!(used().await, [0, 0]);
            let permit = borrow();
            for (is_silent, expected) in [(true, [1, 1]), (false, [1, 0])] {
                borrower.loans.set_lender_is_silent(1, is_silent);
                assert_eq!(used().await, expected);
            }
            (0..=limits::LEASE_PERIODS).for_each(|_| lender.loans.age_leases());
            assert_eq!(used().await, [0, 1]);
            drop(permit);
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

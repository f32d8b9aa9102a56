//! Borrows and lends slots among siblings, so that all of a shared cap can be used at any one broker.

use std::{mem, rc::Rc, sync::Arc, time::Duration};

use futures::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::{
    sync::oneshot,
    task,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{protocol::Question, sibling_client::SiblingClient, siblings::from_random_start};
use crate::{
    admission::{Cap, Lender, Permit},
    config::limits::BORROW_TIME,
    net::ReplyBody,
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
        Some(hold_loan(self.find_loan().await?, self.cap.clone()))
    }
}

/// Keeps the lender's reply open for as long as the permit lives.
fn hold_loan(mut loan: ReplyBody, cap: Arc<Cap>) -> Permit {
    let (permit, mut released) = oneshot::channel();
    task::spawn_local(async move {
        tokio::select! {
            _ = &mut released => return,
            _ = loan.frame() => drop(loan),
        }
        // The lender has gone, and the daemon will hand its share out again. So the call counts
        // against this broker's share from now on.
        let _own_slot = cap.force_take();
        let _ = released.await;
    });
    Permit::Borrowed { _released: permit }
}

/// The lender's side: a body that holds a slot until the borrower closes it, or until `closing`.
pub(crate) fn lend_slot(cap: &Cap, closing: CancellationToken) -> Option<ReplyBody> {
    let permit = cap.is_shared().then(|| cap.try_take())??;
    Some(ReplyBody::new(StreamBody::new(stream::once(async move {
        closing.cancelled().await;
        // The borrower's call runs on, so the daemon must not hear that the slot is free.
        mem::forget(permit);
        Ok(Frame::data(Default::default()))
    }))))
}

impl SlotBorrower {
    /// Asks the siblings in turn. The slot is ours for as long as the body of the reply stays open.
    async fn find_loan(&self) -> Option<ReplyBody> {
        let (all, deadline) = (self.siblings.replica.siblings.all(), Instant::now() + BORROW_TIME);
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
        let borrow = || hold_loan(lend_slot(&lender, closing.clone()).unwrap(), borrower.clone());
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

//! Borrows a slot from a sibling, so that all of a shared cap can be used at any one broker.

use std::{rc::Rc, sync::Arc, time::Duration};

use http_body_util::BodyExt;
use tokio::{
    sync::oneshot,
    task,
    time::{Instant, timeout_at},
};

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
        let mut loan = self.find_loan().await?;
        let ((permit, mut released), cap) = (oneshot::channel(), self.cap.clone());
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
        Some(Permit::Borrowed { _released: permit })
    }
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
            match timeout_at(deadline, self.siblings.ask(sibling, Question::Lend)).await {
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

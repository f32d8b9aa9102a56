//! Borrowing a slot from a sibling, so that all of a shared cap can be used at any one broker.

use std::time::Duration;

use http_body_util::BodyExt;
use tokio::{
    sync::oneshot,
    task,
    time::{Instant, timeout_at},
};

use super::{Links, link::Question, siblings::from_anywhere};
use crate::{
    admission::{Cap, Slot},
    limits::BORROW_TIME,
};

/// How long a sibling that had no slot is not asked again. It bounds the work that refusals cause.
const FULL_TIME: Duration = Duration::from_millis(5);
/// The same for one that did not answer in time, which would use up every search.
const SLOW_TIME: Duration = Duration::from_millis(250);

impl Links {
    pub(crate) async fn borrow_slot(&self) -> Option<Slot> {
        let all = self.set.siblings.all();
        let deadline = Instant::now() + BORROW_TIME;
        let mut lenders = from_anywhere(&all).filter(|sibling| {
            !sibling.is_resting()
                && sibling.state().lends_from.is_none_or(|from| from <= Instant::now())
        });
        let mut loan = loop {
            let sibling = lenders.next()?;
            let answer = timeout_at(deadline, self.ask(sibling, Question::Lend)).await;
            if let Ok(Some(loan)) = answer {
                break loan.into_body();
            }
            sibling.state().lends_from =
                Some(Instant::now() + if answer.is_ok() { FULL_TIME } else { SLOW_TIME });
            answer.ok()?;
        };
        let (slot, mut released) = oneshot::channel();
        let shared = self.shared.clone();
        task::spawn_local(async move {
            tokio::select! {
                _ = &mut released => return,
                _ = loan.frame() => drop(loan),
            }
            // The lender has gone, and its share will be handed out again.
            let _debt = shared.cap.as_ref().map(Cap::owe);
            let _ = released.await;
        });
        Some(Slot::Borrowed { _released: slot })
    }
}

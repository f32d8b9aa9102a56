//! Decides whether a call gets a permit, and from where.

use std::{sync::Arc, time::Duration};

use kynomesh_a2a::{CallInfo, Operation};
use tokio::time::{Instant, sleep};

use super::cap::{Cap, Permit};
use crate::config::limits;

/// Between tries, while slots are in transit.
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// Why a call gets no permit.
#[derive(Debug, PartialEq)]
pub(crate) enum Refusal {
    /// Every slot is in use.
    CapReached,
}

/// The other replicas, from which a slot of a shared cap can be borrowed.
pub(crate) trait Lender {
    async fn borrow(&self) -> Option<Permit>;
}

/// One worker's access to the cap. A broker that runs alone has no lender.
pub(crate) struct Admission<L> {
    cap: Arc<Cap>,
    lender: Option<L>,
}

impl<L: Lender> Admission<L> {
    pub(crate) fn new(cap: Arc<Cap>, lender: Option<L>) -> Self {
        Self { cap, lender }
    }

    /// Whether a task that outlives its request is to keep the permit.
    pub(crate) fn counts_tasks(&self) -> bool {
        self.cap.counts_tasks()
    }

    /// Tries this broker's own slots, then the allowance, and then a sibling's slots.
    pub(crate) async fn acquire(&self, call: &CallInfo) -> Result<Permit, Refusal> {
        let mut permit = self.try_acquire(call);
        if let (None, Some(lender)) = (&permit, &self.lender)
            && self.cap.is_shared()
        {
            permit = Box::pin(self.borrow_from(lender)).await;
        }
        permit.ok_or(Refusal::CapReached)
    }

    /// Slots that move between brokers arrive within a report or two, so those are waited for.
    async fn borrow_from(&self, lender: &L) -> Option<Permit> {
        let deadline = Instant::now() + limits::SLOT_TRANSIT_TIME;
        loop {
            // Read first, so that a last try follows their arrival.
            let may_come = self.cap.has_slots_in_transit() && Instant::now() < deadline;
            // One of our own may have come free during the search.
            let permit = lender.borrow().await.or_else(|| self.cap.try_take());
            if permit.is_some() || !may_come {
                return permit;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// The first two of those, which need no wait.
    pub(crate) fn try_acquire(&self, call: &CallInfo) -> Option<Permit> {
        self.cap
            .try_take()
            .or_else(|| self.frees_a_slot(call).then(|| self.cap.try_take_from_allowance())?)
    }

    /// Cancelling frees a slot, so it has to work when none is free. When tasks keep their slots,
    /// the same goes for reading a task, which is how its end becomes known.
    fn frees_a_slot(&self, call: &CallInfo) -> bool {
        match call.operation() {
            // The rest of the body could name a second method, which the agent might obey.
            _ if call.is_provisional => false,
            Operation::CancelTask => true,
            Operation::GetTask | Operation::ListTasks => self.counts_tasks(),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, num::NonZeroU32};

    use futures::FutureExt;
    use kynomesh_a2a::{Endpoint, Operation::*};
    use kynomesh_proto::daemon::plan;

    use super::*;

    /// A sibling with so many slots to lend.
    impl Lender for Cell<u32> {
        async fn borrow(&self) -> Option<Permit> {
            self.set(self.get().checked_sub(1)?);
            Some(Permit::Borrowed { _released: tokio::sync::oneshot::channel().0 })
        }
    }

    /// A sibling with no slot, and so slow that a call of ours ends while it is asked.
    impl Lender for Cell<Option<Permit>> {
        async fn borrow(&self) -> Option<Permit> {
            drop(self.take());
            None
        }
    }

    fn admission(limit: u32) -> Admission<Cell<u32>> {
        Admission::new(Arc::new(Cap::new(NonZeroU32::new(limit))), Some(Cell::new(1)))
    }

    fn call(operation: Operation) -> CallInfo {
        CallInfo { endpoint: Endpoint { operation, ..Endpoint::default() }, ..CallInfo::default() }
    }

    fn admit(admission: &Admission<Cell<u32>>, operation: Operation) -> Option<Permit> {
        admission.acquire(&call(operation)).now_or_never().unwrap().ok()
    }

    #[test]
    fn a_dropped_slot_is_free_again() {
        let admission = admission(2);
        let first = admit(&admission, Unknown).unwrap();
        let _second = admit(&admission, SendMessage).unwrap();
        assert!(admit(&admission, Unknown).is_none());
        drop(first);
        assert_eq!(admission.cap.usage(), (1, Some(2)));
        assert!(admit(&admission, Unknown).is_some());
    }

    #[test]
    fn only_cancels_use_the_allowance_and_it_is_bounded() {
        let admission = admission(1);
        let _call = admit(&admission, Unknown).unwrap();
        let cancels: Vec<_> = (0..100).filter_map(|_| admit(&admission, CancelTask)).collect();
        assert_eq!(cancels.len() as u32, limits::CANCEL_ALLOWANCE);
        assert_eq!(admission.cap.usage(), (1, Some(1)));
        drop(cancels);
        assert!(admit(&admission, GetTask).is_none());
        admission.cap.set_counts_tasks(true);
        assert!(admit(&admission, GetTask).is_some());
        assert!(admit(&admission, Unknown).is_none());
    }

    #[test]
    fn a_cancel_whose_body_is_still_arriving_gets_no_allowance() {
        let admission = admission(1);
        let _call = admit(&admission, Unknown).unwrap();
        let cancel = CallInfo { is_provisional: true, ..call(CancelTask) };
        assert!(admission.acquire(&cancel).now_or_never().unwrap().is_err());
    }

    #[test]
    fn a_slot_that_comes_free_during_the_search_for_a_lender_is_taken() {
        let cap = Arc::new(Cap::new(None));
        assert!(cap.apply_plan(0, plan::Cap::Share(1)));
        let admission = Admission::new(cap.clone(), Some(Cell::new(cap.try_take())));
        assert!(admission.acquire(&call(SendMessage)).now_or_never().unwrap().is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_waits_for_slots_in_transit_but_not_for_long() {
        let cap = Arc::new(Cap::new(None));
        assert!(cap.apply_plan(0, plan::Cap::Share(0)));
        cap.set_has_slots_in_transit(true);
        let (admission, send) =
            (Admission::new(cap.clone(), Some(Cell::new(0))), call(SendMessage));
        let began = Instant::now();
        assert!(admission.acquire(&send).await.is_err());
        assert!(began.elapsed() <= limits::SLOT_TRANSIT_TIME + RETRY_PAUSE);
        let arrive = async {
            sleep(Duration::from_millis(150)).await;
            cap.apply_plan(0, plan::Cap::Share(1));
            cap.set_has_slots_in_transit(false);
        };
        assert!(tokio::join!(admission.acquire(&send), arrive).0.is_ok());
    }

    #[test]
    fn a_slot_is_borrowed_only_from_a_shared_cap_and_only_when_none_is_free() {
        let admission = admission(1);
        let own = admit(&admission, SendMessage);
        assert!(admit(&admission, SendMessage).is_none());
        assert!(admission.cap.apply_plan(0, plan::Cap::Share(1)));
        drop(own);
        let permits = [(); 3].map(|()| admit(&admission, SendMessage));
        assert!(matches!(permits, [Some(Permit::Own(_)), Some(Permit::Borrowed { .. }), None]));
    }
}

//! The cap on A2A calls in flight.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use kynomesh_proto::{daemon::plan, share::Holding};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    call::{Call, Reply},
    classify::Operation,
    fault::Fault,
    limits,
    server::Shared,
    set::Links,
    stack::{Stack, Step},
};

type Slots = Arc<Mutex<Holding>>;

/// The slots that all workers and bindings share.
pub(crate) struct Cap {
    calls: Slots,
    /// Cancelling is how a slot gets freed, so it has to work when none is free.
    allowance: Slots,
    /// Whether `calls` are a share of the agent's cap, of which siblings have the rest.
    is_shared: AtomicBool,
}

impl Cap {
    pub(crate) fn new(limit: Option<NonZeroU32>) -> Self {
        let slots = |limit| Arc::new(Mutex::new(Holding::new(limit)));
        let allowance = slots(Some(limits::CANCEL_ALLOWANCE));
        Self { calls: slots(limit.map(NonZeroU32::get)), allowance, is_shared: false.into() }
    }

    pub(crate) fn take(&self) -> Option<Slot> {
        take(&self.calls)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    /// Whether the next call would be refused here, with nothing to borrow.
    pub(crate) fn is_full(&self) -> bool {
        matches!(self.usage(), (used, Some(limit)) if used >= limit) && !self.is_shared()
    }

    /// When tasks keep their slots, reading one is how its caller learns that it has ended.
    fn admit(&self, operation: Operation, counts_tasks: bool) -> Option<Slot> {
        let is_allowed =
            operation == Operation::Cancel || counts_tasks && operation.may_pass_the_cap();
        self.take().or_else(|| take(is_allowed.then_some(&self.allowance)?))
    }

    /// A slot beyond the share, for a call that is running already.
    pub(crate) fn owe(&self) -> Slot {
        self.calls.lock().owe();
        Slot::Own(self.calls.clone())
    }

    /// The slots in use, and how many there are.
    pub(crate) fn usage(&self) -> (u32, Option<u32>) {
        self.calls.lock().usage()
    }

    pub(crate) fn held(&self) -> u32 {
        self.calls.lock().held()
    }

    pub(crate) fn report(&self) -> (u64, u32) {
        self.calls.lock().report()
    }

    /// Returns whether the plan was current.
    pub(crate) fn follow(&self, answers: u64, planned: plan::Cap) -> bool {
        self.is_shared.store(matches!(planned, plan::Cap::Share(_)), Relaxed);
        let share = match planned {
            plan::Cap::Own(slots) | plan::Cap::Share(slots) => Some(slots),
            plan::Cap::Unlimited(_) => None,
        };
        self.calls.lock().follow(answers, share)
    }
}

fn take(slots: &Slots) -> Option<Slot> {
    slots.lock().take().then(|| Slot::Own(slots.clone()))
}

/// One call's place under the cap, given back when dropped.
pub(crate) enum Slot {
    Own(Slots),
    Borrowed { _released: oneshot::Sender<()> },
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Self::Own(slots) = self {
            slots.lock().release();
        }
    }
}

/// Gives an A2A call a slot, or refuses it at once.
pub(crate) struct Admit(Arc<Shared>, Option<Links>);

impl Admit {
    pub(crate) fn new(shared: &Arc<Shared>, links: Option<Links>) -> Self {
        Self(shared.clone(), links)
    }
}

impl Step for Admit {
    fn applies(&self, call: &Call) -> bool {
        self.0.cap.is_some() && call.is_a2a()
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let Shared { cap, set, metrics, read_ahead, .. } = &*self.0;
        // A few callers who never finish their requests would otherwise hold every slot.
        if (call.body.is_read() || !cap.as_ref().is_some_and(Cap::is_full))
            && let Err(fault) = call.body.arrive(read_ahead).await
        {
            return call.refuse(fault).await;
        }
        let counts_tasks = set.as_ref().is_some_and(|set| set.counts_tasks());
        call.slot = cap.as_ref().and_then(|cap| cap.admit(call.operation(), counts_tasks));
        if let (None, Some(cap), Some(links)) = (&call.slot, cap, &self.1)
            && cap.is_shared()
        {
            call.slot = Box::pin(links.borrow_slot()).await.or_else(|| cap.take());
        }
        if call.slot.is_none() {
            metrics.of(call.class.transport).rejected.inc();
            if let Some(set) = set.as_ref().filter(|_| call.is_work()) {
                set.meter.refuse();
            }
            return call.refuse(Fault::Overloaded).await;
        }
        next.answer(call).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cap(limit: u32) -> Cap {
        Cap::new(NonZeroU32::new(limit))
    }

    #[test]
    fn a_dropped_slot_is_free_again() {
        let cap = cap(2);
        let first = cap.admit(Operation::Other, false).unwrap();
        let _second = cap.admit(Operation::Send, false).unwrap();
        assert!(cap.admit(Operation::Other, false).is_none());
        drop(first);
        assert_eq!(cap.usage(), (1, Some(2)));
        assert!(cap.admit(Operation::Other, false).is_some());
    }

    #[test]
    fn only_cancels_use_the_allowance_and_it_is_bounded() {
        let cap = cap(1);
        let _call = cap.admit(Operation::Other, false).unwrap();
        let cancels: Vec<_> =
            (0..100).filter_map(|_| cap.admit(Operation::Cancel, false)).collect();
        assert_eq!(cancels.len() as u32, limits::CANCEL_ALLOWANCE);
        assert_eq!(cap.usage(), (1, Some(1)));
        drop(cancels);
        assert!(
            cap.admit(Operation::Get, false).is_none() && cap.admit(Operation::Get, true).is_some()
        );
        assert!(cap.admit(Operation::Other, false).is_none());
    }
}

//! The cap on A2A calls in flight.

use std::{
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use crate::{
    call::{Call, Reply},
    classify::Operation,
    fault::Fault,
    limits,
    server::Shared,
    stack::{Stack, Step},
};

/// The slots that all workers and bindings share.
pub(crate) struct Cap {
    calls: Arc<Slots>,
    /// Cancelling is how a slot gets freed, so it has to work when none is free.
    cancels: Arc<Slots>,
}

impl Cap {
    pub(crate) fn new(limit: NonZeroUsize) -> Self {
        Self { calls: Slots::new(limit.get()), cancels: Slots::new(limits::CANCEL_ALLOWANCE) }
    }

    fn admit(&self, operation: Operation) -> Option<Slot> {
        match self.calls.take() {
            None if operation == Operation::Cancel => self.cancels.take(),
            slot => slot,
        }
    }

    /// The share of the cap that is in use, from 0 to 1.
    pub(crate) fn saturation(&self) -> f64 {
        self.calls.taken.load(Relaxed) as f64 / self.calls.limit as f64
    }
}

struct Slots {
    limit: usize,
    taken: AtomicUsize,
}

impl Slots {
    fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, taken: AtomicUsize::new(0) })
    }

    fn take(self: &Arc<Self>) -> Option<Slot> {
        let one_more = |taken| (taken < self.limit).then_some(taken + 1);
        self.taken.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        Some(Slot(self.clone()))
    }
}

/// One call's place under the cap, given back when dropped.
pub(crate) struct Slot(Arc<Slots>);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.taken.fetch_sub(1, Relaxed);
    }
}

/// Gives an A2A call a slot, or refuses it at once.
pub(crate) struct Admit(Arc<Shared>);

impl Admit {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }
}

impl Step for Admit {
    fn applies(&self, call: &Call) -> bool {
        self.0.cap.is_some() && call.is_a2a()
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        call.slot = self.0.cap.as_ref().and_then(|cap| cap.admit(call.operation()));
        if call.slot.is_none() {
            self.0.metrics.of(call.class.transport).rejected.inc();
            if let Some(meter) = self.0.meter.as_ref().filter(|_| call.is_work()) {
                meter.refuse();
            }
            return call.refuse(Fault::Overloaded).await;
        }
        next.answer(call).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cap(limit: usize) -> Cap {
        Cap::new(limit.try_into().unwrap())
    }

    #[test]
    fn a_dropped_slot_is_free_again() {
        let cap = cap(2);
        let first = cap.admit(Operation::Other).unwrap();
        let _second = cap.admit(Operation::Send).unwrap();
        assert!(cap.admit(Operation::Other).is_none());
        drop(first);
        assert_eq!(cap.saturation(), 0.5);
        assert!(cap.admit(Operation::Other).is_some());
    }

    #[test]
    fn only_cancels_use_the_allowance_and_it_is_bounded() {
        let cap = cap(1);
        let _call = cap.admit(Operation::Other).unwrap();
        let cancels: Vec<_> = (0..100).filter_map(|_| cap.admit(Operation::Cancel)).collect();
        assert_eq!(cancels.len(), limits::CANCEL_ALLOWANCE);
        assert_eq!(cap.saturation(), 1.0);
        drop(cancels);
        assert!(cap.admit(Operation::Other).is_none());
    }
}

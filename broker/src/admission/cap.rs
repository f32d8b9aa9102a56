//! The slots under the cap, and the permit that stands for one of them.

use std::{
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use kynomesh_proto::{daemon::plan, share::SlotCounter};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::config::limits;

type Slots = Arc<Mutex<SlotCounter>>;

/// The slots that all workers and bindings share.
pub(crate) struct Cap {
    calls: Slots,
    /// A few more slots, for the calls by which a caller frees one of the others.
    allowance: Slots,
    /// Whether `calls` are a share of the agent's cap, of which siblings have the rest.
    is_shared: AtomicBool,
    /// Whether some slots of that cap are moving between brokers, and so are in no share.
    has_slots_in_transit: AtomicBool,
    /// Whether a task that outlives its request keeps that request's slot.
    counts_tasks: AtomicBool,
}

/// The right to one slot. Dropping it frees the slot.
pub(crate) enum Permit {
    Own(Slots),
    /// A sibling's slot. It is given back when the receiver sees this sender go.
    Borrowed {
        _released: oneshot::Sender<()>,
    },
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Self::Own(slots) = self {
            slots.lock().release();
        }
    }
}

impl Cap {
    /// With no `limit`, calls are counted and none is refused.
    pub(crate) fn new(limit: Option<NonZeroU32>) -> Self {
        let slots = |limit| Arc::new(Mutex::new(SlotCounter::new(limit)));
        Self {
            calls: slots(limit.map(NonZeroU32::get)),
            allowance: slots(Some(limits::CANCEL_ALLOWANCE)),
            is_shared: false.into(),
            has_slots_in_transit: false.into(),
            counts_tasks: false.into(),
        }
    }

    pub(crate) fn try_take(&self) -> Option<Permit> {
        try_take(&self.calls)
    }

    pub(super) fn try_take_from_allowance(&self) -> Option<Permit> {
        try_take(&self.allowance)
    }

    /// Takes a slot even beyond the limit, for a call that is running already.
    pub(crate) fn force_take(&self) -> Permit {
        self.calls.lock().force_take();
        Permit::Own(self.calls.clone())
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_shared.load(Relaxed)
    }

    pub(super) fn has_slots_in_transit(&self) -> bool {
        self.has_slots_in_transit.load(Relaxed)
    }

    pub(crate) fn set_has_slots_in_transit(&self, has_some: bool) {
        self.has_slots_in_transit.store(has_some, Relaxed);
    }

    pub(crate) fn counts_tasks(&self) -> bool {
        self.counts_tasks.load(Relaxed)
    }

    pub(crate) fn set_counts_tasks(&self, counts_tasks: bool) {
        self.counts_tasks.store(counts_tasks, Relaxed);
    }

    /// Whether the next call would be refused here, with nothing to borrow.
    pub(crate) fn is_full(&self) -> bool {
        matches!(self.usage(), (used, Some(limit)) if used >= limit) && !self.is_shared()
    }

    /// The slots in use, and how many there are.
    pub(crate) fn usage(&self) -> (u32, Option<u32>) {
        self.calls.lock().usage()
    }

    /// The most slots that this broker can use until the daemon's next plan.
    pub(crate) fn held(&self) -> u32 {
        self.calls.lock().held()
    }

    /// The number of a new report to the daemon, and [`Self::held`] as of that report.
    pub(crate) fn next_report(&self) -> (u64, u32) {
        self.calls.lock().report()
    }

    /// Takes the limit from a plan, and returns true, unless a later report has made the plan void.
    pub(crate) fn apply_plan(&self, report_number: u64, planned: plan::Cap) -> bool {
        self.is_shared.store(matches!(planned, plan::Cap::Share(_)), Relaxed);
        let limit = match planned {
            plan::Cap::Own(slots) | plan::Cap::Share(slots) => Some(slots),
            plan::Cap::Unlimited(_) => None,
        };
        self.calls.lock().apply_plan(report_number, limit)
    }
}

fn try_take(slots: &Slots) -> Option<Permit> {
    slots.lock().take().then(|| Permit::Own(slots.clone()))
}

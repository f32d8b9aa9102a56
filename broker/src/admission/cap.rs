//! The slots under the cap, the permit that stands for one of them, and the wait for one.

use std::{
    collections::HashMap,
    iter,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use kynomesh_a2a::CallInfo;
use kynomesh_proto::daemon::{AdmissionRules, QueueReport, plan};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{Instant, timeout_at},
};

use super::{
    applicant::{Applicant, CallerKey, Refusal},
    fair_queue::Place,
    scheduler::Scheduler,
    task_slots::{TaskSlot, TaskSlots},
};
use crate::config::limits;

/// Tells a waiting call how its wait has ended.
type Waiter = oneshot::Sender<Result<Permit, Refusal>>;

#[derive(Clone)]
pub(crate) struct Slots(Arc<Mutex<Scheduler<Waiter>>>);

/// The slots that all workers and bindings share.
pub(crate) struct Cap {
    calls: Slots,
    /// A few more slots, for the calls by which a caller frees one of the others.
    allowance: Slots,
    /// Those of `calls` and of siblings that tasks keep.
    of_tasks: Arc<TaskSlots<Permit>>,
    /// Whether `calls` are a share of the agent's cap, of which siblings have the rest.
    is_shared: AtomicBool,
    /// Whether some slots of that cap are moving between brokers, and so are in no share.
    has_slots_in_transit: AtomicBool,
    /// Whether a task that outlives its request keeps that request's slot.
    counts_tasks: AtomicBool,
    /// A copy from the rules, so that a call takes no lock to learn that there are none.
    tells_callers_apart: AtomicBool,
    calls_per_minute: AtomicU32,
    pub(super) leader: watch::Sender<Leader>,
    /// Notified when a call makes it [unsettled](Self::is_unsettled).
    pub(crate) unsettled: Notify,
}

/// The broker that gives out all of the agent's slots, so that one queue orders all callers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Leader {
    /// Each broker gives out its own.
    #[default]
    Nobody,
    ThisBroker,
    Sibling(u64),
}

/// The right to one slot. Dropping it frees the slot.
pub(crate) enum Permit {
    Own(Slots, CallerKey),
    /// A sibling's slot. It is given back when the receiver sees this sender go.
    Borrowed {
        _released: oneshot::Sender<()>,
    },
    /// One of those two, which a task shares with the calls about it.
    OfTask {
        _slot: Arc<TaskSlot<Permit>>,
    },
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Self::Own(slots, caller) = self {
            slots.change(|it| it.release(*caller));
        }
    }
}

/// Takes a call out of the queue when it stops waiting, for whatever reason.
struct PlaceGuard<'a>(&'a Slots, Place);

impl Drop for PlaceGuard<'_> {
    fn drop(&mut self) {
        self.0.0.lock().queue.remove(self.1);
    }
}

impl Slots {
    fn new(limit: Option<u32>) -> Self {
        Self(Arc::new(Mutex::new(Scheduler::new(limit))))
    }

    fn try_take(&self, caller: CallerKey) -> Result<Permit, Refusal> {
        self.0.lock().try_take(caller)?;
        Ok(Permit::Own(self.clone(), caller))
    }

    /// Makes a change that may free slots, and gives those to waiting calls before any other call
    /// can see them.
    fn change<T>(&self, change: impl FnOnce(&mut Scheduler<Waiter>) -> T) -> T {
        let mut scheduler = self.0.lock();
        let result = change(&mut scheduler);
        if scheduler.queue.len() > 0 {
            let turns: Vec<_> = iter::from_fn(|| scheduler.next_turn(Instant::now())).collect();
            // A permit whose call has just left is dropped here, and that takes the lock.
            drop(scheduler);
            for (caller, waiter) in turns {
                let _ = waiter.send(Ok(Permit::Own(self.clone(), caller)));
            }
        }
        result
    }
}

impl Cap {
    /// With no `limit`, calls are counted and none is refused.
    pub(crate) fn new(limit: Option<NonZeroU32>) -> Self {
        Self {
            calls: Slots::new(limit.map(NonZeroU32::get)),
            allowance: Slots::new(Some(limits::CANCEL_ALLOWANCE)),
            of_tasks: TaskSlots::new(),
            is_shared: false.into(),
            has_slots_in_transit: false.into(),
            counts_tasks: false.into(),
            tells_callers_apart: false.into(),
            calls_per_minute: AtomicU32::default(),
            unsettled: Notify::new(),
            leader: watch::Sender::default(),
        }
    }

    /// One that has no slot, and so is only a queue of this length.
    pub(crate) fn with_no_slots(queue_length: u32) -> Self {
        let cap = Self { calls: Slots::new(Some(0)), ..Self::new(None) };
        cap.set_rules(AdmissionRules {
            wait_seconds: u32::MAX,
            queue_length,
            ..Default::default()
        });
        cap
    }

    /// A free slot that counts against no caller.
    pub(crate) fn try_take(&self) -> Option<Permit> {
        self.try_take_for(CallerKey::NOBODY).ok()
    }

    pub(super) fn try_take_for(&self, caller: CallerKey) -> Result<Permit, Refusal> {
        self.calls.try_take(caller)
    }

    pub(super) fn try_take_from_allowance(&self) -> Option<Permit> {
        self.allowance.try_take(CallerKey::NOBODY).ok()
    }

    /// Lets calls about `task` share the slot that `send` has got.
    pub(crate) fn give_to_task(&self, task: &[u8], send: &CallInfo, permit: Permit) -> Permit {
        match permit {
            Permit::OfTask { .. } => permit,
            _ => Permit::OfTask { _slot: self.of_tasks.insert(task, send, permit) },
        }
    }

    pub(super) fn try_share_with_task(&self, call: &CallInfo) -> Option<Permit> {
        Some(Permit::OfTask { _slot: self.of_tasks.share(call)? })
    }

    /// Takes a slot even beyond the limit, for a call that is running already.
    pub(crate) fn force_take(&self, caller: CallerKey) -> Permit {
        self.unsettled.notify_one();
        self.calls.0.lock().force_take(caller);
        Permit::Own(self.calls.clone(), caller)
    }

    /// Takes one of this broker's slots. If there is a queue, the call waits in it for one.
    pub(crate) async fn wait_for_slot(&self, applicant: &Applicant) -> Result<Permit, Refusal> {
        let (waiter, mut turn) = oneshot::channel();
        let (place, surplus) = {
            let mut scheduler = self.calls.0.lock();
            match scheduler.try_take(applicant.caller) {
                Ok(()) => return Ok(Permit::Own(self.calls.clone(), applicant.caller)),
                Err(refusal) if !scheduler.rules.has_queue() => return Err(refusal),
                // It would leave at once, and yet could push another call out of a full queue.
                Err(_) if applicant.until <= Instant::now() => {
                    return Err(scheduler.refusal(applicant.caller, Instant::now()));
                }
                Err(_) => scheduler.join(applicant, waiter, Instant::now()),
            }
        };
        self.unsettled.notify_one();
        let _place = PlaceGuard(&self.calls, place);
        if let Some((waiter, refusal)) = surplus {
            let _ = waiter.send(Err(refusal));
        }
        match timeout_at(applicant.until, &mut turn).await {
            Ok(Ok(result)) => result,
            _ => Err(self.calls.0.lock().refusal(applicant.caller, Instant::now())),
        }
    }

    /// Gives a sibling's slot to the waiting call whose turn it is, or else back.
    pub(super) fn give_to_next(&self, borrowed: Permit) {
        let next = self.calls.0.lock().pop_next(Instant::now());
        if let Some((_, waiter)) = next {
            let _ = waiter.send(Ok(borrowed));
        }
    }

    pub(crate) fn rules(&self) -> AdmissionRules {
        self.calls.0.lock().rules
    }

    pub(crate) fn set_rules(&self, rules: AdmissionRules) {
        self.calls.change(|it| it.rules = rules);
        self.tells_callers_apart.store(rules.tells_callers_apart(), Relaxed);
        self.calls_per_minute.store(rules.calls_per_minute, Relaxed);
    }

    /// The limit on each caller's sends, if there is one.
    pub(crate) fn calls_per_minute(&self) -> Option<u32> {
        Some(self.calls_per_minute.load(Relaxed)).filter(|limit| *limit > 0)
    }

    pub(crate) fn tells_callers_apart(&self) -> bool {
        self.tells_callers_apart.load(Relaxed)
    }

    pub(crate) fn leader(&self) -> Leader {
        *self.leader.borrow()
    }

    /// `held_elsewhere` has the slots that callers still hold at other brokers.
    pub(crate) fn set_leader(&self, leader: Leader, held_elsewhere: HashMap<u64, u32>) {
        self.calls.change(|it| it.queue.set_held_elsewhere(held_elsewhere));
        self.leader.send_if_modified(|old| std::mem::replace(old, leader) != leader);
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

    /// Whether the next call would find no slot here, and have none to borrow.
    pub(crate) fn is_full(&self) -> bool {
        matches!(self.usage(), (used, Some(limit)) if used >= limit) && !self.is_shared()
    }

    /// The slots in use, and how many there are.
    pub(crate) fn usage(&self) -> (u32, Option<u32>) {
        self.calls.0.lock().slots.usage()
    }

    /// Whether calls wait, or hold more slots than its share. The daemon has to hear soon how that goes on.
    pub(crate) fn is_unsettled(&self) -> bool {
        let (used, share) = self.usage();
        self.queue_length() > 0 || share.is_some_and(|share| used > share)
    }

    /// The calls that wait for this broker's slots.
    pub(crate) fn queue_length(&self) -> usize {
        self.calls.0.lock().queue.len()
    }

    /// The most slots that this broker can use until the daemon's next plan.
    pub(crate) fn held(&self) -> u32 {
        self.calls.0.lock().slots.held()
    }

    /// The number of a new report to the daemon, and [`Self::held`] and the queue as of that report.
    pub(crate) fn next_report(&self) -> (u64, u32, QueueReport) {
        let mut scheduler = self.calls.0.lock();
        let (number, held) = scheduler.slots.report();
        (number, held, scheduler.report())
    }

    /// Takes the limit from a plan, and returns true, unless a later report has made the plan void.
    pub(crate) fn apply_plan(&self, report_number: u64, planned: plan::Cap) -> bool {
        self.is_shared.store(matches!(planned, plan::Cap::Share(_)), Relaxed);
        let limit = match planned {
            plan::Cap::Own(slots) | plan::Cap::Share(slots) => Some(slots),
            plan::Cap::Unlimited(_) => None,
        };
        self.calls.change(|it| it.slots.apply_plan(report_number, limit))
    }

    /// Takes a share that no plan has given, because no daemon is there to give one.
    pub(crate) fn assume_share(&self, share: u32) {
        self.calls.change(|it| it.slots.assume_share(share));
    }
}

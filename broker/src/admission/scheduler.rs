//! Decides who gets each of a broker's slots, and who is refused. It does no I/O and has no clock.

use std::time::Duration;

use kynomesh_load::share::SlotCounter;
use kynomesh_proto::daemon::{AdmissionRules, QueueReport};
use tokio::time::Instant;

use super::{
    applicant::{Applicant, CallerKey, Refusal},
    fair_queue::{FairQueue, Place},
};
use crate::config::limits;

/// The latest interval between two turns makes up one part in this many of their mean.
const SMOOTHING: u32 = 16;

pub(super) struct Scheduler<W> {
    pub(super) slots: SlotCounter,
    pub(super) queue: FairQueue<W>,
    pub(super) rules: AdmissionRules,
    joined: u64,
    /// When the queue last moved or formed, and the mean time between its turns.
    moved_at: Option<Instant>,
    turn_interval: Option<Duration>,
}

impl<W> Scheduler<W> {
    pub(super) fn new(limit: Option<u32>) -> Self {
        Self {
            slots: SlotCounter::new(limit),
            queue: FairQueue::default(),
            rules: AdmissionRules::default(),
            joined: 0,
            moved_at: None,
            turn_interval: None,
        }
    }

    /// It jumps no queue, provided that each free slot has been offered through [`Self::next_turn`].
    pub(super) fn try_take(&mut self, caller: CallerKey) -> Result<(), Refusal> {
        if self.is_at_limit(caller) {
            return Err(Refusal::CallerAtLimit { retry_seconds: 1 });
        }
        self.slots.take().then(|| self.queue.count_taken(caller)).ok_or(Refusal::CapReached)
    }

    pub(super) fn force_take(&mut self, caller: CallerKey) {
        self.slots.force_take();
        self.queue.count_taken(caller);
    }

    pub(super) fn release(&mut self, caller: CallerKey) {
        self.slots.release();
        if caller != CallerKey::NOBODY {
            self.queue.count_released(caller);
        }
    }

    /// Also returns the call that has to make room, if any. That may be this one.
    pub(super) fn join(
        &mut self,
        applicant: &Applicant,
        call: W,
        now: Instant,
    ) -> (Place, Option<(W, Refusal)>) {
        if self.queue.len() == 0 {
            self.moved_at = Some(now);
        }
        self.joined += 1;
        let place = self.queue.push(applicant.caller, applicant.since, call);
        let is_too_long = self.queue.len() > self.rules.queue_length as usize;
        let surplus = is_too_long.then(|| self.queue.pop_surplus(applicant.caller)).flatten();
        (place, surplus.map(|(place, call)| (call, self.refusal(place.caller, now))))
    }

    /// Gives a free slot to the waiting call whose turn it is.
    pub(super) fn next_turn(&mut self, now: Instant) -> Option<(CallerKey, W)> {
        let (caller, call) = self.slots.has_free_slot().then(|| self.pop_next(now))??;
        self.force_take(caller);
        Some((caller, call))
    }

    /// Takes out the call whose turn it is, with no slot of this broker's.
    pub(super) fn pop_next(&mut self, now: Instant) -> Option<(CallerKey, W)> {
        let (place, call) = self.queue.pop_next(self.caller_limit())?;
        let latest = now - self.moved_at.replace(now).unwrap_or(now);
        let mean = self.turn_interval.unwrap_or(latest);
        self.turn_interval = Some((mean * (SMOOTHING - 1) + latest) / SMOOTHING);
        Some((place.caller, call))
    }

    /// For a call that cannot wait any longer. It should come back when the calls that wait now
    /// will have been served, at the pace at which the queue has moved.
    pub(super) fn refusal(&self, caller: CallerKey, now: Instant) -> Refusal {
        let stalled_for = now - self.moved_at.unwrap_or(now);
        let served_in = self.turn_interval.unwrap_or_default() * self.queue.len() as u32;
        let seconds = served_in.max(stalled_for).as_secs_f64().round() as u16;
        let retry_seconds = seconds.clamp(1, limits::RETRY_AFTER_SECONDS);
        match self.is_at_limit(caller) {
            true => Refusal::CallerAtLimit { retry_seconds },
            false => Refusal::NoTurn { retry_seconds },
        }
    }

    /// The parts of a report that this queue knows.
    pub(super) fn report(&self) -> QueueReport {
        QueueReport {
            length: self.queue.len() as u32,
            lacking_slots: self.queue.runnable(self.caller_limit()) as u32,
            joined: self.joined,
            held_by_caller: self.queue.held_here().take(limits::REPORTED_CALLERS).collect(),
            ..QueueReport::default()
        }
    }

    fn is_at_limit(&self, caller: CallerKey) -> bool {
        self.rules.per_caller > 0 && self.queue.slots_of(caller) >= self.caller_limit()
    }

    fn caller_limit(&self) -> usize {
        if self.rules.per_caller == 0 { usize::MAX } else { self.rules.per_caller as usize }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_the_time_that_the_queue_needs_at_its_pace() {
        let (mut scheduler, start) = (Scheduler::new(Some(0)), Instant::now());
        scheduler.rules = AdmissionRules::new(1, 0, 60, Some(20));
        let (caller, at) = (CallerKey(1), |seconds| start + Duration::from_secs(seconds));
        let applicant = Applicant { caller, since: start, until: start };
        (0..12).for_each(|_| _ = scheduler.join(&applicant, (), start));
        assert_eq!(scheduler.refusal(caller, at(0)), Refusal::NoTurn { retry_seconds: 1 });
        [3, 6].into_iter().for_each(|second| _ = scheduler.pop_next(at(second)));
        assert_eq!(scheduler.refusal(caller, at(6)), Refusal::NoTurn { retry_seconds: 30 });
        assert_eq!(scheduler.refusal(caller, at(56)), Refusal::NoTurn { retry_seconds: 50 });
    }
}

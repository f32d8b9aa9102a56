//! How an agent's replicas share one cap.
//!
//! Each broker has a share of the cap, and reports the slots that it holds: its share, or more
//! while calls from a larger share still run. The daemon hands out only slots that no broker can
//! still be holding. A plan names the report that it replies to, and a broker ignores it after
//! sending a later report. So a late or lost message can leave slots unused, but can never give one
//! slot to two brokers.
//!
//! The shares are even, unless the daemon has named a leader, which gets them all.

use std::{collections::BTreeMap, time::Duration};

/// A broker that has not reported for this long counts as gone, and its share goes to the others.
pub const REPORT_TIMEOUT: Duration = Duration::from_secs(4);
/// How long a new daemon collects reports before it raises any share. The longer time applies while
/// fewer brokers report than are ready.
const WARM_UP: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(10)];
/// With no report from any broker for this long, it may be the daemon that was silent.
const DEAF_TIME: Duration = Duration::from_secs(2);

/// A broker's side: its share of the cap, and the slots in use.
#[derive(Debug)]
pub struct SlotCounter {
    /// When absent, there is no limit.
    share: Option<u32>,
    used: u32,
    is_planned: bool,
    last_report: u64,
}

impl SlotCounter {
    /// `share` applies until a plan replaces it.
    pub fn new(share: Option<u32>) -> Self {
        Self { share, used: 0, is_planned: false, last_report: 0 }
    }

    /// Takes a slot, if one is free.
    pub fn take(&mut self) -> bool {
        let is_free = self.has_free_slot();
        self.used += u32::from(is_free);
        is_free
    }

    /// Whether [`Self::take`] would succeed.
    pub fn has_free_slot(&self) -> bool {
        self.share.is_none_or(|share| self.used < share)
    }

    /// Takes a slot even if none is free. This is for a running call that borrowed its slot from a
    /// sibling that has since gone.
    pub fn force_take(&mut self) {
        self.used += 1;
    }

    /// Gives a slot back.
    pub fn release(&mut self) {
        self.used -= 1;
    }

    /// The slots in use, and the share.
    pub fn usage(&self) -> (u32, Option<u32>) {
        (self.used, self.share)
    }

    /// The most slots that this broker can be using until the next plan.
    pub fn held(&self) -> u32 {
        self.used.max(self.share.filter(|_| self.is_planned).unwrap_or(0))
    }

    /// Starts a new report. Returns its number, and [`Self::held`].
    pub fn report(&mut self) -> (u64, u32) {
        self.last_report += 1;
        (self.last_report, self.held())
    }

    /// Takes the share from a plan that replies to report number `answers`. Returns false, and
    /// changes nothing, if a later report has been sent.
    pub fn apply_plan(&mut self, answers: u64, share: Option<u32>) -> bool {
        let is_current = answers == self.last_report;
        if is_current {
            (self.share, self.is_planned) = (share, true);
        }
        is_current
    }

    /// Takes a share that no plan has given, because no daemon is there to give one.
    pub fn assume_share(&mut self, share: u32) {
        self.share = Some(share);
    }
}

/// The daemon's side: divides one agent's cap among its brokers. Times may be measured from any
/// fixed point.
#[derive(Debug, Default)]
pub struct ShareAllocator {
    brokers: BTreeMap<u64, BrokerRecord>,
    first_report_at: Option<Duration>,
    /// Every broker's last report is from between these times.
    earliest: Duration,
    latest: Duration,
    is_warmed_up: bool,
    has_no_brokers: bool,
    leader: Option<u64>,
}

#[derive(Debug)]
struct BrokerRecord {
    last_report: u64,
    /// The most slots that the broker can be holding: what it reported, or any larger share that it
    /// has been sent since.
    max_held: u32,
    is_draining: bool,
    has_ended: bool,
    reported_at: Duration,
}

impl ShareAllocator {
    /// Records a report, unless a later one has already arrived. Also drops brokers that have
    /// passed [`REPORT_TIMEOUT`].
    pub fn on_report(
        &mut self,
        broker: u64,
        (number, held): (u64, u32),
        is_draining: bool,
        now: Duration,
    ) {
        self.drop_silent_brokers(now);
        // If every broker timed out, the daemon itself may have been cut off, so warm up again.
        if self.brokers.is_empty() {
            (self.first_report_at, self.is_warmed_up) = (Some(now), self.has_no_brokers);
        }
        self.has_no_brokers = false;
        if self.brokers.get(&broker).is_none_or(|record| record.last_report < number) {
            self.latest = now;
            self.brokers.insert(
                broker,
                BrokerRecord {
                    last_report: number,
                    max_held: held,
                    is_draining,
                    has_ended: false,
                    reported_at: now,
                },
            );
        }
    }

    fn drop_silent_brokers(&mut self, now: Duration) {
        // A daemon that has stalled must not drop the brokers whose reports it has yet to read.
        let gap = now.saturating_sub(self.latest);
        if (DEAF_TIME..REPORT_TIMEOUT).contains(&gap) {
            self.brokers.values_mut().for_each(|record| record.reported_at += gap);
            self.latest = now;
        }
        let is_recent = |at: Duration| now.saturating_sub(at) < REPORT_TIMEOUT;
        if !is_recent(self.earliest) {
            self.brokers.retain(|_, record| is_recent(record.reported_at));
            self.earliest = self.brokers.values().map(|it| it.reported_at).min().unwrap_or(now);
        }
    }

    /// Records that a broker which has just reported will take no slot again. If it was the last,
    /// the next one gets its slots at once.
    pub fn note_end(&mut self, broker: u64) {
        self.brokers.entry(broker).and_modify(|record| record.has_ended = true);
        self.has_no_brokers = self.is_warmed_up && self.brokers.values().all(|it| it.has_ended);
    }

    /// Records that the agent has no replica, so that the next broker needs no warm-up.
    pub fn note_no_brokers(&mut self) {
        self.has_no_brokers = true;
    }

    /// Has all slots move to this broker, or with none be split evenly again.
    pub fn set_leader(&mut self, leader: Option<u64>) {
        self.leader = leader;
    }

    /// By broker id: the number of its last report, and its share. Shares move toward an even split
    /// as slots become free.
    ///
    /// The result is empty during the warm-up if no broker holds a slot, since brokers that have
    /// not reported yet may hold them all.
    pub fn shares(&mut self, cap: u32, ready: u32, now: Duration) -> BTreeMap<u64, (u64, u32)> {
        let warm_up = WARM_UP[usize::from(self.brokers.len() < ready as usize)];
        self.is_warmed_up |=
            self.first_report_at.is_some_and(|first| now.saturating_sub(first) >= warm_up);
        let max_held =
            self.brokers.values().fold(0, |sum: u32, record| sum.saturating_add(record.max_held));
        if !self.is_warmed_up && max_held == 0 {
            return BTreeMap::new();
        }
        let mut free = if self.is_warmed_up { cap.saturating_sub(max_held) } else { 0 };
        let all_drain = self.brokers.values().all(|record| record.is_draining);
        let takes_part = |broker: u64, record: &BrokerRecord| match self.leader {
            Some(leader) => broker == leader,
            None => !record.has_ended && (all_drain || !record.is_draining),
        };
        let (mut left, mut among) =
            (cap, self.brokers.iter().filter(|(id, it)| takes_part(**id, it)).count() as u32);
        let share = |(broker, record): (&u64, &mut BrokerRecord)| {
            let mut even = 0;
            if takes_part(*broker, record) {
                even = left.div_ceil(among);
                (left, among) = (left - even, among - 1);
            }
            let more = even.saturating_sub(record.max_held).min(free);
            (record.max_held, free) = (record.max_held + more, free - more);
            (*broker, (record.last_report, even.min(record.max_held)))
        };
        self.brokers.iter_mut().map(share).collect()
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const STEP: Duration = Duration::from_millis(20);

    enum Message {
        Report { from: u64, held: (u64, u32), is_draining: bool },
        Plan { to: u64, answers: u64, share: u32 },
    }

    struct Broker {
        slots: SlotCounter,
        /// Each running call's lender, if it has one.
        calls: Vec<Option<u64>>,
        is_draining: bool,
    }

    /// Brokers join, drain and die, the daemon restarts, and messages are late, lost and out of
    /// order. No broker is cut off for as long as [`REPORT_TIMEOUT`]: that would be a partition.
    fn run(seed: u64, cap: u32) {
        let mut rng = Rng::with_seed(seed);
        let (mut allocator, mut brokers) =
            (ShareAllocator::default(), BTreeMap::<u64, Broker>::new());
        let mut in_transit: Vec<(u32, Message)> = Vec::new();
        let (faulty_steps, end) = (5000, 6500);
        for step in 0..end {
            let is_calm = step >= faulty_steps;
            let mut chance = |one_in| !is_calm && rng.u32(..one_in) == 0;
            let (restarts, joins, drains, dies) =
                (chance(600), chance(60), chance(100), chance(300));
            let someone = rng.choice(brokers.keys().copied());
            if restarts {
                allocator = ShareAllocator::default();
            }
            if joins && brokers.len() < 8 || brokers.is_empty() {
                brokers.insert(
                    rng.u64(..),
                    Broker {
                        slots: SlotCounter::new(Some(0)),
                        calls: Vec::new(),
                        is_draining: false,
                    },
                );
            }
            brokers
                .iter_mut()
                .for_each(|(id, it)| it.is_draining |= drains && someone == Some(*id));
            let goes = |id: &u64, it: &mut Broker| {
                dies && someone == Some(*id) || it.is_draining && it.calls.is_empty()
            };
            for (gone, broker) in brokers.extract_if(.., goes).collect::<Vec<_>>() {
                for lender in broker.calls.iter().flatten() {
                    brokers.entry(*lender).and_modify(|it| it.slots.release());
                }
                for Broker { calls, slots, .. } in brokers.values_mut() {
                    calls
                        .iter_mut()
                        .filter_map(|lender| lender.take_if(|it| *it == gone))
                        .for_each(|_| slots.force_take());
                }
            }

            let ids: Vec<_> = brokers.keys().copied().collect();
            for &id in &ids {
                let calls = &mut brokers.get_mut(&id).unwrap().calls;
                for lender in calls.extract_if(.., |_| rng.u32(..50) == 0).collect::<Vec<_>>() {
                    brokers.get_mut(&lender.unwrap_or(id)).unwrap().slots.release();
                }
            }
            for &id in &ids {
                let mut lenders = [id].into_iter().chain(ids.iter().copied());
                if !brokers[&id].is_draining
                    && let Some(from) = lenders.find(|it| brokers.get_mut(it).unwrap().slots.take())
                {
                    brokers.get_mut(&id).unwrap().calls.push(Some(from).filter(|from| *from != id));
                }
                if step % 10 == 0 {
                    let Broker { slots, is_draining, .. } = brokers.get_mut(&id).unwrap();
                    let report = Message::Report {
                        from: id,
                        held: slots.report(),
                        is_draining: *is_draining,
                    };
                    in_transit.push((step + rng.u32(..if is_calm { 1 } else { 25 }), report));
                }
            }

            for (_, message) in
                in_transit.extract_if(.., |(due, _)| *due <= step).collect::<Vec<_>>()
            {
                match message {
                    _ if !is_calm && rng.u32(..5) == 0 => {}
                    Message::Report { from, held, is_draining } => {
                        allocator.on_report(from, held, is_draining, STEP * step);
                        for (to, (answers, share)) in allocator.shares(cap, 1, STEP * step) {
                            in_transit
                                .push((step + rng.u32(..15), Message::Plan { to, answers, share }));
                        }
                    }
                    Message::Plan { to, answers, share } => {
                        brokers.get_mut(&to).map(|it| it.slots.apply_plan(answers, Some(share)));
                    }
                }
            }
            let running = brokers.values().map(|it| it.calls.len() as u32).sum::<u32>();
            assert!(running <= cap, "seed {seed}: {running} calls of {cap} at step {step}");
        }
        let shares = brokers.values().filter_map(|it| it.slots.usage().1);
        assert_eq!(shares.sum::<u32>(), cap, "seed {seed}");
    }

    #[test]
    fn a_daemon_that_was_cut_off_warms_up_again_before_it_raises_a_share() {
        let (mut allocator, at) = (ShareAllocator::default(), Duration::from_secs);
        for second in 0..4 {
            (1..=2).for_each(|broker| allocator.on_report(broker, (second, 5), false, at(second)));
            assert_eq!(allocator.shares(10, 2, at(second))[&1].1, 5);
        }
        allocator.on_report(1, (9, 5), false, at(60));
        assert_eq!(allocator.shares(10, 2, at(60))[&1].1, 5);
    }

    #[test]
    fn a_daemon_that_has_stalled_gives_away_no_share_of_a_broker_that_it_has_yet_to_hear() {
        let (mut allocator, at) = (ShareAllocator::default(), Duration::from_millis);
        for second in 0..5 {
            allocator.on_report(1, (second, 5), false, at(1000 * second));
            allocator.on_report(2, (second, 5), false, at(1000 * second + 900));
            allocator.shares(10, 2, at(1000 * second + 900));
        }
        allocator.on_report(2, (5, 5), false, at(8500));
        assert_eq!(allocator.shares(10, 2, at(8500))[&2].1, 5);
    }

    #[test]
    fn the_broker_after_one_that_has_ended_gets_the_cap_at_once() {
        for later in [5, 60] {
            let (mut allocator, at) = (ShareAllocator::default(), Duration::from_secs);
            for second in 0..5 {
                allocator.on_report(1, (second, 0), true, at(second));
                allocator.shares(10, 1, at(second));
            }
            allocator.on_report(1, (5, 0), true, at(5));
            allocator.note_end(1);
            allocator.shares(10, 1, at(5));
            allocator.on_report(2, (1, 0), false, at(later));
            assert_eq!(allocator.shares(10, 0, at(later))[&2].1, 10);
        }
    }

    #[test]
    fn the_cap_is_never_passed_and_in_the_end_all_of_it_is_shared_out() {
        for seed in 0..40 {
            run(seed, [1, 3, 10, 40][seed as usize % 4]);
        }
    }
}

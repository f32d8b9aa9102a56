//! How an agent's replicas share one cap.
//!
//! Each broker has a share, and reports what it holds: that share, or more while older calls run.
//! The daemon hands out only what no broker can still be holding. A plan names the report that it
//! answers, and is void once the broker has sent a later one, so a late or lost message can leave
//! slots unused, but never doubles them.

use std::{collections::BTreeMap, time::Duration};

/// A broker that has been silent for this long is taken to be gone, and its share is handed out.
pub const SILENCE: Duration = Duration::from_secs(4);
/// How long a new daemon listens before it adds to any share. The longer time applies while fewer
/// brokers report than are ready.
const SETTLING: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(15)];

/// A broker's slots.
#[derive(Debug)]
pub struct Holding {
    /// When absent, there is no limit.
    share: Option<u32>,
    used: u32,
    is_planned: bool,
    last_report: u64,
}

impl Holding {
    /// `share` holds until a plan says otherwise.
    pub fn new(share: Option<u32>) -> Self {
        Self { share, used: 0, is_planned: false, last_report: 0 }
    }

    /// Takes a slot, if one is free.
    pub fn take(&mut self) -> bool {
        let is_free = self.share.is_none_or(|share| self.used < share);
        self.used += u32::from(is_free);
        is_free
    }

    /// Takes a slot regardless, for a running call whose lender has gone.
    pub fn owe(&mut self) {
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

    /// The most that it can use until the next plan.
    pub fn held(&self) -> u32 {
        self.used.max(self.share.filter(|_| self.is_planned).unwrap_or(0))
    }

    /// The number of a new report, and what is held as of that.
    pub fn report(&mut self) -> (u64, u32) {
        self.last_report += 1;
        (self.last_report, self.held())
    }

    /// Takes a new share, unless the plan is void. Returns whether it did.
    pub fn follow(&mut self, answers: u64, share: Option<u32>) -> bool {
        let is_current = answers == self.last_report;
        if is_current {
            (self.share, self.is_planned) = (share, true);
        }
        is_current
    }
}

/// The daemon's account of one agent's brokers, by their ids. Times may have any origin.
#[derive(Debug, Default)]
pub struct Ledger {
    accounts: BTreeMap<u64, Account>,
    first_heard: Option<Duration>,
    is_settled: bool,
}

#[derive(Debug)]
struct Account {
    last_report: u64,
    /// The most of what it reported, and of all that it has been offered since.
    bound: u32,
    is_draining: bool,
    heard: Duration,
}

impl Ledger {
    /// Takes a report, unless a later one has come first, and forgets the silent.
    pub fn hear(
        &mut self,
        broker: u64,
        (number, held): (u64, u32),
        is_draining: bool,
        now: Duration,
    ) {
        self.accounts.retain(|_, account| now.saturating_sub(account.heard) < SILENCE);
        // When all are silent, it may be the daemon that was away.
        if self.accounts.is_empty() {
            (self.first_heard, self.is_settled) = (Some(now), false);
        }
        if self.accounts.get(&broker).is_none_or(|account| account.last_report < number) {
            self.accounts.insert(
                broker,
                Account { last_report: number, bound: held, is_draining, heard: now },
            );
        }
    }

    /// Each broker's share, with the report that it answers. They tend toward an even split.
    ///
    /// There are none while it is too early to know whether anything is free.
    pub fn shares(&mut self, cap: u32, ready: u32, now: Duration) -> BTreeMap<u64, (u64, u32)> {
        let settling = SETTLING[usize::from(self.accounts.len() < ready as usize)];
        self.is_settled |=
            self.first_heard.is_some_and(|first| now.saturating_sub(first) >= settling);
        let bound =
            self.accounts.values().fold(0, |sum: u32, account| sum.saturating_add(account.bound));
        if !self.is_settled && bound == 0 {
            return BTreeMap::new();
        }
        let mut free = if self.is_settled { cap.saturating_sub(bound) } else { 0 };
        let all_drain = self.accounts.values().all(|account| account.is_draining);
        let takes_part = |account: &Account| all_drain || !account.is_draining;
        let (mut left, mut among) =
            (cap, self.accounts.values().filter(|it| takes_part(it)).count() as u32);
        let share = |(broker, account): (&u64, &mut Account)| {
            let mut even = 0;
            if takes_part(account) {
                even = left.div_ceil(among);
                (left, among) = (left - even, among - 1);
            }
            let more = even.saturating_sub(account.bound).min(free);
            (account.bound, free) = (account.bound + more, free - more);
            (*broker, (account.last_report, even.min(account.bound)))
        };
        self.accounts.iter_mut().map(share).collect()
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
        holding: Holding,
        /// Each running call's lender, if it has one.
        calls: Vec<Option<u64>>,
        is_draining: bool,
    }

    /// Brokers come, drain and die, the daemon restarts, and messages are late, lost and out of
    /// order. No broker is cut off for as long as [`SILENCE`]: that would be a partition.
    fn run(seed: u64, cap: u32) {
        let mut rng = Rng::with_seed(seed);
        let (mut ledger, mut brokers) = (Ledger::default(), BTreeMap::<u64, Broker>::new());
        let mut wire: Vec<(u32, Message)> = Vec::new();
        let (stormy, end) = (5000, 6500);
        for step in 0..end {
            let is_calm = step >= stormy;
            let mut chance = |one_in| !is_calm && rng.u32(..one_in) == 0;
            let (restarts, joins, drains, dies) =
                (chance(600), chance(60), chance(100), chance(300));
            let someone = rng.choice(brokers.keys().copied());
            if restarts {
                ledger = Ledger::default();
            }
            if joins && brokers.len() < 8 || brokers.is_empty() {
                brokers.insert(
                    rng.u64(..),
                    Broker {
                        holding: Holding::new(Some(0)),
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
                    brokers.entry(*lender).and_modify(|it| it.holding.release());
                }
                for Broker { calls, holding, .. } in brokers.values_mut() {
                    calls
                        .iter_mut()
                        .filter_map(|lender| lender.take_if(|it| *it == gone))
                        .for_each(|_| holding.owe());
                }
            }

            let ids: Vec<_> = brokers.keys().copied().collect();
            for &id in &ids {
                let calls = &mut brokers.get_mut(&id).unwrap().calls;
                for lender in calls.extract_if(.., |_| rng.u32(..50) == 0).collect::<Vec<_>>() {
                    brokers.get_mut(&lender.unwrap_or(id)).unwrap().holding.release();
                }
            }
            for &id in &ids {
                let mut lenders = [id].into_iter().chain(ids.iter().copied());
                if !brokers[&id].is_draining
                    && let Some(from) =
                        lenders.find(|it| brokers.get_mut(it).unwrap().holding.take())
                {
                    brokers.get_mut(&id).unwrap().calls.push(Some(from).filter(|from| *from != id));
                }
                if step % 10 == 0 {
                    let Broker { holding, is_draining, .. } = brokers.get_mut(&id).unwrap();
                    let report = Message::Report {
                        from: id,
                        held: holding.report(),
                        is_draining: *is_draining,
                    };
                    wire.push((step + rng.u32(..if is_calm { 1 } else { 25 }), report));
                }
            }

            for (_, message) in wire.extract_if(.., |(due, _)| *due <= step).collect::<Vec<_>>() {
                match message {
                    _ if !is_calm && rng.u32(..5) == 0 => {}
                    Message::Report { from, held, is_draining } => {
                        ledger.hear(from, held, is_draining, STEP * step);
                        for (to, (answers, share)) in ledger.shares(cap, 1, STEP * step) {
                            wire.push((step + rng.u32(..15), Message::Plan { to, answers, share }));
                        }
                    }
                    Message::Plan { to, answers, share } => {
                        brokers.get_mut(&to).map(|it| it.holding.follow(answers, Some(share)));
                    }
                }
            }
            let running = brokers.values().map(|it| it.calls.len() as u32).sum::<u32>();
            assert!(running <= cap, "seed {seed}: {running} calls of {cap} at step {step}");
        }
        let shares = brokers.values().filter_map(|it| it.holding.usage().1);
        assert_eq!(shares.sum::<u32>(), cap, "seed {seed}");
    }

    #[test]
    fn a_daemon_that_has_been_away_listens_again_before_it_adds_to_a_share() {
        let (mut ledger, at) = (Ledger::default(), Duration::from_secs);
        for second in 0..4 {
            (1..=2).for_each(|broker| ledger.hear(broker, (second, 5), false, at(second)));
            assert_eq!(ledger.shares(10, 2, at(second))[&1].1, 5);
        }
        ledger.hear(1, (9, 5), false, at(60));
        assert_eq!(ledger.shares(10, 2, at(60))[&1].1, 5);
    }

    #[test]
    fn the_cap_is_never_passed_and_in_the_end_all_of_it_is_shared_out() {
        for seed in 0..40 {
            run(seed, [1, 3, 10, 40][seed as usize % 4]);
        }
    }
}

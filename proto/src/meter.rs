//! How a replica's work is counted for the daemon. Brokers and the autoscaler's benchmark share it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use crate::daemon::{Cohort, Work};

/// The names under which traffic is counted: the A2A bindings, and all the rest.
pub const TRANSPORTS: [&str; 4] = ["jsonrpc", "rest", "grpc", "passthrough"];
/// Between a broker's reports.
pub const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// A call that outlasts this no longer holds back those that began after it.
const LONGEST_HOLD_SECONDS: u64 = 120;
/// Keeps the logarithm of a duration finite.
const SHORTEST_CALL: f64 = 1e-6;

/// One replica's counters. Times are since its start, and never go back.
#[derive(Debug, Default)]
pub struct Meter {
    now: Duration,
    inflight: u32,
    call_seconds: f64,
    /// One call's share of the replica, integrated over time.
    shares: f64,
    refused: u64,
    cohorts: Cohorts,
    /// Oldest first.
    held: VecDeque<Second>,
}

type Cohorts = BTreeMap<u32, Cohort>;

/// The calls that began in one second. Short calls end first, so a rising load would look fast if
/// each counted at its end. They are held until those that began before them have ended too.
#[derive(Debug)]
struct Second {
    number: u64,
    running: u32,
    ended: Cohorts,
}

impl Cohort {
    /// The middle of the loads that are rounded down to its level.
    pub fn load_at_start(&self) -> f64 {
        f64::from(self.level.max(1)) + f64::from(level_width(self.level) - 1) / 2.0
    }

    /// Takes in more calls of the same level.
    pub fn add(&mut self, more: &Self) {
        self.level = more.level;
        self.calls = self.calls.saturating_add(more.calls);
        self.log_seconds += more.log_seconds;
        self.log_seconds_squared += more.log_seconds_squared;
        self.log_load += more.log_load;
    }
}

/// Levels keep three significant bits.
fn level_width(load: u32) -> u32 {
    1 << (load.max(4).ilog2() - 2)
}

/// A call that has begun. It has to be given to [`Meter::end`].
#[derive(Debug)]
pub struct Begun {
    at: Duration,
    inflight: u32,
    shares: f64,
}

impl Meter {
    /// Counts a call that was admitted.
    pub fn begin(&mut self, now: Duration) -> Begun {
        self.advance(now);
        self.inflight += 1;
        let number = self.now.as_secs();
        match self.held.back_mut().filter(|second| second.number == number) {
            Some(second) => second.running += 1,
            None => {
                self.release();
                self.held.push_back(Second { number, running: 1, ended: Cohorts::new() });
            }
        }
        Begun { at: self.now, inflight: self.inflight, shares: self.shares }
    }

    /// Counts its end. Only a call that did its work says anything about the agent's speed.
    pub fn end(&mut self, call: Begun, now: Duration, did_its_work: bool) {
        self.advance(now);
        self.inflight -= 1;
        let cohorts = match self.held.binary_search_by_key(&call.at.as_secs(), |it| it.number) {
            Ok(at) => {
                self.held[at].running -= 1;
                &mut self.held[at].ended
            }
            Err(_) => &mut self.cohorts,
        };
        if !did_its_work {
            return;
        }
        let seconds = (self.now - call.at).as_secs_f64().max(SHORTEST_CALL);
        let load = match self.shares - call.shares {
            shares @ 1e-9.. => (seconds / shares).max(1.0),
            _ => call.inflight.into(),
        };
        let level = call.inflight - call.inflight % level_width(call.inflight);
        let (log_seconds, log_load) = (seconds.ln(), load.ln());
        let log_seconds_squared = log_seconds * log_seconds;
        let one = Cohort { level, calls: 1, log_seconds, log_seconds_squared, log_load };
        cohorts.entry(level).or_default().add(&one);
    }

    /// Counts a call that was refused.
    pub fn refuse(&mut self) {
        self.refused += 1;
    }

    /// The calls that have begun and not ended.
    pub fn inflight(&self) -> u32 {
        self.inflight
    }

    /// The counters as they stand.
    pub fn read(&mut self, now: Duration) -> Work {
        self.advance(now);
        self.release();
        Work {
            inflight: self.inflight,
            call_seconds: self.call_seconds,
            refused: self.refused,
            cohorts: self.cohorts.values().copied().collect(),
        }
    }

    fn release(&mut self) {
        let overdue = self.now.as_secs().checked_sub(LONGEST_HOLD_SECONDS);
        let is_due = |second: &mut Second| second.running == 0 || Some(second.number) <= overdue;
        while let Some(second) = self.held.pop_front_if(is_due) {
            for (level, cohort) in second.ended {
                self.cohorts.entry(level).or_default().add(&cohort);
            }
        }
    }

    fn advance(&mut self, now: Duration) {
        let passed = now.saturating_sub(self.now);
        self.call_seconds += f64::from(self.inflight) * passed.as_secs_f64();
        self.shares += passed.as_secs_f64() / f64::from(self.inflight.max(1));
        self.now += passed;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_filed_by_the_load_at_its_start_with_the_mean_load_of_its_life() {
        let (mut meter, at) = (Meter::default(), Duration::from_secs);
        let long = meter.begin(at(0));
        let failing = meter.begin(at(1));
        meter.end(failing, at(3), false);
        meter.end(long, at(4), true);
        let work = meter.read(at(9));
        assert_eq!((work.inflight, work.call_seconds), (0, 6.0));
        let [Cohort { level: 1, calls: 1, log_seconds, log_load, .. }] = work.cohorts[..] else {
            panic!("{work:?}");
        };
        assert_eq!((log_seconds, log_load), (4f64.ln(), (4f64 / 3.0).ln()));
    }

    #[test]
    fn a_call_counts_once_those_before_it_have_ended_or_are_overdue() {
        let (mut meter, at) = (Meter::default(), Duration::from_secs);
        let counted = |meter: &mut Meter, now| {
            meter.read(at(now)).cohorts.iter().map(|it| it.calls).sum::<u64>()
        };
        let endless = meter.begin(at(0));
        let short = meter.begin(at(1));
        meter.end(short, at(2), true);
        assert_eq!(counted(&mut meter, LONGEST_HOLD_SECONDS - 1), 0);
        assert_eq!(counted(&mut meter, LONGEST_HOLD_SECONDS), 1);
        meter.end(endless, at(1000), true);
        assert_eq!(counted(&mut meter, 1000), 2);
    }

    #[test]
    fn a_report_stays_small_under_any_load() {
        let mut meter = Meter::default();
        let calls: Vec<_> = (0..100_000).map(|_| meter.begin(Duration::ZERO)).collect();
        calls.into_iter().for_each(|call| meter.end(call, REPORT_PERIOD, true));
        assert_eq!(meter.read(REPORT_PERIOD).cohorts.len(), 62);
    }
}

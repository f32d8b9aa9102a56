//! Measures a replica's load for its reports to the daemon. Brokers and the autoscaler's benchmark
//! both use it.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    mem,
    time::Duration,
};

use kynomesh_proto::daemon::{Cohort, Loads, Work};

use crate::survival::FollowedCalls;

/// The labels under which traffic is counted: the A2A bindings, and one for all other traffic.
pub const TRANSPORTS: [&str; 4] = ["jsonrpc", "rest", "grpc", "passthrough"];
/// The time between a broker's reports.
pub const REPORT_PERIOD: Duration = Duration::from_secs(1);
/// A broker that has been silent for this long has left its set, and its conversations with it.
/// A new daemon also has a report from every broker within this time.
pub const SIBLING_TIMEOUT: Duration = Duration::from_secs(15);
/// A call that has run for this many times the mean duration no longer delays the counting of calls
/// that began after it. The time is kept within the range of seconds below.
const PENDING_MEAN_CALLS: f64 = 4.0;
const PENDING_SECONDS: (u64, u64) = (120, 900);
/// An agent may be slow at first, while it loads a model or fills a cache. So calls that begin within
/// this time of a replica's first one are left out of its cohorts.
const WARM_UP: Duration = Duration::from_secs(12);
/// An overloaded agent refuses at once. A refusal that takes longer comes from something behind it.
const MAX_SHEDDING_TIME: Duration = Duration::from_secs(1);
/// Keeps the logarithm of a duration finite.
const MIN_CALL_SECONDS: f64 = 1e-6;

/// One replica's counters. Times are measured from its start, and never go back.
#[derive(Debug, Default)]
pub struct Meter {
    now: Duration,
    inflight: u32,
    call_seconds: f64,
    /// The integral of 1 / `inflight` over time. It gives each call's harmonic mean load.
    inverse_load_seconds: f64,
    refused: u64,
    begun: Loads,
    shed: Loads,
    warm_up: Duration,
    first_call_at: Option<Duration>,
    cohorts: Cohorts,
    /// Calls that are not counted in `cohorts` yet, oldest first.
    pending: VecDeque<PendingSecond>,
    /// How many calls still run from each second that has left `pending`.
    long_running: BTreeMap<u64, u32>,
    followed: FollowedCalls,
}

type Cohorts = BTreeMap<u32, Cohort>;

/// The calls that began in one second. They are counted only when all earlier calls have ended.
/// Short calls end first, so counting each at its end would make a rising load look fast.
#[derive(Debug)]
struct PendingSecond {
    number: u64,
    running: u32,
    ended: Cohorts,
}

/// A call that has begun. Pass it to [`Meter::end`] when it ends.
#[derive(Debug)]
pub struct StartedCall {
    at: Duration,
    inflight: u32,
    inverse_load_seconds: f64,
}

impl StartedCall {
    /// When it began.
    pub fn began_at(&self) -> Duration {
        self.at
    }
}

impl Meter {
    /// A meter that leaves out the durations of the calls in a replica's `WARM_UP`.
    pub fn for_new_replica() -> Self {
        Self { warm_up: WARM_UP, ..Self::default() }
    }

    /// Counts a call that was admitted.
    pub fn begin(&mut self, now: Duration) -> StartedCall {
        self.advance(now);
        self.inflight += 1;
        self.begun.add(self.inflight);
        self.first_call_at.get_or_insert(self.now);
        let number = self.now.as_secs();
        match self.pending.back_mut().filter(|second| second.number == number) {
            Some(second) => second.running += 1,
            None => {
                self.count_pending();
                self.pending.push_back(PendingSecond { number, running: 1, ended: Cohorts::new() });
            }
        }
        StartedCall {
            at: self.now,
            inflight: self.inflight,
            inverse_load_seconds: self.inverse_load_seconds,
        }
    }

    /// Counts the end of a call. Its duration is recorded only if it succeeded, since a fast
    /// failure says nothing about the agent's capacity.
    pub fn end(&mut self, call: StartedCall, now: Duration, succeeded: bool) {
        self.advance(now);
        self.inflight -= 1;
        self.followed.end(age_of(call.at.as_secs(), self.followed.since), self.now, succeeded);
        let cohorts = match self.pending.binary_search_by_key(&call.at.as_secs(), |it| it.number) {
            Ok(at) => {
                self.pending[at].running -= 1;
                &mut self.pending[at].ended
            }
            Err(_) => {
                self.end_long_running(call.at.as_secs());
                &mut self.cohorts
            }
        };
        if !succeeded || self.first_call_at.is_some_and(|first| call.at < first + self.warm_up) {
            return;
        }
        let seconds = (self.now - call.at).as_secs_f64().max(MIN_CALL_SECONDS);
        let load = match self.inverse_load_seconds - call.inverse_load_seconds {
            inverse_load_seconds @ 1e-9.. => (seconds / inverse_load_seconds).max(1.0),
            _ => call.inflight.into(),
        };
        let level = Cohort::level_of(call.inflight);
        let (log_seconds, log_load) = (seconds.ln(), load.ln());
        let log_seconds_squared = log_seconds * log_seconds;
        let one = Cohort { level, calls: 1, log_seconds, log_seconds_squared, log_load };
        cohorts.entry(level).or_default().add(&one);
    }

    /// Counts the end of a call that the agent has refused as one too many.
    pub fn shed(&mut self, call: StartedCall, now: Duration) {
        if now.saturating_sub(call.at) <= MAX_SHEDDING_TIME {
            self.shed.add(call.inflight);
        }
        self.end(call, now, false);
    }

    /// Counts a call that was refused at the cap.
    pub fn refuse(&mut self) {
        self.refused += 1;
    }

    /// The calls that have begun and not ended.
    pub fn inflight(&self) -> u32 {
        self.inflight
    }

    /// The current counters, for the next report.
    pub fn read(&mut self, now: Duration) -> Work {
        self.advance(now);
        self.count_pending();
        let running_by_age = self.running_by_age();
        let is_warming_up = self.first_call_at.is_some_and(|at| self.now < at + self.warm_up);
        let next = FollowedCalls::new(self.now, self.inflight, is_warming_up, &running_by_age);
        Work {
            inflight: self.inflight,
            call_seconds: self.call_seconds,
            refused: self.refused,
            begun: Some(self.begun),
            shed: Some(self.shed),
            cohorts: self.cohorts.values().copied().collect(),
            running_by_age,
            survival: mem::replace(&mut self.followed, next).into_report(self.now),
        }
    }

    fn running_by_age(&self) -> HashMap<u32, u32> {
        let pending = self.pending.iter().map(|it| (&it.number, &it.running));
        let mut by_age = HashMap::new();
        for (second, running) in pending.chain(&self.long_running) {
            let age = age_of(*second, self.now);
            if age > 0 && *running > 0 {
                *by_age.entry(age).or_default() += running;
            }
        }
        by_age
    }

    fn end_long_running(&mut self, second: u64) {
        match self.long_running.get_mut(&second) {
            Some(running @ 2..) => *running -= 1,
            _ => _ = self.long_running.remove(&second),
        }
    }

    /// Moves pending calls into `cohorts` once no earlier call is still running.
    fn count_pending(&mut self) {
        let (mean, (min, max)) = (self.call_seconds / self.begun.calls as f64, PENDING_SECONDS);
        let wait = ((PENDING_MEAN_CALLS * mean) as u64).clamp(min, max);
        let overdue = self.now.as_secs().checked_sub(wait);
        let is_due =
            |second: &mut PendingSecond| second.running == 0 || Some(second.number) <= overdue;
        while let Some(second) = self.pending.pop_front_if(is_due) {
            if second.running > 0 {
                self.long_running.insert(second.number, second.running);
            }
            for (level, cohort) in second.ended {
                self.cohorts.entry(level).or_default().add(&cohort);
            }
        }
    }

    fn advance(&mut self, now: Duration) {
        let passed = now.saturating_sub(self.now);
        self.call_seconds += f64::from(self.inflight) * passed.as_secs_f64();
        self.inverse_load_seconds += passed.as_secs_f64() / f64::from(self.inflight.max(1));
        self.now += passed;
    }
}

/// The age of a call that began in this `second`, rounded down as in a report.
fn age_of(second: u64, now: Duration) -> u32 {
    Cohort::level_of(now.as_secs().saturating_sub(second + 1) as u32)
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon::{AgeGroup, Survival};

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
        let at = Duration::from_secs;
        let counted = |meter: &mut Meter, now| {
            meter.read(at(now)).cohorts.iter().map(|it| it.calls).sum::<u64>()
        };
        // The endless call adds to the mean too. So 9 calls of 54 s are held for 4 × (486 + 324) / 10 s.
        for (seconds, held_until) in [(1, 120), (54, 324), (600, 900)] {
            let mut meter = Meter::default();
            let endless = meter.begin(at(0));
            let others = [(); 9].map(|()| meter.begin(at(1)));
            others.into_iter().for_each(|call| meter.end(call, at(1 + seconds), true));
            assert_eq!(counted(&mut meter, held_until - 2), 0);
            assert_eq!(counted(&mut meter, held_until), 9);
            meter.end(endless, at(1000), true);
            assert_eq!(counted(&mut meter, 1000), 10);
        }
    }

    #[test]
    fn a_call_has_its_age_reported_for_as_long_as_it_runs() {
        let (mut meter, at) = (Meter::default(), Duration::from_secs);
        let [first, second] = [(); 2].map(|()| meter.begin(at(0)));
        let third = meter.begin(at(35));
        assert_eq!(meter.read(at(41)).running_by_age, [(40, 2), (5, 1)].into());
        assert_eq!(meter.read(at(4000)).running_by_age, [(3584, 3)].into());
        meter.end(first, at(4000), false);
        assert_eq!(meter.read(at(4100)).running_by_age, [(4096, 1), (3584, 1)].into());
        [second, third].into_iter().for_each(|call| meter.end(call, at(4100), true));
        assert!(meter.read(at(4100)).running_by_age.is_empty());
    }

    #[test]
    fn a_report_says_what_became_of_the_calls_of_each_age_in_the_last_one() {
        let (mut meter, at) = (Meter::for_new_replica(), Duration::from_millis);
        let [succeeding, failing, _endless] = [(); 3].map(|()| meter.begin(at(0)));
        let young = meter.begin(at(5000));
        assert_eq!(meter.read(at(5500)).survival, None);
        meter.end(young, at(5750), true);
        meter.end(failing, at(5750), false);
        meter.end(succeeding, at(6250), true);
        let groups = vec![AgeGroup { age: 4, succeeded: 1, call_seconds: 0.25 + 0.75 + 1.0 }];
        let expected = Survival { load: 4, was_warming_up: true, groups };
        assert_eq!(meter.read(at(6500)).survival, Some(expected));
        meter.read(at(12_000));
        assert!(!meter.read(at(13_000)).survival.unwrap().was_warming_up);
    }

    #[test]
    fn a_report_stays_small_under_any_load() {
        let mut meter = Meter::default();
        let calls: Vec<_> = (0..100_000).map(|_| meter.begin(Duration::ZERO)).collect();
        calls.into_iter().for_each(|call| meter.end(call, REPORT_PERIOD, true));
        assert_eq!(meter.read(REPORT_PERIOD).cohorts.len(), 62);
    }
}

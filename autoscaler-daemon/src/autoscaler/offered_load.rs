//! The calls that would be in flight if no replica were slowed by load.
//!
//! In a surge, the real number also has the calls that are late, and can be many times what the arrivals need.

use std::time::Duration;

use super::{arrivals::Tick, replicas::TotalLoad};

/// Arrivals are averaged over the length of a call, and at least over this many seconds.
const MIN_SECONDS: f64 = 2.0;

#[derive(Debug, Default)]
pub(crate) struct OfferedLoad {
    last_tick: Option<Duration>,
    /// Fading sums of the calls that have begun, and of the seconds of work.
    calls: f64,
    work: f64,
    load: f64,
}

impl OfferedLoad {
    /// `capacity` is what the ready replicas carry at full speed.
    pub(super) fn tick(&mut self, now: Duration, load: &TotalLoad, capacity: f64) -> f64 {
        let seconds = now.saturating_sub(self.last_tick.replace(now).unwrap_or(now)).as_secs_f64();
        let tick = Tick { seconds, calls: load.begun_per_second * seconds };
        self.calls = tick.kept() * self.calls + tick.calls;
        self.work = tick.kept() * self.work + seconds * load.inflight.min(capacity);
        let call_seconds = self.call_seconds();
        // By Little's law the load settles here.
        let settled = load.begun_per_second * call_seconds;
        self.load =
            settled + (self.load - settled) * (-seconds / call_seconds.max(MIN_SECONDS)).exp();
        self.load
    }

    /// The mean length of a call that no load slows.
    pub(super) fn call_seconds(&self) -> f64 {
        self.work / self.calls.max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_pile_up_are_no_offered_load() {
        let mut offered = OfferedLoad::default();
        let mut second = |at, begun_per_second, inflight| {
            let load = TotalLoad { begun_per_second, inflight, ..TotalLoad::default() };
            offered.tick(Duration::from_secs(at), &load, 10.0)
        };
        let steady = (0..600).map(|at| second(at, 8.0, 8.0)).last().unwrap();
        assert_eq!(steady.round(), 8.0);
        let surge = (1..=10).map(|at| second(599 + at, 40.0, 30.0 * at as f64)).last().unwrap();
        assert!((35.0..=40.0).contains(&surge), "{surge}");
    }
}

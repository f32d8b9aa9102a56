//! Says what load an agent of a team will have by the time that a new replica could serve.
//!
//! Calls in flight lag behind arrivals by the length of a call, and reach a peer later still. So the
//! forecast is made of the calls that arrive at the set's entry, and of the work that each of those
//! has given this agent so far.

use std::time::Duration;

use super::{
    arrivals::{Arrivals, Tick},
    replicas::TotalLoad,
};

/// How far ahead it looks, which is about the time that a pod takes to serve.
const HORIZON_SECONDS: f64 = 15.0;
/// The entry's usual load is a mean over this long.
const USUAL_SECONDS: f64 = 60.0;
/// The entry's load is expected to rise by at most this many times what it has risen above the
/// usual. So calls that only come faster because they end sooner, as when they fail, start nothing.
const MAX_FURTHER_RISE: f64 = 8.0;
/// An agent's load beyond this many times the entry's must have other causes.
const MAX_FAN_OUT: f64 = 10.0;
/// An agent is likely to be called if it has had this many calls for each of the entry's.
const LIKELY_CALLS: f64 = 0.4;
/// An agent that only waits would otherwise show no knee, and never prove any capacity either.
const MAX_WAITING_SHARE: f64 = 0.8;

/// What an agent's autoscaler knows of the other agents of its set.
#[derive(Clone, Copy, Debug, Default)]
pub struct TeamView {
    /// Absent for the entry itself.
    entry: Option<Inflow>,
    /// The share of a call's time in which the agent waits for its peers.
    pub(super) waiting_share: f64,
}

/// How the entry stood at its last assessment.
#[derive(Clone, Copy, Debug, Default)]
struct Inflow {
    calls: f64,
    inflight: f64,
    /// The calls a second that the load which it expects stands for.
    expected_rate: f64,
}

/// Learns what follows at one agent from each call at the entry, which may be that agent itself.
#[derive(Debug, Default)]
pub(crate) struct Forecaster {
    last_tick: Option<Duration>,
    /// Fading sums: the entry's calls, and this agent's calls and seconds of work meanwhile.
    entry_calls: f64,
    calls: f64,
    work: f64,
    /// Only an entry has these.
    arrivals: Arrivals,
    usual_load: f64,
    inflow: Inflow,
}

impl Forecaster {
    pub(super) fn team_view(&self, entry: Option<&Self>, peers: &[&Self]) -> TeamView {
        let [calls, work] =
            peers.iter().fold([0.0; 2], |[calls, work], it| [calls + it.calls, work + it.work]);
        // It may make its calls to peers all at once, so it surely waits only for one.
        let waiting = work / (calls / self.calls.max(1.0)).max(1.0);
        let waiting_share = (waiting / self.work.max(1.0)).min(MAX_WAITING_SHARE);
        TeamView { entry: entry.map(|it| it.inflow), waiting_share }
    }

    /// Returns the calls in flight to expect. `capacity` is what the ready replicas carry at full
    /// speed: load beyond that is delay, and no work.
    pub(super) fn tick(
        &mut self,
        now: Duration,
        load: &TotalLoad,
        capacity: f64,
        team: TeamView,
    ) -> f64 {
        let seconds = now.saturating_sub(self.last_tick.replace(now).unwrap_or(now)).as_secs_f64();
        let own = Tick { seconds, calls: load.begun_per_second * seconds };
        let (entry_calls, entry_load) =
            team.entry.map_or((own.calls, load.inflight), |it| (it.calls, it.inflight));
        let kept = Tick { seconds, calls: entry_calls }.kept();
        let work = seconds * load.inflight.min(capacity).min(MAX_FAN_OUT * entry_load);
        self.entry_calls = kept * self.entry_calls + entry_calls;
        self.calls = kept * self.calls + own.calls;
        self.work = kept * self.work + work;
        if team.entry.is_none() {
            self.note_inflow(own, load.inflight);
        }
        // An agent on its own gains too little from a forecast to be worth the false alarms.
        let inflow = team.entry.or((team.waiting_share > 0.0).then_some(self.inflow));
        inflow.map_or(0.0, |it| it.expected_rate * self.work_per_call())
    }

    fn work_per_call(&self) -> f64 {
        self.work / self.entry_calls.max(1.0)
    }

    fn note_inflow(&mut self, tick: Tick, inflight: f64) {
        self.arrivals.add(tick);
        self.usual_load += (inflight - self.usual_load) * (tick.seconds / USUAL_SECONDS).min(1.0);
        let call_seconds = self.work_per_call().max(1e-3);
        // By Little's law the load settles here, and it gets there at the pace at which calls end.
        let settled = self.arrivals.least_rate() * call_seconds;
        let still_to_come = (settled - inflight).max(0.0) * (-HORIZON_SECONDS / call_seconds).exp();
        let most = inflight + MAX_FURTHER_RISE * (inflight - self.usual_load).max(0.0);
        let expected_rate = (settled - still_to_come).min(most) / call_seconds;
        self.inflow = Inflow { calls: tick.calls, inflight, expected_rate };
    }

    /// Whether calls began at this entry just before its last assessment.
    pub(crate) fn has_new_calls(&self) -> bool {
        self.inflow.calls > 0.0
    }

    /// Whether a call at the entry is likely to lead here. `is_in_chain` decides until that is known.
    pub(crate) fn follows_entry(&self, is_in_chain: bool) -> bool {
        self.calls + f64::from(is_in_chain) >= LIKELY_CALLS * (self.entry_calls + 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An entry and its peer. Each call at the entry has given the peer 5 s of work, and has taken 10 s.
    struct Pair(Forecaster, Forecaster, Duration);

    impl Pair {
        fn after_ten_minutes() -> Self {
            let mut pair = Self(Forecaster::default(), Forecaster::default(), Duration::ZERO);
            (0..600).for_each(|_| _ = pair.second(4.0, 40.0));
            pair
        }

        /// Returns what the peer expects, whose own load stays as it was.
        fn second(&mut self, begun_per_second: f64, inflight: f64) -> f64 {
            let Self(entry, peer, now) = self;
            *now += Duration::from_secs(1);
            let load = TotalLoad { begun_per_second, inflight, ..TotalLoad::default() };
            entry.tick(*now, &load, 1e3, entry.team_view(None, &[peer]));
            let load = TotalLoad { begun_per_second: 4.0, inflight: 20.0, ..load };
            peer.tick(*now, &load, 1e3, peer.team_view(Some(entry), &[]))
        }
    }

    #[test]
    fn a_peer_expects_a_surge_before_any_of_it_has_come() {
        let mut pair = Pair::after_ten_minutes();
        assert!(pair.second(4.0, 40.0) <= 20.0);
        assert_eq!((pair.0.team_view(None, &[&pair.1]).waiting_share * 10.0).round(), 5.0);
        pair.second(20.0, 56.0);
        assert!((60.0..100.0).contains(&pair.second(20.0, 70.0)));
    }

    #[test]
    fn calls_that_come_faster_because_they_fail_at_once_start_nothing() {
        let mut pair = Pair::after_ten_minutes();
        assert!((0..120).all(|_| pair.second(4000.0, 40.0) < 20.5));
    }

    #[test]
    fn a_peer_follows_the_entry_if_it_is_in_a_chain_or_has_done_so() {
        let (new, mut pair) = (Forecaster::default(), Pair::after_ten_minutes());
        assert_eq!([true, false].map(|it| new.follows_entry(it)), [true, false]);
        assert!(pair.1.follows_entry(false));
        (0..600).for_each(|_| _ = pair.second(40.0, 400.0));
        assert!(!pair.1.follows_entry(true));
    }
}

//! Remembers recent peaks of load, since one burst is often followed by another.

use std::{collections::VecDeque, ops::Range, time::Duration};

/// For how many seconds a peak counts, and the share of it that fades in that time.
const HOLD: (f64, f64) = (70.0, 0.11);
/// If load comes in bursts, a peak of calls of 5 s counts for 600 s, and one of calls that are a
/// quarter as long for twice that. The shorter a call, the more it loses by waiting for a replica to start.
const BURST_HOLD: (f64, f64) = (5.0, 600.0);
const MAX_HOLD_SECONDS: f64 = 900.0;
/// The share of a peak that fades in that time.
const BURST_FADING: f64 = 0.7;
/// Two surges that are this far apart show that load comes in bursts, which is then assumed for a while.
const BURST_GAP: Range<Duration> = Duration::from_secs(60)..Duration::from_secs(900);
const BURST_MEMORY: Duration = Duration::from_secs(1800);

#[derive(Debug, Default)]
pub(super) struct Peaks {
    /// Oldest first. Each is above all later ones.
    loads: VecDeque<(Duration, f64)>,
    last_surge: Option<Duration>,
    last_repeated_surge: Option<Duration>,
}

impl Peaks {
    pub(super) fn add(&mut self, load: f64, now: Duration) {
        let is_old = |at| now.saturating_sub(at).as_secs_f64() >= MAX_HOLD_SECONDS;
        while self.loads.pop_front_if(|(at, _)| is_old(*at)).is_some() {}
        while self.loads.pop_back_if(|(_, earlier)| *earlier <= load).is_some() {}
        self.loads.push_back((now, load));
    }

    /// Call it whenever a surge needs more replicas.
    pub(super) fn note_surge(&mut self, now: Duration) {
        let last = self.last_surge.replace(now);
        if last.is_some_and(|at| BURST_GAP.contains(&now.saturating_sub(at))) {
            self.last_repeated_surge = Some(now);
        }
    }

    /// The load for which replicas are to be kept. `call_seconds` is the mean length of a call.
    pub(super) fn held(&self, call_seconds: f64, now: Duration) -> f64 {
        let age = |at| now.saturating_sub(at);
        let has_bursts = self.last_repeated_surge.is_some_and(|at| age(at) < BURST_MEMORY);
        let (hold, fading) =
            if has_bursts { (burst_hold(call_seconds), BURST_FADING) } else { HOLD };
        let faded = |&(at, load): &(_, f64)| {
            let elapsed = age(at).as_secs_f64() / hold;
            (elapsed < 1.0).then_some(load * (1.0 - fading * elapsed))
        };
        self.loads.iter().filter_map(faded).fold(0.0, f64::max)
    }
}

fn burst_hold(call_seconds: f64) -> f64 {
    let (usual_call, its_hold) = BURST_HOLD;
    (its_hold * (usual_call / call_seconds).sqrt()).clamp(HOLD.0, MAX_HOLD_SECONDS)
}

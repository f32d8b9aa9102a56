//! Remembers recent peaks of load, since one burst is often followed by another.

use std::{collections::VecDeque, ops::Range, time::Duration};

/// For how long a peak counts, and for how long if the agent's load comes in bursts.
const HOLD: Duration = Duration::from_secs(70);
const LONG_HOLD: Duration = Duration::from_secs(450);
/// The share of a peak that has faded by the end of the long hold.
const FADING: f64 = 0.7;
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
        while self.loads.pop_front_if(|(at, _)| now.saturating_sub(*at) >= LONG_HOLD).is_some() {}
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

    /// The load for which replicas are to be kept.
    pub(super) fn held(&self, now: Duration) -> f64 {
        let age = |at| now.saturating_sub(at);
        let has_bursts = self.last_repeated_surge.is_some_and(|at| age(at) < BURST_MEMORY);
        let hold = if has_bursts { LONG_HOLD } else { HOLD };
        let peaks = self.loads.iter().filter(|(at, _)| age(*at) < hold);
        let faded =
            |&(at, load): &(_, f64)| load * (1.0 - FADING * age(at).div_duration_f64(LONG_HOLD));
        peaks.map(faded).fold(0.0, f64::max)
    }
}

//! Tells a rise in an agent's rate of new calls from chance.

use std::collections::VecDeque;

/// The rate is taken over each of these numbers of seconds, and the highest counts.
const WINDOWS: [f64; 3] = [2.0, 5.0, 12.0];
/// A window's count of calls is lowered by this many standard deviations.
const MARGIN: f64 = 1.0;
/// Enough for the longest window, even if some ticks come early.
const KEPT_TICKS: usize = 32;
/// What is learned fades over this many seconds or this many calls, whichever takes longer.
const MEMORY: (f64, f64) = (600.0, 300.0);

/// The time between two assessments, and the calls that have begun in it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tick {
    pub(super) seconds: f64,
    pub(super) calls: f64,
}

impl Tick {
    /// The share of a fading sum that outlasts this tick.
    pub(super) fn kept(self) -> f64 {
        (-(self.seconds / MEMORY.0).min(self.calls / MEMORY.1)).exp()
    }
}

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    /// Newest first.
    recent: VecDeque<Tick>,
    /// Fading sums of each tick's calls, and of the variance of that count. The second is the
    /// larger if calls come in clumps.
    calls: f64,
    variance: f64,
}

impl Arrivals {
    pub(super) fn add(&mut self, tick: Tick) {
        let change = self.recent.front().map_or(0.0, |last| tick.calls - last.calls);
        self.calls = tick.kept() * self.calls + tick.calls;
        self.variance = tick.kept() * self.variance + change * change / 2.0;
        self.recent.push_front(tick);
        self.recent.truncate(KEPT_TICKS);
    }

    /// The calls a second that arrive now, less what chance could explain.
    pub(super) fn least_rate(&self) -> f64 {
        let clumping = (self.variance / self.calls).max(1.0);
        let rate_over = |window: f64| {
            let (mut seconds, mut calls) = (0.0_f64, 0.0);
            for tick in &self.recent {
                if seconds.round() >= window {
                    break;
                }
                (seconds, calls) = (seconds + tick.seconds, calls + tick.calls);
            }
            (calls - MARGIN * (clumping * calls).sqrt()) / seconds.max(window)
        };
        WINDOWS.into_iter().map(rate_over).fold(0.0, f64::max)
    }
}

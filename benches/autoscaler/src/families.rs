//! Seeded traces of an hour, in families that each stress something else.
//!
//! A family gives a range for each trait, and a seed draws one trace from those ranges.

use std::{f64::consts::TAU, ops::Range};

use fastrand::Rng;

use crate::trace::{Call, sorted};

const SECONDS: u32 = 3600;
/// No call's work is longer than this many times the mean.
const MAX_WORK_FACTOR: f64 = 40.0;

/// A kind of trace.
#[derive(Clone, Debug)]
pub struct Family {
    /// Its name in the benchmark's table.
    pub name: &'static str,
    /// Whether it was kept out of view while the autoscaler was tuned.
    pub is_held_out: bool,
    /// The mean calls in flight on an agent that never slows down, outside bursts.
    size: Range<f64>,
    /// The mean work of a call, in seconds.
    work: Range<f64>,
    /// The standard deviation of the logarithm of the work. Above 1, a few calls are most of the load.
    tail: Range<f64>,
    /// The same for the rate of arrivals, which wanders; and the seconds for which it remembers.
    wander: Range<f64>,
    memory: Range<f64>,
    /// How many times higher the rate is in a burst; a burst's mean seconds; and the mean gap.
    burst: Range<f64>,
    burst_seconds: Range<f64>,
    burst_gap: Range<f64>,
    /// The mean number of calls that arrive together, within a second.
    clump: Range<f64>,
    /// How many times higher the rate is at the end than at the start.
    trend: Range<f64>,
}

const STEADY: Family = Family {
    name: "steady",
    is_held_out: false,
    size: 30.0..120.0,
    work: 3.0..9.0,
    tail: 0.5..0.8,
    wander: 0.05..0.15,
    memory: 60.0..300.0,
    burst: 1.0..1.0,
    burst_seconds: 20.0..90.0,
    burst_gap: 200.0..600.0,
    clump: 1.0..1.0,
    trend: 1.0..1.0,
};
const HELD_OUT: Family = Family { is_held_out: true, ..STEADY };

/// All families, those for tuning first.
pub const FAMILIES: [Family; 24] = [
    STEADY,
    Family { name: "restless", size: 20.0..60.0, wander: 0.4..0.7, memory: 20.0..120.0, ..STEADY },
    Family { name: "bursty", size: 10.0..30.0, burst: 3.0..6.0, ..STEADY },
    Family { name: "clumped", size: 20.0..80.0, clump: 3.0..10.0, ..STEADY },
    Family { name: "long calls", size: 30.0..100.0, work: 20.0..45.0, ..STEADY },
    Family { name: "growing", size: 25.0..50.0, trend: 4.0..10.0, ..STEADY },
    Family { name: "heavy tails", size: 20.0..90.0, tail: 1.2..1.5, ..STEADY },
    Family { name: "short calls", size: 15.0..50.0, work: 0.7..1.5, wander: 0.2..0.4, ..STEADY },
    Family { name: "fading", size: 25.0..50.0, trend: 0.1..0.25, wander: 0.1..0.3, ..STEADY },
    Family { name: "small", size: 3.0..12.0, wander: 0.2..0.5, clump: 1.0..2.0, ..STEADY },
    Family {
        name: "spiky",
        size: 8.0..25.0,
        burst: 6.0..12.0,
        burst_seconds: 5.0..20.0,
        burst_gap: 60.0..240.0,
        ..STEADY
    },
    Family {
        name: "mixed",
        size: 15.0..50.0,
        work: 2.0..20.0,
        tail: 0.5..1.3,
        wander: 0.1..0.5,
        burst: 1.5..3.5,
        clump: 1.0..5.0,
        trend: 0.4..2.5,
        ..STEADY
    },
    Family { name: "steep fall", size: 12.0..25.0, work: 2.0..12.0, trend: 0.03..0.1, ..STEADY },
    Family { name: "steep rise", size: 8.0..20.0, work: 1.0..4.0, trend: 15.0..40.0, ..STEADY },
    Family {
        name: "slow swings",
        size: 15.0..40.0,
        wander: 0.5..0.8,
        memory: 400.0..900.0,
        ..STEADY
    },
    Family { name: "batches", size: 15.0..60.0, work: 5.0..15.0, clump: 10.0..25.0, ..STEADY },
    Family { name: "equal calls", size: 20.0..100.0, tail: 0.05..0.2, wander: 0.1..0.4, ..STEADY },
    Family {
        name: "long bursts",
        size: 10.0..30.0,
        work: 15.0..40.0,
        burst: 2.0..4.0,
        burst_seconds: 60.0..180.0,
        ..STEADY
    },
    Family { name: "minutes", size: 20.0..80.0, work: 60.0..120.0, ..STEADY },
    Family {
        name: "wide",
        size: 15.0..25.0,
        work: 5.0..7.0,
        tail: 0.9..1.1,
        wander: 0.2..0.4,
        ..STEADY
    },
    Family { name: "long clumps", size: 20.0..70.0, work: 10.0..30.0, clump: 2.0..6.0, ..HELD_OUT },
    Family {
        name: "restless tails",
        size: 15.0..50.0,
        tail: 1.0..1.4,
        wander: 0.3..0.6,
        ..HELD_OUT
    },
    Family {
        name: "rising spikes",
        size: 6.0..18.0,
        work: 0.5..1.5,
        burst: 3.0..8.0,
        trend: 2.0..5.0,
        ..HELD_OUT
    },
    Family {
        name: "fading bursts",
        size: 25.0..50.0,
        burst: 1.5..2.5,
        trend: 0.2..0.5,
        ..HELD_OUT
    },
];

impl Family {
    /// Whether its rate of arrivals at least doubles in bursts.
    pub fn has_bursts(&self) -> bool {
        self.burst.start >= 2.0
    }

    /// A trace for a team's entry, whose calls also wait for its peers'. Its load is a third of the
    /// family's, so that a chain fits in the 50 replicas that an agent may have.
    pub fn team_trace(&self, seed: u64) -> Vec<Call> {
        Self { size: self.size.start / 3.0..self.size.end / 3.0, ..self.clone() }.trace(seed)
    }

    /// The trace of this seed.
    pub fn trace(&self, seed: u64) -> Vec<Call> {
        let salt =
            self.name.bytes().fold(0, |sum: u64, byte| sum.wrapping_mul(31) + u64::from(byte));
        let mut rng = Rng::with_seed(seed ^ salt << 8);
        let mut draw = |range: &Range<f64>| range.start * (range.end / range.start).powf(rng.f64());
        let [size, work, tail, wander, memory] =
            [&self.size, &self.work, &self.tail, &self.wander, &self.memory].map(&mut draw);
        let [burst, burst_seconds, burst_gap, clump, trend] =
            [&self.burst, &self.burst_seconds, &self.burst_gap, &self.clump, &self.trend]
                .map(&mut draw);

        let (mut calls, mut level, mut is_burst) = (Vec::new(), normal(&mut rng), false);
        let kept = (-1.0 / memory).exp();
        for second in (0..SECONDS).map(f64::from) {
            level = kept * level + (1.0 - kept * kept).sqrt() * normal(&mut rng);
            is_burst ^= rng.f64() < 1.0 / if is_burst { burst_seconds } else { burst_gap };
            let load = size
                * log_normal(level, wander)
                * trend.powf(second / f64::from(SECONDS) - 0.5)
                * if is_burst { burst } else { 1.0 };
            let mut at = 0.0;
            while let next @ ..1.0 = at + exponential(&mut rng) * work * clump / load {
                at = next;
                let mut delay = 0.0;
                loop {
                    let factor = log_normal(normal(&mut rng), tail).min(MAX_WORK_FACTOR);
                    calls.push(Call { at: second + at + delay, work: work * factor });
                    if rng.f64() < 1.0 / clump {
                        break;
                    }
                    delay = rng.f64();
                }
            }
        }
        sorted(calls.into_iter())
    }
}

fn exponential(rng: &mut Rng) -> f64 {
    -(1.0 - rng.f64()).ln()
}

fn normal(rng: &mut Rng) -> f64 {
    (2.0 * exponential(rng)).sqrt() * (TAU * rng.f64()).cos()
}

/// Turns a standard normal draw into a log-normal one whose mean is 1.
fn log_normal(normal: f64, sigma: f64) -> f64 {
    (sigma * normal - sigma * sigma / 2.0).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_has_the_traits_that_its_family_asks_for_and_depends_only_on_its_seed() {
        let exact = Family { size: 50.0..50.0, work: 5.0..5.0, wander: 1e-3..1e-3, ..STEADY };
        let load =
            |calls: &[Call]| calls.iter().map(|it| it.work).sum::<f64>() / f64::from(SECONDS);
        let clumped = Family { clump: 8.0..8.0, ..exact.clone() }.trace(1);
        for calls in [&exact.trace(1), &clumped] {
            assert!((47.0..53.0).contains(&load(calls)), "{}", load(calls));
        }
        let busiest = |calls: &[Call]| {
            calls.chunk_by(|a, b| a.at as u32 == b.at as u32).map(<[_]>::len).max()
        };
        assert!(busiest(&clumped) > busiest(&exact.trace(1)).map(|it| 2 * it));
        let growing = Family { trend: 9.0..9.0, ..exact.clone() }.trace(1);
        let (early, late) = growing.split_at(growing.partition_point(|it| it.at < 1800.0));
        assert!((2.8..3.2).contains(&(load(late) / load(early))));
        assert_eq!(load(&exact.trace(1)), load(&exact.trace(1)));
        assert_ne!(load(&exact.trace(1)), load(&exact.trace(2)));
    }
}

//! Divides new conversations between a version that is on trial and the others.

use std::time::Duration;

/// The bounds on the time between two probes.
const PROBE_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(8)];

/// Draws the conversations that go to the version on trial.
///
/// At 5%, exactly one of each twenty is drawn. Which one is left to chance, since every twentieth
/// might always be the same caller's.
#[derive(Debug, Default)]
pub struct Draw {
    percent: u32,
    /// The conversations that are left in this round, and how many of them are to be drawn.
    left: u32,
    to_draw: u32,
}

impl Draw {
    /// Whether the next conversation is drawn. `below` gives a random number below its argument.
    pub fn next(&mut self, percent: u32, below: impl FnOnce(u32) -> u32) -> bool {
        let percent = percent.min(100);
        if self.left == 0 || self.percent != percent {
            let round =
                (1..100).find(|round: &u32| (round * percent).is_multiple_of(100)).unwrap_or(100);
            *self = Self { percent, left: round, to_draw: round * percent / 100 };
        }
        let is_drawn = below(self.left) < self.to_draw;
        self.left -= 1;
        self.to_draw -= u32::from(is_drawn);
        is_drawn
    }
}

/// Limits the harm that a replica on trial can do before the daemon has judged it.
///
/// Once it has taken its allowance of conversations and served none, it gets only probes, ever more
/// rarely, until it serves one. So it does not matter whether it fails or hangs.
#[derive(Debug, Default)]
pub struct Brake {
    unserved: u32,
    /// When the allowance ran out, and when the last conversation was taken.
    ran_out_at: Duration,
    last_at: Duration,
}

impl Brake {
    /// Counts a conversation, if the replica may take it. An allowance of 0 means no limit.
    pub fn try_take(&mut self, allowance: u32, now: Duration) -> bool {
        let [least, most] = PROBE_PAUSES;
        let pause = (self.last_at.saturating_sub(self.ran_out_at) / 2).clamp(least, most);
        if allowance == 0 || self.unserved < allowance {
            self.ran_out_at = now;
        } else if now < self.last_at + pause {
            return false;
        }
        (self.unserved, self.last_at) = (self.unserved.saturating_add(1), now);
        true
    }

    /// Call it when the replica has served the first send of a conversation.
    pub fn release(&mut self) {
        self.unserved = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_hundred_has_the_exact_share_and_no_place_in_it_is_favoured() {
        let (mut draw, mut random) = (Draw::default(), fastrand::Rng::with_seed(1));
        for percent in [0, 1, 5, 33, 50, 100] {
            let mut next = |_| draw.next(percent, |below| random.u32(..below));
            let drawn: Vec<_> = (0..20_000).map(&mut next).collect();
            for hundred in drawn.chunks(100) {
                assert_eq!(hundred.iter().filter(|it| **it).count(), percent as usize);
            }
            let at_even_places = drawn.iter().step_by(2).filter(|it| **it).count();
            assert!(at_even_places.abs_diff(100 * percent as usize) <= 20 * percent as usize);
        }
    }

    #[test]
    fn a_replica_that_serves_nothing_gets_ever_rarer_probes_until_it_serves_one() {
        let (mut brake, at) = (Brake::default(), |tenths| Duration::from_millis(100) * tenths);
        let taken: Vec<_> = (0..350).filter(|tenths| brake.try_take(3, at(*tenths))).collect();
        assert_eq!(taken, [0, 1, 2, 12, 22, 32, 47, 70, 104, 155, 232, 312]);
        brake.release();
        assert_eq!([(); 4].map(|()| brake.try_take(3, at(350))), [true, true, true, false]);
    }
}

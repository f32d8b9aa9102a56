//! The statistical test of whether calls go badly more often on the new version than on the old.
//!
//! It compares only calls that began at about the same time, which it calls a batch. If the versions
//! are equally good, chance alone decides which of a batch's bad calls went to the new one, however
//! many there are. So an outage, or a caller with bad input, adds nothing to the score.
//!
//! The score is the logarithm of a likelihood ratio. By Ville's inequality, that of an equally good
//! version reaches `x` with a chance of at most e^-x, however often it is looked at.

/// The odds of a bad call are taken to be this many times higher, if they are higher at all.
const ODDS_RATIOS: [f64; 2] = [3.0, 30.0];
/// The score from which a difference is clear: a chance of 1 in 3,000.
pub(super) const CLEAR_SCORE: f64 = 8.0;
/// The same for 1 in 150.
pub(super) const LIKELY_SCORE: f64 = 5.0;
/// No batch adds more, so it takes three. The start and the end of an outage can each distort one.
const MAX_BATCH_SCORE: f64 = 3.5;
/// A batch is complete once the old version has this many calls in it.
const BATCH_CALLS: u64 = 4;

/// Some calls of one version.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Counts {
    pub(super) calls: u64,
    pub(super) bad: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Batch {
    pub(super) new: Counts,
    pub(super) old: Counts,
}

impl Counts {
    pub(super) fn bad_ratio(self) -> f64 {
        self.bad as f64 / self.calls.max(1) as f64
    }

    fn plus(self, other: Self) -> Self {
        Self { calls: self.calls + other.calls, bad: self.bad + other.bad }
    }
}

impl Batch {
    pub(super) fn sum(batches: impl IntoIterator<Item = Self>) -> Self {
        batches.into_iter().fold(Self::default(), Self::plus)
    }

    /// The same calls, for asking whether the old version is the worse.
    pub(super) fn swapped(self) -> Self {
        Self { new: self.old, old: self.new }
    }

    fn plus(self, other: Self) -> Self {
        Self { new: self.new.plus(other.new), old: self.old.plus(other.old) }
    }

    /// How much likelier the new version's bad calls are under `odds_ratio` than by chance, given
    /// the batch's totals. That is Fisher's noncentral hypergeometric distribution against the central one.
    fn score(self, odds_ratio: f64) -> f64 {
        let bad = self.new.bad + self.old.bad;
        let [new, old, total] = [self.new.calls, self.old.calls, bad].map(|it| it as f64);
        let (mut log_ways, mut by_chance, mut if_worse) = (0.0, f64::MIN, f64::MIN);
        for on_new in bad.saturating_sub(self.old.calls)..=bad.min(self.new.calls) {
            let x = on_new as f64;
            by_chance = add_logs(by_chance, log_ways);
            if_worse = add_logs(if_worse, log_ways + x * odds_ratio.ln());
            log_ways += ((new - x) * (total - x) / ((x + 1.0) * (old - total + x + 1.0))).ln();
        }
        self.new.bad as f64 * odds_ratio.ln() + by_chance - if_worse
    }
}

/// The logarithm of a sum, from those of its terms, which may be too large for a float.
fn add_logs(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

/// Joins consecutive seconds into batches. Each begins with a call of the new version.
pub(super) fn batches(seconds: impl Iterator<Item = Batch>) -> Vec<Batch> {
    let (mut complete, mut open) = (Vec::new(), Batch::default());
    for second in seconds {
        if open.new.calls + second.new.calls > 0 {
            open = open.plus(second);
        }
        if open.old.calls >= BATCH_CALLS {
            complete.push(std::mem::take(&mut open));
        }
    }
    complete.extend(Some(open).filter(|it| it.old.calls > 0));
    complete
}

/// It is above 0 if the new version looks worse.
pub(super) fn score(batches: &[Batch]) -> f64 {
    let under = |ratio| batches.iter().map(|it| it.score(ratio).min(MAX_BATCH_SCORE)).sum();
    ODDS_RATIOS.into_iter().map(under).fold(f64::MIN, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch([calls, bad]: [u64; 2], [old_calls, old_bad]: [u64; 2]) -> Batch {
        Batch { new: Counts { calls, bad }, old: Counts { calls: old_calls, bad: old_bad } }
    }

    #[test]
    fn a_batch_scores_its_likelihood_ratio() {
        // One bad call among 1 new and 9 old: 1/10 by chance, and 3/12 at three times the odds.
        // Two among 2 and 2: 1/6, and 9/22.
        for (batch, ratio) in [
            (batch([1, 1], [9, 0]), 2.5),
            (batch([1, 0], [9, 1]), 10.0 / 12.0),
            (batch([2, 2], [2, 0]), 54.0 / 22.0),
            (batch([50, 0], [950, 0]), 1.0),
            (batch([5000, 5000], [5000, 5000]), 1.0),
        ] {
            assert!((batch.score(3.0).exp() - ratio).abs() < 1e-9, "{batch:?}");
        }
    }

    #[test]
    fn it_takes_three_batches_however_large_they_are() {
        let bad = batch([1000, 1000], [1000, 0]);
        assert_eq!([2, 3].map(|count| score(&vec![bad; count]) >= CLEAR_SCORE), [false, true]);
    }
}

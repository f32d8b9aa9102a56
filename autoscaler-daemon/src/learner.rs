//! Weighs each batch of calls against each candidate knee.
//!
//! A candidate has to explain the differences within a batch, and the change since the last one.
//! For the second it keeps its own estimate of the agent's usual time, in a Kalman filter. That
//! time may jump at a fixed price, the same for all, so a slow provider speaks for no knee.

use std::{mem, time::Duration};

use kynomesh_proto::daemon::Cohort;

use crate::{
    evidence::{Batch, Overload, Usual, fit},
    knee::{CANDIDATES, Doubts, candidate},
};

/// A batch has at least this many calls, and spans these seconds and these calls' typical times.
const BATCH_CALLS: f64 = 25.0;
const BATCH_SECONDS: f64 = 2.0;
const BATCH_CALL_TIMES: f64 = 2.0;
/// How far the logarithm of the usual time wanders from one batch to the next.
const DRIFT: f64 = 0.07;
/// What it counts against a candidate that the usual time would have had to jump.
const JUMP: f64 = 4.0;
/// The most that one batch counts against a candidate.
const MOST_EVIDENCE: f64 = 5.0;
/// The same for slowing, when every knee that still fits needs a jump: calls that span one look so.
const MOST_EVIDENCE_IN_A_JUMP: f64 = 3.0;
/// A run of long calls raises the load by itself, and looks like slowing. So slowing counts less
/// than its absence.
const SLOWING_WEIGHT: f64 = 0.5;
/// What it takes to believe that a batch's calls waited their turn.
const QUEUE_EVIDENCE: f64 = 10.0;
/// Each batch's share in the running mean of the misfit, and the most misfit that is taken in.
const MISFIT_SHARE: f64 = 0.2;
const MOST_MISFIT: f64 = 10.0;

#[derive(Debug, Default)]
pub(crate) struct Learner {
    pub(crate) doubts: Doubts,
    /// The geometric mean of recent calls' durations.
    pub(crate) typical_seconds: Option<f64>,
    /// For each candidate, once a batch has been seen.
    usual: Vec<Usual>,
    /// How much more the best candidate leaves unexplained than chance would.
    misfit: f64,
    batch: Batch,
    batch_began: Option<Duration>,
}

impl Learner {
    pub(crate) fn add(&mut self, cohort: &Cohort, now: Duration) {
        self.batch.add(cohort);
        self.batch_began.get_or_insert(now);
    }

    /// Learns from the batch, if it is full.
    pub(crate) fn tick(&mut self, now: Duration) {
        let (Some(began), Some(typical)) = (self.batch_began, self.batch.typical_seconds()) else {
            return;
        };
        self.typical_seconds = Some(typical);
        let age = now.saturating_sub(began).as_secs_f64();
        if self.batch.calls() >= BATCH_CALLS && age >= BATCH_SECONDS.max(BATCH_CALL_TIMES * typical)
        {
            self.batch_began = None;
            self.learn();
        }
    }

    fn learn(&mut self) {
        let batch = mem::take(&mut self.batch);
        let [shared, queued] = [Overload::Shared, Overload::Queued].map(|overload| {
            let points = batch.points(overload);
            let fits: Vec<_> =
                (0..CANDIDATES).map(|index| fit(&points, candidate(index))).collect();
            (least(fits.iter().map(|(_, error)| *error)), fits)
        });
        let for_a_queue = (shared.0 - queued.0) / (2.0 * self.misfit.max(1.0));
        let (error, fits) = if for_a_queue > QUEUE_EVIDENCE { queued } else { shared };
        // When no knee fits, something else has changed, and the batch counts for less.
        let misfit = (error + 1.0) / batch.levels();
        self.misfit += MISFIT_SHARE * (misfit.min(MOST_MISFIT) - self.misfit);
        let noise = misfit.max(self.misfit).max(1.0);

        self.usual.resize(CANDIDATES, Usual::UNKNOWN);
        let (mut costs, mut has_jumped) = (Vec::new(), true);
        for (index, (usual, (seen, error))) in self.usual.iter_mut().zip(fits).enumerate() {
            let surprise = follow(usual, Usual { variance: seen.variance * noise, ..seen });
            has_jumped &= surprise == JUMP || self.doubts.rules_out(index);
            costs.push(error / (2.0 * noise) + surprise);
        }
        let most = if has_jumped { MOST_EVIDENCE_IN_A_JUMP } else { MOST_EVIDENCE };
        let least = least(costs.iter().copied());
        let best = costs.iter().position(|cost| *cost == least).unwrap_or(0);
        self.doubts.add(costs.iter().enumerate().map(|(index, cost)| {
            let (weight, most) =
                if index > best { (SLOWING_WEIGHT, most) } else { (1.0, MOST_EVIDENCE) };
            (weight * (cost - least)).min(most)
        }));
    }
}

/// Moves the estimate toward what was seen, and returns how surprising that was.
fn follow(usual: &mut Usual, seen: Usual) -> f64 {
    let (gap, prior) = (seen.mean - usual.mean, usual.variance + DRIFT * DRIFT);
    let surprise = gap * gap / (2.0 * (prior + seen.variance));
    let gain = if surprise > JUMP { 1.0 } else { prior / (prior + seen.variance) };
    *usual = Usual { mean: usual.mean + gain * gap, variance: gain * seen.variance };
    surprise.min(JUMP)
}

fn least(figures: impl Iterator<Item = f64>) -> f64 {
    figures.fold(f64::INFINITY, f64::min)
}

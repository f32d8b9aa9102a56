//! Learns the knee by scoring each candidate against each batch of calls.
//!
//! A candidate has to explain the differences in duration within a batch, and the change since the
//! last batch. For the second, each candidate has a Kalman filter that estimates the agent's
//! baseline time. That time may also jump, for a penalty that is the same for all candidates, so a
//! model provider that slows down favours none of them.

use std::{mem, time::Duration};

use kynomesh_proto::daemon::{Cohort, Survival};

use super::{
    early_evidence,
    evidence::{Baseline, Batch, OverloadModel, fit},
    knee::{CANDIDATES, EarlyEvidence, Knee, KneeBasis, KneePenalties, candidate},
    life_table::{LifeTable, MEMORY_SECONDS},
};

/// A batch is full when it has this many calls, and has lasted both this many seconds and this many
/// times a typical call's duration.
const BATCH_CALLS: f64 = 25.0;
const BATCH_SECONDS: f64 = 2.0;
const BATCH_CALL_DURATIONS: f64 = 2.0;
/// The standard deviation of the change in the log baseline time from one batch to the next.
const BASELINE_NOISE: f64 = 0.07;
/// The penalty for a candidate that needs a jump in the baseline time to explain a batch.
const JUMP_PENALTY: f64 = 4.0;
/// The largest penalty that one batch can give a candidate.
const MAX_BATCH_PENALTY: f64 = 5.0;
/// A lower limit for candidates above the best, when every remaining candidate needs a jump. Calls
/// from before a jump, beside those from after it, look like a slowdown under load.
const MAX_BATCH_PENALTY_IN_A_JUMP: f64 = 2.2;
/// From this confidence on, that limit lasts while calls from before the jump may still be reported.
/// Below it, a jump more likely shows that the knee is wrong.
const TRUSTED_CONFIDENCE: f64 = 0.7;
/// A run of long calls raises the load by itself, and looks like a slowdown. So evidence of a
/// slowdown gets less weight than evidence of none.
const SLOWDOWN_WEIGHT: f64 = 0.5;
/// How much better the queued model must fit a batch to be chosen over the shared model.
const QUEUE_EVIDENCE: f64 = 10.0;
/// Each batch's weight in the moving average of the misfit, and the cap on one batch's misfit.
const MISFIT_WEIGHT: f64 = 0.2;
const MAX_MISFIT: f64 = 10.0;
/// Calls reach a batch only after they have ended, up to this many typical calls after their start.
const DELAY_CALL_DURATIONS: f64 = 6.0;
/// A peer that was slow counts for that delay, and this many seconds more.
const PEER_SECONDS: f64 = 3.0;
/// A peer that lacks replicas for less of a call's time than this hardly slows it.
const SLOW_PEER_SHARE: f64 = 0.5;

#[derive(Debug, Default)]
pub(crate) struct Learner {
    pub(crate) penalties: KneePenalties,
    /// The geometric mean of recent calls' durations.
    pub(crate) typical_seconds: Option<f64>,
    /// Each candidate's baseline time. Empty until the first batch.
    baseline: Vec<Baseline>,
    /// The best candidate's residual error, relative to what noise alone would leave.
    misfit: f64,
    batch: Batch,
    batch_began: Option<Duration>,
    /// The typical duration in the last full batch.
    last_batch_seconds: f64,
    /// The second until which [`MAX_BATCH_PENALTY_IN_A_JUMP`] applies.
    jump_ends: f64,
    /// The recent share of the time in which a peer has lacked replicas, and when that was last too much.
    slow_peer_share: f64,
    slow_peer_at: Option<Duration>,
    /// These two are emptied whenever the knee is learned.
    life_table: LifeTable,
    early: EarlyEvidence,
}

impl Learner {
    pub(crate) fn add(&mut self, cohort: &Cohort, now: Duration) {
        self.batch.add(cohort);
        self.batch_began.get_or_insert(now);
    }

    pub(crate) fn add_survival(&mut self, survival: &Survival) {
        self.life_table.add(survival);
    }

    pub(crate) fn knee(&self) -> Knee {
        self.penalties.knee(self.early)
    }

    /// With what the early evidence has proven, since the life table is not saved.
    pub(crate) fn penalties_to_save(&self) -> KneePenalties {
        let is_assumed = matches!(self.knee().basis, KneeBasis::AtLeast(_));
        self.penalties.with_none_below(if is_assumed { self.early.proven } else { 0.0 })
    }

    /// Call it about once a second.
    pub(crate) fn note_peers(&mut self, is_one_slow: bool, now: Duration) {
        let seconds = self.typical_seconds.unwrap_or(1.0).max(1.0);
        self.slow_peer_share += (f64::from(is_one_slow) - self.slow_peer_share) / seconds;
        if self.slow_peer_share > SLOW_PEER_SHARE {
            self.slow_peer_at = Some(now);
        }
    }

    /// Learns from the batch, if it is full. `waiting_share` is as for [`fit`].
    pub(crate) fn tick(&mut self, now: Duration, waiting_share: f64) {
        if self.life_table.tick() {
            self.read_life_table(now, waiting_share);
        }
        let (Some(began), Some(typical)) = (self.batch_began, self.batch.typical_seconds()) else {
            return;
        };
        self.typical_seconds = Some(typical);
        let age = now.saturating_sub(began).as_secs_f64();
        if self.batch.calls() >= BATCH_CALLS
            && age >= BATCH_SECONDS.max(BATCH_CALL_DURATIONS * typical)
        {
            self.batch_began = None;
            let span = age + PEER_SECONDS + DELAY_CALL_DURATIONS * typical;
            let since = |at| now.saturating_sub(at).as_secs_f64();
            self.learn(now, self.slow_peer_at.is_some_and(|at| since(at) < span), waiting_share);
            self.last_batch_seconds = typical;
        }
    }

    fn read_life_table(&mut self, now: Duration, waiting_share: f64) {
        if self.knee().basis == KneeBasis::Learned {
            (self.life_table, self.early) = Default::default();
            return;
        }
        self.early = early_evidence::read(&self.life_table, waiting_share, self.early.proven);
        // While the table remembers a slow peer, a slowdown may be that peer's.
        if self.slow_peer_at.is_some_and(|at| now.saturating_sub(at).as_secs_f64() < MEMORY_SECONDS)
        {
            self.early.slowdown_at = None;
        }
    }

    /// With a slow peer, a slowdown may be that peer's, so only evidence of none is taken.
    fn learn(&mut self, now: Duration, had_slow_peer: bool, waiting_share: f64) {
        let batch = mem::take(&mut self.batch);
        let [shared, queued] = [OverloadModel::Shared, OverloadModel::Queued].map(|overload| {
            let points = batch.points(overload);
            let fits: Vec<_> = (0..CANDIDATES)
                .map(|index| fit(&points, candidate(index), waiting_share))
                .collect();
            (minimum(fits.iter().map(|(_, error)| *error)), fits)
        });
        let queue_evidence = (shared.0 - queued.0) / (2.0 * self.misfit.max(1.0));
        let (error, fits) = if queue_evidence > QUEUE_EVIDENCE { queued } else { shared };
        // If no candidate fits well, something other than load has changed, so the batch gets less
        // weight.
        let misfit = (error + 1.0) / batch.levels();
        self.misfit += MISFIT_WEIGHT * (misfit.min(MAX_MISFIT) - self.misfit);
        let noise = misfit.max(self.misfit).max(1.0);

        self.baseline.resize(CANDIDATES, Baseline::UNKNOWN);
        // The return from such a slowdown would otherwise look like one that load had caused.
        let kept = had_slow_peer.then(|| self.baseline.clone());
        let (mut costs, mut has_jumped) = (Vec::new(), true);
        for (index, (baseline, (seen, error))) in self.baseline.iter_mut().zip(fits).enumerate() {
            let penalty =
                update_baseline(baseline, Baseline { variance: seen.variance * noise, ..seen });
            has_jumped &= penalty == JUMP_PENALTY || self.penalties.rules_out(index);
            costs.push(error / (2.0 * noise) + penalty);
        }
        if has_jumped {
            let is_trusted = self.knee().confidence >= TRUSTED_CONFIDENCE;
            let delay =
                if is_trusted { DELAY_CALL_DURATIONS * self.last_batch_seconds } else { 0.0 };
            self.jump_ends = self.jump_ends.max(now.as_secs_f64() + delay);
        }
        let limit = match kept {
            Some(baseline) => {
                self.baseline = baseline;
                0.0
            }
            None if now.as_secs_f64() <= self.jump_ends => MAX_BATCH_PENALTY_IN_A_JUMP,
            None => MAX_BATCH_PENALTY,
        };
        let least = minimum(costs.iter().copied());
        let best = costs.iter().position(|cost| *cost == least).unwrap_or(0);
        self.penalties.add(costs.iter().enumerate().map(|(index, cost)| {
            let (weight, limit) =
                if index > best { (SLOWDOWN_WEIGHT, limit) } else { (1.0, MAX_BATCH_PENALTY) };
            (weight * (cost - least)).min(limit)
        }));
    }
}

/// One step of the Kalman filter: moves the estimate toward `seen`, and returns the penalty for the
/// difference.
fn update_baseline(baseline: &mut Baseline, seen: Baseline) -> f64 {
    let (gap, prior) =
        (seen.mean - baseline.mean, baseline.variance + BASELINE_NOISE * BASELINE_NOISE);
    let penalty = gap * gap / (2.0 * (prior + seen.variance));
    let gain = if penalty > JUMP_PENALTY { 1.0 } else { prior / (prior + seen.variance) };
    *baseline = Baseline { mean: baseline.mean + gain * gap, variance: gain * seen.variance };
    penalty.min(JUMP_PENALTY)
}

fn minimum(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::INFINITY, f64::min)
}

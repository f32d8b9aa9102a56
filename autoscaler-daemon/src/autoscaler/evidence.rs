//! Measures how well a batch of finished calls fits a candidate knee.
//!
//! Up to its knee K, a replica serves a call in its baseline time. With n calls in flight beyond
//! that, it takes n / K times as long. So on logarithmic axes, duration against load is flat and
//! then rises with slope 1. The knee is the K for which that shape fits best.
//!
//! Calls are grouped by the load at their start, which cannot depend on their own duration.
//! Grouping by the mean load while they ran would bias long calls toward the middle levels.

use std::collections::BTreeMap;

use kynomesh_proto::daemon::Cohort;

/// How far a real agent's mean log duration may be from the model, however many calls are seen.
const MODEL_ERROR: f64 = 0.03;
/// The prior for the variance of log durations, and its weight as a number of calls.
const PRIOR_VARIANCE: (f64, f64) = (0.5, 4.0);

/// How an agent handles calls beyond its knee. The two differ only while the load changes.
#[derive(Clone, Copy)]
pub(crate) enum OverloadModel {
    /// All calls run, more slowly. A call's n is the mean load while it ran.
    Shared,
    /// Calls wait in a queue. A call's n is the load at its start.
    Queued,
}

/// Cohorts from all replicas, by load level.
#[derive(Clone, Debug, Default)]
pub(crate) struct Batch(BTreeMap<u32, Cohort>);

/// A cohort's means, and their weight in a fit.
pub(crate) struct Point {
    pub(crate) calls: u64,
    pub(crate) log_load: f64,
    pub(crate) log_seconds: f64,
    weight: f64,
}

/// An estimate of the logarithm of the baseline time: a call's duration below the knee.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Baseline {
    pub(crate) mean: f64,
    pub(crate) variance: f64,
}

impl Baseline {
    pub(crate) const UNKNOWN: Self = Self { mean: 0.0, variance: 1e6 };
}

impl Batch {
    pub(crate) fn add(&mut self, more: &Cohort) {
        self.0.entry(more.level).or_default().add(more);
    }

    pub(crate) fn calls(&self) -> f64 {
        self.sum(|cohort| cohort.calls as f64)
    }

    pub(crate) fn levels(&self) -> f64 {
        self.0.len() as f64
    }

    /// The geometric mean of the durations.
    pub(crate) fn typical_seconds(&self) -> Option<f64> {
        (self.calls() > 0.0).then(|| (self.sum(|cohort| cohort.log_seconds) / self.calls()).exp())
    }

    pub(crate) fn points(&self, overload: OverloadModel) -> Vec<Point> {
        let squared_deviations =
            self.sum(|it| it.log_seconds_squared - it.log_seconds.powi(2) / it.calls as f64);
        let (prior, prior_weight) = PRIOR_VARIANCE;
        let variance = (squared_deviations.max(0.0) + prior * prior_weight)
            / (self.calls() - self.levels() + prior_weight);
        let point = |cohort: &Cohort| {
            let calls = cohort.calls as f64;
            Point {
                calls: cohort.calls,
                log_load: match overload {
                    OverloadModel::Shared => cohort.log_load / calls,
                    OverloadModel::Queued => cohort.load_at_start().ln(),
                },
                log_seconds: cohort.log_seconds / calls,
                weight: 1.0 / (variance / calls + MODEL_ERROR * MODEL_ERROR),
            }
        };
        self.0.values().map(point).collect()
    }

    fn sum(&self, of: impl Fn(&Cohort) -> f64) -> f64 {
        self.0.values().map(of).sum()
    }
}

/// Fits the points to a knee. Returns the baseline time, and the weighted sum of squared residuals.
///
/// The agent's own load does not slow the `waiting_share` of a call's time in which it waits for peers.
pub(crate) fn fit(points: &[Point], knee: f64, waiting_share: f64) -> (Baseline, f64) {
    let log_knee = knee.ln();
    let baseline = |point: &Point| match point.log_load - log_knee {
        ..=0.0 => point.log_seconds,
        log_overload => point.log_seconds - ((1.0 - waiting_share) * log_overload.exp_m1()).ln_1p(),
    };
    let weight: f64 = points.iter().map(|point| point.weight).sum();
    let mean = points.iter().map(|point| point.weight * baseline(point)).sum::<f64>() / weight;
    let error = points.iter().map(|point| point.weight * (baseline(point) - mean).powi(2)).sum();
    (Baseline { mean, variance: 1.0 / weight }, error)
}

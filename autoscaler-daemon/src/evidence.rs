//! What a batch of finished calls says about each knee that the agent might have.
//!
//! Up to its knee K, a replica serves a call in its usual time. With n calls in flight beyond that,
//! it takes n / K times as long. So on logarithmic axes, duration against load is flat and then
//! rises with slope 1, and the knee is where that hinge fits best.
//!
//! Calls are grouped by the load at their start, which cannot depend on their own length. Grouping
//! by the load while they ran would put the long ones in the middle.

use std::collections::BTreeMap;

use kynomesh_proto::daemon::Cohort;

/// How far a real agent's mean log duration may be from the model, however many calls are seen.
const MODEL_ERROR: f64 = 0.03;
/// The variance of log durations that is assumed at first, and how many calls that is worth.
const PRIOR_VARIANCE: (f64, f64) = (0.5, 4.0);

/// What an agent does with calls beyond its knee. It matters only while the load changes.
#[derive(Clone, Copy)]
pub(crate) enum Overload {
    /// All run, more slowly. A call's n is the mean while it ran.
    Shared,
    /// They wait their turn. A call's n is the load that it found.
    Queued,
}

/// Cohorts from all replicas, by level.
#[derive(Clone, Debug, Default)]
pub(crate) struct Batch(BTreeMap<u32, Cohort>);

/// A cohort's means, and how far they can be trusted.
pub(crate) struct Point {
    pub(crate) calls: u64,
    pub(crate) log_load: f64,
    pub(crate) log_seconds: f64,
    weight: f64,
}

/// An estimate of the logarithm of the usual time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usual {
    pub(crate) mean: f64,
    pub(crate) variance: f64,
}

impl Usual {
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

    pub(crate) fn points(&self, overload: Overload) -> Vec<Point> {
        let spread =
            self.sum(|it| it.log_seconds_squared - it.log_seconds.powi(2) / it.calls as f64);
        let (assumed, worth) = PRIOR_VARIANCE;
        let variance = (spread.max(0.0) + assumed * worth) / (self.calls() - self.levels() + worth);
        let point = |cohort: &Cohort| {
            let calls = cohort.calls as f64;
            Point {
                calls: cohort.calls,
                log_load: match overload {
                    Overload::Shared => cohort.log_load / calls,
                    Overload::Queued => cohort.load_at_start().ln(),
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

/// The usual time if this were the knee, and the weighted squares of what that leaves unexplained.
pub(crate) fn fit(points: &[Point], knee: f64) -> (Usual, f64) {
    let log_knee = knee.ln();
    let usual = |point: &Point| point.log_seconds - (point.log_load - log_knee).max(0.0);
    let weight: f64 = points.iter().map(|point| point.weight).sum();
    let mean = points.iter().map(|point| point.weight * usual(point)).sum::<f64>() / weight;
    let error = points.iter().map(|point| point.weight * (usual(point) - mean).powi(2)).sum();
    (Usual { mean, variance: 1.0 / weight }, error)
}

//! One replica's throughput against its load, measured and fitted, for the dashboard's chart.

use std::{mem, time::Duration};

use kynomesh_proto::daemon::Cohort;
use serde::Serialize;

use super::evidence::{Batch, OverloadModel, fit};

/// A call stays in the curve for at least this long, and at most twice as long.
const WINDOW: Duration = Duration::from_secs(300);
/// A load level with fewer calls than this is too noisy to show.
const MIN_CALLS: u64 = 3;

/// Recent calls, in two overlapping batches so that old calls can be dropped.
#[derive(Debug, Default)]
pub(crate) struct RecentCalls {
    all: Batch,
    newer: Batch,
    rotated_at: Duration,
}

/// The chart's data. Throughput rises with load up to the knee, where it levels off at the knee
/// divided by `usual_seconds`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Curve {
    usual_seconds: Option<f64>,
    /// Pairs of calls in flight and calls a second. The second follows from Little's law.
    measured: Vec<[f64; 2]>,
}

impl RecentCalls {
    pub(crate) fn tick(&mut self, now: Duration) {
        if now.saturating_sub(self.rotated_at) >= WINDOW {
            (self.all, self.rotated_at) = (mem::take(&mut self.newer), now);
        }
    }

    pub(crate) fn add(&mut self, cohort: &Cohort) {
        self.all.add(cohort);
        self.newer.add(cohort);
    }

    pub(crate) fn curve(&self, knee: f64) -> Curve {
        let [shared, queued] = [OverloadModel::Shared, OverloadModel::Queued].map(|overload| {
            let points = self.all.points(overload);
            (fit(&points, knee, 0.0), points)
        });
        let ((baseline, _), points) = if queued.0.1 < shared.0.1 { queued } else { shared };
        let reliable = points.iter().filter(|point| point.calls >= MIN_CALLS);
        let mut measured: Vec<_> =
            reliable.map(|it| [it.log_load.exp(), (it.log_load - it.log_seconds).exp()]).collect();
        measured.sort_by(|a, b| a[0].total_cmp(&b[0]));
        Curve { usual_seconds: (!measured.is_empty()).then(|| baseline.mean.exp()), measured }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn throughput_levels_off_at_the_knee() {
        let mut recent = RecentCalls::default();
        assert_eq!(recent.curve(4.0).usual_seconds, None);
        for (level, seconds) in [(1u32, 0.5f64), (4, 0.5), (7, 0.875)] {
            let (log, log_load) = (seconds.ln(), 10.0 * f64::from(level).ln());
            let cohort = Cohort {
                level,
                calls: 10,
                log_seconds: 10.0 * log,
                log_seconds_squared: 10.0 * log * log,
                log_load,
            };
            recent.add(&cohort);
        }
        let Curve { usual_seconds, measured } = recent.curve(4.0);
        assert!((usual_seconds.unwrap() - 0.5).abs() < 1e-6);
        assert_eq!(
            measured.iter().map(|it| it.map(f64::round)).collect::<Vec<_>>(),
            [[1., 2.], [4., 8.], [7., 8.]]
        );
        for (now, points) in [(WINDOW, 3), (2 * WINDOW, 0)] {
            recent.tick(now);
            assert_eq!(recent.curve(4.0).measured.len(), points);
        }
    }
}

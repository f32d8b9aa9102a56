//! One replica's throughput against its load: what recent calls have shown, and the learned shape.

use std::{mem, time::Duration};

use kynomesh_proto::daemon::Cohort;
use serde::Serialize;

use crate::evidence::{Batch, Overload, fit};

/// Calls count for this long, or up to twice as long.
const RECENT: Duration = Duration::from_secs(300);
/// Fewer calls than this at one load say little.
const LEAST_CALLS: u64 = 3;

#[derive(Debug, Default)]
pub(crate) struct RecentCalls {
    all: Batch,
    newer: Batch,
    turned: Duration,
}

/// Throughput rises with load up to the knee, where it is the knee over `usual_seconds`.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Curve {
    usual_seconds: Option<f64>,
    /// Calls in flight, and calls a second by Little's law.
    measured: Vec<[f64; 2]>,
}

impl RecentCalls {
    pub(crate) fn tick(&mut self, now: Duration) {
        if now.saturating_sub(self.turned) >= RECENT {
            (self.all, self.turned) = (mem::take(&mut self.newer), now);
        }
    }

    pub(crate) fn add(&mut self, cohort: &Cohort) {
        self.all.add(cohort);
        self.newer.add(cohort);
    }

    pub(crate) fn curve(&self, knee: f64) -> Curve {
        let [shared, queued] = [Overload::Shared, Overload::Queued].map(|overload| {
            let points = self.all.points(overload);
            (fit(&points, knee), points)
        });
        let ((usual, _), points) = if queued.0.1 < shared.0.1 { queued } else { shared };
        let sure = points.iter().filter(|point| point.calls >= LEAST_CALLS);
        let mut measured: Vec<_> =
            sure.map(|it| [it.log_load.exp(), (it.log_load - it.log_seconds).exp()]).collect();
        measured.sort_by(|a, b| a[0].total_cmp(&b[0]));
        Curve { usual_seconds: (!measured.is_empty()).then(|| usual.mean.exp()), measured }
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
        for (now, points) in [(RECENT, 3), (2 * RECENT, 0)] {
            recent.tick(now);
            assert_eq!(recent.curve(4.0).measured.len(), points);
        }
    }
}

//! What one agent's brokers report of their writes to the journal.

use std::{collections::HashMap, time::Duration};

use kynomesh_proto::daemon::JournalReport;
use kynomesh_recent_map::RecentMap;

/// A report says nothing of the present after this long.
const REPORT_LIFETIME: Duration = Duration::from_secs(5);
/// How many brokers' drop counts are remembered.
const DROPPERS: usize = 4096;

pub(super) struct Writers {
    /// The sum over all brokers, those that have gone too.
    pub(super) dropped: u64,
    /// Each broker's part of that. It outlasts a silence, so that no drop is counted twice.
    counted: RecentMap<u64, u64>,
    /// By the broker's id, with its time.
    latest: HashMap<u64, (JournalReport, Duration)>,
}

impl Default for Writers {
    fn default() -> Self {
        let counted = RecentMap::new(DROPPERS, Duration::MAX);
        Self { dropped: 0, counted, latest: HashMap::new() }
    }
}

impl Writers {
    /// A broker's first report counts in full, since its drops may have come while no daemon ran.
    pub(super) fn on_report(&mut self, broker: u64, report: JournalReport, now: Duration) {
        let new = report.dropped.saturating_sub(self.counted.get(broker).unwrap_or(0));
        if new > 0 {
            self.dropped = self.dropped.saturating_add(new);
            self.counted.insert(broker, report.dropped);
        }
        self.latest.insert(broker, (report, now));
    }

    pub(super) fn expire(&mut self, now: Duration) {
        self.latest.retain(|_, (_, at)| now.saturating_sub(*at) < REPORT_LIFETIME);
    }

    pub(super) fn lag_seconds(&self) -> f64 {
        self.latest.values().map(|(report, _)| report.lag_seconds).fold(0.0, f64::max)
    }

    pub(super) fn failing(&self) -> u32 {
        self.latest.values().filter(|(report, _)| report.is_unreachable).count() as u32
    }
}

//! What one agent's brokers report of their writes to the journal.

use std::{collections::HashMap, time::Duration};

use kynomesh_load::meter::SIBLING_TIMEOUT;
use kynomesh_proto::daemon::{JournalReport, LoadReport};
use kynomesh_recent_map::RecentMap;

/// A report says nothing of the present after this long.
const REPORT_LIFETIME: Duration = Duration::from_secs(5);
/// A shorter lag is usual, and is over long before the next report.
const BEHIND_SECONDS: f64 = 1.0;
/// How many brokers' drop counts are remembered.
const DROPPERS: usize = 4096;

pub(super) struct Writers {
    /// The sum over all brokers, those that have gone too.
    pub(super) dropped: u64,
    /// Each broker's part of that. It outlasts a silence, so that no drop is counted twice.
    counted: RecentMap<u64, u64>,
    /// Brokers that have vanished while they were behind, and so could not count what they lost.
    pub(super) vanished: u64,
    /// The time of each broker's last report, if it was behind then.
    behind: HashMap<u64, Duration>,
    /// By the broker's id, with its time.
    latest: HashMap<u64, (JournalReport, Duration)>,
}

impl Default for Writers {
    fn default() -> Self {
        let counted = RecentMap::new(DROPPERS, Duration::MAX);
        Self { dropped: 0, counted, vanished: 0, behind: HashMap::new(), latest: HashMap::new() }
    }
}

impl Writers {
    /// A broker's first report counts in full, since its drops may have come while no daemon ran.
    pub(super) fn on_report(&mut self, load: &LoadReport, now: Duration) {
        let (broker, report) = (load.id, load.journal.unwrap_or_default());
        let new = report.dropped.saturating_sub(self.counted.get(broker).unwrap_or(0));
        if new > 0 {
            self.dropped = self.dropped.saturating_add(new);
            self.counted.insert(broker, report.dropped);
        }
        match report.lag_seconds >= BEHIND_SECONDS && !load.has_ended {
            true => self.behind.insert(broker, now),
            false => self.behind.remove(&broker),
        };
        self.latest.insert(broker, (report, now));
    }

    pub(super) fn expire(&mut self, now: Duration) {
        let gone = self.behind.extract_if(|_, at| now.saturating_sub(*at) >= SIBLING_TIMEOUT);
        self.vanished += gone.count() as u64;
        self.latest.retain(|_, (_, at)| now.saturating_sub(*at) < REPORT_LIFETIME);
    }

    pub(super) fn lag_seconds(&self) -> f64 {
        self.latest.values().map(|(report, _)| report.lag_seconds).fold(0.0, f64::max)
    }

    pub(super) fn failing(&self) -> u32 {
        self.latest.values().filter(|(report, _)| report.is_unreachable).count() as u32
    }
}

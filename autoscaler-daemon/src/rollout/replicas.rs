//! The replicas of an agent by their version, as their brokers last reported them.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_proto::daemon::LoadReport;

use super::activity::inflight;
use crate::autoscaler::replicas::MISSING_AFTER;

/// Each broker's last report and its time, by the broker's id.
#[derive(Default)]
pub(super) struct Replicas(BTreeMap<u64, (LoadReport, Duration)>);

/// Sums over some replicas that do not drain.
#[derive(Clone, Default)]
pub(super) struct ReplicaSums {
    pub(super) ready: u32,
    pub(super) inflight: u32,
    /// The version of any of them.
    pub(super) version: String,
    /// Whether any has a broker that follows no split.
    pub(super) lacks_split: bool,
}

impl Replicas {
    /// Returns the same broker's last report.
    pub(super) fn add(&mut self, report: &LoadReport, now: Duration) -> Option<LoadReport> {
        let kept = LoadReport {
            version: report.version.clone(),
            ready: report.ready,
            draining: report.draining,
            work: report.work.clone(),
            trial: report.trial.clone(),
            ..LoadReport::default()
        };
        self.0.insert(report.id, (kept, now)).map(|(before, _)| before)
    }

    pub(super) fn expire(&mut self, now: Duration) {
        self.0.retain(|_, (_, at)| now.saturating_sub(*at) <= MISSING_AFTER);
    }

    /// Each last report, with its time.
    pub(super) fn reports(&self) -> impl Iterator<Item = (&LoadReport, Duration)> {
        self.0.values().map(|(report, at)| (report, *at))
    }

    /// Whether a replica of this version runs, even if it drains.
    pub(super) fn has(&self, version: &str) -> bool {
        self.reports().any(|(report, _)| report.version == version)
    }

    /// How many ready replicas have reported since `since`.
    pub(super) fn ready_since(&self, since: Duration) -> u32 {
        self.reports().filter(|(report, at)| report.ready && *at >= since).count() as u32
    }

    pub(super) fn sum(&self, has_version: impl Fn(&str) -> bool) -> ReplicaSums {
        let mut sums = ReplicaSums::default();
        for (report, _) in self.reports().filter(|(it, _)| !it.draining && has_version(&it.version))
        {
            sums.ready += u32::from(report.ready);
            sums.inflight = sums.inflight.saturating_add(inflight(report));
            sums.version.clone_from(&report.version);
            sums.lacks_split |= report.trial.is_none();
        }
        sums
    }
}

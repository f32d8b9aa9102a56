//! Turns each broker's running totals into what has happened since its last report.

use std::{collections::HashMap, time::Duration};

use kynomesh_api::ReplicaCost;
use kynomesh_proto::{
    daemon::{Cohort, LoadReport, Traffic, Work},
    meter::REPORT_PERIOD,
};

use crate::ReplicaLoad;

/// A replica that has been silent for longer is missing.
const FRESH: Duration = REPORT_PERIOD.saturating_mul(3);
/// Until then, its next report still yields all that happened meanwhile.
const REMEMBERED: Duration = Duration::from_secs(60);
/// The meter has fewer levels than this.
const MOST_COHORTS: usize = 128;

/// One agent's brokers, by name.
#[derive(Debug, Default)]
pub(crate) struct Replicas(HashMap<String, Replica>);

#[derive(Debug)]
struct Replica {
    last: LoadReport,
    heard: Duration,
    inflight: f64,
    refused_per_second: f64,
}

/// What happened on a replica between two reports.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) cohorts: Vec<Cohort>,
    pub(crate) transports: Vec<(String, Traffic)>,
}

/// The sum over the replicas that are reporting.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) inflight: f64,
    pub(crate) refused_per_second: f64,
    /// Those that are not draining.
    pub(crate) serving: u32,
    pub(crate) reporting: u32,
}

impl Replicas {
    pub(crate) fn hear(&mut self, report: LoadReport, now: Duration) -> News {
        let idle = Work::default();
        let work = report.work.as_ref().unwrap_or(&idle);
        let (mut inflight, mut refused_per_second) = (f64::from(work.inflight), 0.0);
        let mut news = News::default();
        // A first report, or one from a broker that has restarted, is only a baseline.
        if let Some(Replica { last, .. }) = self.0.get(&report.replica)
            && let seconds @ 1e-3.. = report.uptime_seconds - last.uptime_seconds
        {
            let before = last.work.as_ref().unwrap_or(&idle);
            let mean = (work.call_seconds - before.call_seconds) / seconds;
            inflight = if (0.0..=u32::MAX.into()).contains(&mean) { mean } else { inflight };
            refused_per_second = work.refused.saturating_sub(before.refused) as f64 / seconds;
            news =
                News { cohorts: new_cohorts(work, before), transports: new_traffic(&report, last) };
        }
        let name = report.replica.clone();
        self.0.insert(name, Replica { last: report, heard: now, inflight, refused_per_second });
        news
    }

    pub(crate) fn load(&mut self, now: Duration) -> Load {
        self.0.retain(|_, replica| now.saturating_sub(replica.heard) < REMEMBERED);
        let mut load = Load::default();
        for replica in self.fresh(now) {
            load.inflight += replica.inflight;
            load.refused_per_second += replica.refused_per_second;
            load.serving += u32::from(!replica.last.draining);
            load.reporting += 1;
        }
        load
    }

    /// What would be lost with each replica that is reporting, by name. A task outweighs any
    /// number of contexts.
    pub(crate) fn costs(&self, now: Duration) -> Vec<ReplicaCost> {
        let cost = |report: &LoadReport| {
            let tasks = report
                .work
                .as_ref()
                .map_or(0, |work| work.inflight)
                .saturating_add(report.interrupted_tasks);
            ReplicaCost {
                name: report.replica.clone(),
                cost: 100 * tasks.min(1_000_000) + report.active_contexts.min(99),
            }
        };
        let mut costs: Vec<_> =
            self.reports(now).filter(|report| !report.draining).map(cost).collect();
        costs.sort_by(|a, b| a.name.cmp(&b.name));
        costs
    }

    pub(crate) fn each(&self, now: Duration) -> Vec<ReplicaLoad> {
        let load = |Replica { last, inflight, .. }: &Replica| {
            let state = match (last.draining, last.ready) {
                (true, _) => "draining",
                (_, true) => "ready",
                _ => "unready",
            };
            ReplicaLoad { name: last.replica.clone(), inflight: *inflight, state: state.to_owned() }
        };
        let mut loads: Vec<_> = self.fresh(now).map(load).collect();
        loads.sort_by(|a, b| a.name.cmp(&b.name));
        loads
    }

    /// Whether this is the first report to tell that its broker's drain was cut.
    pub(crate) fn tells_of_a_cut(&self, report: &LoadReport) -> bool {
        report.cut_requests > 0
            && self.0.get(&report.replica).is_none_or(|it| it.last.cut_requests == 0)
    }

    /// The latest report of each replica that is reporting.
    pub(crate) fn reports(&self, now: Duration) -> impl Iterator<Item = &LoadReport> {
        self.fresh(now).map(|replica| &replica.last)
    }

    fn fresh(&self, now: Duration) -> impl Iterator<Item = &Replica> {
        self.0.values().filter(move |replica| now.saturating_sub(replica.heard) <= FRESH)
    }
}

fn new_cohorts(now: &Work, before: &Work) -> Vec<Cohort> {
    let new = |now: &Cohort| {
        let before =
            before.cohorts.iter().find(|it| it.level == now.level).copied().unwrap_or_default();
        let new = Cohort {
            level: now.level,
            calls: now.calls.checked_sub(before.calls).filter(|calls| *calls > 0)?,
            log_seconds: now.log_seconds - before.log_seconds,
            log_seconds_squared: now.log_seconds_squared - before.log_seconds_squared,
            log_load: now.log_load - before.log_load,
        };
        // No real call has a logarithm this large, and one NaN would spoil all that is learned.
        let sums = [new.log_seconds, new.log_seconds_squared, new.log_load];
        sums.iter().all(|sum| sum.abs() < 1000.0 * new.calls as f64).then_some(new)
    };
    now.cohorts.iter().take(MOST_COHORTS).filter_map(new).collect()
}

fn new_traffic(now: &LoadReport, before: &LoadReport) -> Vec<(String, Traffic)> {
    let new = |(transport, now): (&String, &Traffic)| {
        let before = before.transports.get(transport).copied().unwrap_or_default();
        let new = Traffic {
            inflight: now.inflight,
            requests: now.requests.saturating_sub(before.requests),
            stream_messages: now.stream_messages.saturating_sub(before.stream_messages),
        };
        (transport.clone(), new)
    };
    now.transports.iter().map(new).collect()
}

//! Turns each broker's cumulative counters into the load since its last report.

use std::{collections::HashMap, time::Duration};

use kynomesh_api::ReplicaCost;
use kynomesh_proto::{
    daemon::{Cohort, Conversations, LoadReport, Traffic, Work},
    meter::REPORT_PERIOD,
};
use serde::{Deserialize, Serialize};

/// A replica whose last report is older than this counts as missing.
pub(crate) const MISSING_AFTER: Duration = REPORT_PERIOD.saturating_mul(3);
/// How long a missing replica's counters are kept. A report within this time loses no calls.
pub(crate) const FORGET_AFTER: Duration = Duration::from_secs(60);
/// Bounds the work that one report can cause. A real broker has fewer load levels than this.
const MAX_COHORTS: usize = 128;

/// One agent's brokers, by name.
#[derive(Debug, Default)]
pub(crate) struct ReplicaTracker(HashMap<String, Replica>);

#[derive(Debug)]
struct Replica {
    last: LoadReport,
    reported_at: Duration,
    inflight: f64,
    refused_per_second: f64,
    /// The waits that have ended between its last two reports, and their seconds.
    waits: (u64, f64),
}

/// What happened on a replica between two reports.
#[derive(Default)]
pub(crate) struct ReportDelta {
    pub(crate) cohorts: Vec<Cohort>,
    pub(crate) transports: Vec<(String, Traffic)>,
}

/// The sum over the replicas that are reporting.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TotalLoad {
    pub(crate) inflight: f64,
    pub(crate) refused_per_second: f64,
    /// Calls in queues, and those among them that a free slot would serve.
    pub(crate) waiting: u32,
    pub(crate) lacking_slots: u32,
    /// The mean length of the waits that have just ended, if any has.
    pub(crate) wait_seconds: Option<f64>,
    /// Replicas that are reporting and not draining.
    pub(crate) serving: u32,
    pub(crate) reporting: u32,
}

/// One replica at one moment.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaLoad {
    /// Its name.
    pub name: String,
    /// Its sends in flight, as the mean between its last two reports.
    pub inflight: f64,
    /// `ready`, `unready`, `retiring` or `draining`.
    pub state: String,
    /// Its live conversations.
    #[serde(default)]
    pub conversations: u32,
    /// While it retires: the most seconds for which it will still wait for them.
    pub retiring_seconds_left: Option<u32>,
    /// The last three in words, such as "retiring, 3 conversations, at most 12 min left".
    #[serde(default)]
    pub description: String,
    /// The version of the spec that it was started from, if its broker says.
    #[serde(default)]
    pub version: String,
}

fn describe(
    state: &str,
    Conversations { live, retiring_seconds_left, .. }: Conversations,
) -> String {
    let conversations = match live {
        0 => String::new(),
        1 => ", 1 conversation".to_owned(),
        _ => format!(", {live} conversations"),
    };
    let left = match retiring_seconds_left {
        None => String::new(),
        Some(seconds @ ..60) => format!(", at most {} s left", seconds + 1),
        Some(seconds) => format!(", at most {} min left", seconds / 60 + 1),
    };
    format!("{state}{conversations}{left}")
}

impl ReplicaTracker {
    pub(crate) fn on_report(&mut self, report: LoadReport, now: Duration) -> ReportDelta {
        let idle = Work::default();
        let work = report.work.as_ref().unwrap_or(&idle);
        let (mut inflight, mut refused_per_second) = (f64::from(work.inflight), 0.0);
        let (mut delta, mut waits) = (ReportDelta::default(), (0, 0.0));
        // A broker's first report, also after a restart, has nothing to be compared with.
        if let Some(Replica { last, .. }) = self.0.get(&report.replica)
            && let seconds @ 1e-3.. = report.uptime_seconds - last.uptime_seconds
        {
            let before = last.work.as_ref().unwrap_or(&idle);
            let mean = (work.call_seconds - before.call_seconds) / seconds;
            inflight = if (0.0..=u32::MAX.into()).contains(&mean) { mean } else { inflight };
            refused_per_second = work.refused.saturating_sub(before.refused) as f64 / seconds;
            if let Some((queue, before)) = report.queue.as_ref().zip(last.queue.as_ref()) {
                waits = (
                    queue.waits.saturating_sub(before.waits),
                    queue.wait_seconds - before.wait_seconds,
                );
            }
            delta = ReportDelta {
                cohorts: new_cohorts(work, before),
                transports: new_traffic(&report, last),
            };
        }
        let name = report.replica.clone();
        self.0.insert(
            name,
            Replica { last: report, reported_at: now, inflight, refused_per_second, waits },
        );
        delta
    }

    pub(crate) fn load(&mut self, now: Duration) -> TotalLoad {
        self.0.retain(|_, replica| now.saturating_sub(replica.reported_at) < FORGET_AFTER);
        let (mut load, mut waits, mut seconds) = (TotalLoad::default(), 0.0, 0.0);
        for replica in self.reporting(now) {
            if let Some(queue) = &replica.last.queue {
                load.waiting = load.waiting.saturating_add(queue.length);
                load.lacking_slots = load.lacking_slots.saturating_add(queue.lacking_slots);
            }
            (waits, seconds) = (waits + replica.waits.0 as f64, seconds + replica.waits.1);
            load.inflight += replica.inflight;
            load.refused_per_second += replica.refused_per_second;
            load.serving += u32::from(!replica.last.draining);
            load.reporting += 1;
        }
        TotalLoad { wait_seconds: Some(seconds / waits).filter(|it| it.is_finite()), ..load }
    }

    /// The cost of removing each replica that is reporting, sorted by name. One task costs more
    /// than any number of contexts.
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

    pub(crate) fn loads(&self, now: Duration) -> Vec<ReplicaLoad> {
        let load = |Replica { last, inflight, .. }: &Replica| {
            let conversations = last.conversations.unwrap_or_default();
            let state = match (last.draining, last.ready) {
                _ if conversations.retiring_seconds_left.is_some() => "retiring",
                (true, _) => "draining",
                (_, true) => "ready",
                _ => "unready",
            };
            ReplicaLoad {
                name: last.replica.clone(),
                inflight: *inflight,
                state: state.to_owned(),
                conversations: conversations.live,
                retiring_seconds_left: conversations.retiring_seconds_left,
                description: describe(state, conversations),
                version: last.version.clone(),
            }
        };
        let mut loads: Vec<_> = self.reporting(now).map(load).collect();
        loads.sort_by(|a, b| a.name.cmp(&b.name));
        loads
    }

    /// Whether this is its broker's first report of requests that the drain deadline cut off.
    pub(crate) fn is_first_report_of_cut_drain(&self, report: &LoadReport) -> bool {
        report.cut_requests > 0
            && self.0.get(&report.replica).is_none_or(|it| it.last.cut_requests == 0)
    }

    /// The latest report of each replica that is reporting.
    pub(crate) fn reports(&self, now: Duration) -> impl Iterator<Item = &LoadReport> {
        self.reporting(now).map(|replica| &replica.last)
    }

    fn reporting(&self, now: Duration) -> impl Iterator<Item = &Replica> {
        self.0
            .values()
            .filter(move |replica| now.saturating_sub(replica.reported_at) <= MISSING_AFTER)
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
        // Drop impossible values: no real call has a logarithm this large, and one NaN would
        // corrupt everything that has been learned.
        let sums = [new.log_seconds, new.log_seconds_squared, new.log_load];
        sums.iter().all(|sum| sum.abs() < 1000.0 * new.calls as f64).then_some(new)
    };
    now.cohorts.iter().take(MAX_COHORTS).filter_map(new).collect()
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

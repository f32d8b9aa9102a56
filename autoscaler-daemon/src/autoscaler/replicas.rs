//! Turns each broker's cumulative counters into the load since its last report.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use kynomesh_api::ReplicaCost;
use kynomesh_load::meter::REPORT_PERIOD;
use kynomesh_proto::daemon::{Cohort, LoadReport, Loads, Survival, Traffic, Work};

use super::backlog::ReplicaLoad;

/// A replica whose last report is older than this counts as missing.
pub(crate) const MISSING_AFTER: Duration = REPORT_PERIOD.saturating_mul(3);
/// How long a missing replica's counters are kept. A report within this time loses no calls.
pub(crate) const FORGET_AFTER: Duration = Duration::from_secs(60);
/// Bounds the work that one report can cause. A real broker has fewer load levels than this.
const MAX_COHORTS: usize = 128;
/// A report period, less what its timer may be off by.
const MIN_SPAN: Duration = REPORT_PERIOD.saturating_sub(Duration::from_millis(100));
/// A real broker sends fewer reports than this in one period.
const MAX_MARKS: usize = 32;
/// A replica's count of new calls fades over this many seconds.
const NEW_CALL_SECONDS: f64 = 3.0;

/// One agent's brokers, by name.
#[derive(Debug, Default)]
pub(crate) struct ReplicaTracker(HashMap<String, Replica>);

#[derive(Debug)]
struct Replica {
    last: LoadReport,
    reported_at: Duration,
    /// Its counters at each recent report, back to one that is a period older than the last.
    marks: VecDeque<Mark>,
    /// Each of these is a mean over the time between the first and the last of those.
    inflight: f64,
    begun_per_second: f64,
    refused_per_second: f64,
    shed_per_second: f64,
    /// The waits that have ended in that time, and their seconds.
    waits: (u64, f64),
    /// A fading sum of the calls that it has begun.
    new_calls: f64,
}

#[derive(Clone, Copy, Debug)]
struct Mark {
    uptime_seconds: f64,
    call_seconds: f64,
    begun: u64,
    refused: u64,
    shed: u64,
    waits: (u64, f64),
}

/// What happened on a replica between two reports.
#[derive(Default)]
pub(crate) struct ReportDelta {
    pub(crate) cohorts: Vec<Cohort>,
    pub(crate) survival: Option<Survival>,
    pub(crate) begun: Loads,
    pub(crate) shed: Loads,
    pub(crate) transports: Vec<(String, Traffic)>,
    pub(crate) abandoned_contexts: u64,
}

/// The sum over the replicas that are reporting.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TotalLoad {
    pub(crate) inflight: f64,
    pub(crate) begun_per_second: f64,
    /// At the cap, and by the agent itself.
    pub(crate) refused_per_second: f64,
    pub(crate) shed_per_second: f64,
    /// Calls in queues, and those among them that a free slot would serve.
    pub(crate) waiting: u32,
    pub(crate) lacking_slots: u32,
    /// The mean length of the waits that have just ended, if any has.
    pub(crate) wait_seconds: Option<f64>,
    /// Replicas that are reporting and not draining.
    pub(crate) serving: u32,
    pub(crate) reporting: u32,
}

impl ReplicaTracker {
    pub(crate) fn on_report(&mut self, report: LoadReport, now: Duration) -> ReportDelta {
        // A broker's first report, also after a restart, has nothing to be compared with.
        let known = self.0.remove(&report.replica);
        let known = known.filter(|it| it.last.uptime_seconds < report.uptime_seconds);
        let delta = known.as_ref().map(|it| delta_between(&it.last, &report)).unwrap_or_default();
        let earlier_calls = known.as_ref().map_or(0.0, |it| {
            it.new_calls
                * (-now.saturating_sub(it.reported_at).as_secs_f64() / NEW_CALL_SECONDS).exp()
        });
        let new_calls = earlier_calls + delta.begun.calls as f64;
        let marks = known.map(|it| it.marks).unwrap_or_default();
        self.0.insert(report.replica.clone(), Replica::new(report, marks, new_calls, now));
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
            load.begun_per_second += replica.begun_per_second;
            load.refused_per_second += replica.refused_per_second;
            load.shed_per_second += replica.shed_per_second;
            load.serving += u32::from(!replica.last.draining);
            load.reporting += 1;
        }
        TotalLoad { wait_seconds: Some(seconds / waits).filter(|it| it.is_finite()), ..load }
    }

    /// The cost of removing each replica that is reporting, sorted by name.
    pub(crate) fn costs(&self, now: Duration) -> Vec<ReplicaCost> {
        let cost =
            |it: &LoadReport| ReplicaCost { name: it.replica.clone(), cost: removal_cost(it) };
        let mut costs: Vec<_> =
            self.reports(now).filter(|report| !report.draining).map(cost).collect();
        costs.sort_by(|a, b| a.name.cmp(&b.name));
        costs
    }

    /// The latest report of each replica that is reporting, with its mean load.
    pub(crate) fn loads(&self, now: Duration) -> impl Iterator<Item = (&LoadReport, f64)> {
        self.reporting(now).map(|replica| (&replica.last, replica.inflight))
    }

    /// Each replica that is reporting.
    pub(super) fn each_load(
        &self,
        now: Duration,
        is_cordoned: impl Fn(&str) -> bool,
    ) -> Vec<ReplicaLoad<'_>> {
        let each = self.reporting(now).map(|it| ReplicaLoad {
            name: &it.last.replica,
            inflight: it.inflight,
            new_calls: it.new_calls,
            takes_work: it.last.ready && !is_cordoned(&it.last.replica),
        });
        each.collect()
    }

    /// The latest report of each replica that has not been told to go, and whether all of those are
    /// recent. `existing` are the names that the backend lists, if it does.
    pub(crate) fn staying(
        &self,
        existing: Option<&[String]>,
        now: Duration,
    ) -> (Vec<&LoadReport>, bool) {
        let staying = self.0.values().filter(|it| {
            !it.last.draining && existing.is_none_or(|names| names.contains(&it.last.replica))
        });
        let are_recent = staying.clone().all(|it| it.is_reporting(now));
        (staying.map(|it| &it.last).collect(), are_recent)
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
        self.0.values().filter(move |replica| replica.is_reporting(now))
    }
}

/// One task costs more than any number of contexts.
pub(super) fn removal_cost(report: &LoadReport) -> u32 {
    let inflight = report.work.as_ref().map_or(0, |work| work.inflight);
    let tasks = inflight.saturating_add(report.interrupted_tasks);
    100 * tasks.min(1_000_000) + report.active_contexts.min(99)
}

impl Replica {
    fn is_reporting(&self, now: Duration) -> bool {
        now.saturating_sub(self.reported_at) <= MISSING_AFTER
    }

    /// A broker also reports at once when something urgent changes. The means still cover a whole
    /// period, since one over a tenth of a second would be mostly noise.
    fn new(
        last: LoadReport,
        mut marks: VecDeque<Mark>,
        new_calls: f64,
        reported_at: Duration,
    ) -> Self {
        let (idle, queue) = (Work::default(), last.queue.as_ref());
        let work = last.work.as_ref().unwrap_or(&idle);
        let now = Mark {
            uptime_seconds: last.uptime_seconds,
            call_seconds: work.call_seconds,
            begun: work.begun.unwrap_or_default().calls,
            refused: work.refused,
            shed: work.shed.unwrap_or_default().calls,
            waits: queue.map_or((0, 0.0), |it| (it.waits, it.wait_seconds)),
        };
        let period_ago = now.uptime_seconds - MIN_SPAN.as_secs_f64();
        while marks.len() > MAX_MARKS
            || marks.get(1).is_some_and(|it| it.uptime_seconds <= period_ago)
        {
            marks.pop_front();
        }
        let before = marks.front().copied().unwrap_or(now);
        marks.push_back(now);
        let seconds = (now.uptime_seconds - before.uptime_seconds).max(1e-3);
        let mean = Some((now.call_seconds - before.call_seconds) / seconds);
        let mean = mean.filter(|mean| marks.len() > 1 && (0.0..=u32::MAX.into()).contains(mean));
        Self {
            inflight: mean.unwrap_or(work.inflight.into()),
            begun_per_second: now.begun.saturating_sub(before.begun) as f64 / seconds,
            refused_per_second: now.refused.saturating_sub(before.refused) as f64 / seconds,
            shed_per_second: now.shed.saturating_sub(before.shed) as f64 / seconds,
            waits: (now.waits.0.saturating_sub(before.waits.0), now.waits.1 - before.waits.1),
            new_calls,
            last,
            reported_at,
            marks,
        }
    }
}

fn delta_between(before: &LoadReport, now: &LoadReport) -> ReportDelta {
    let idle = Work::default();
    let [old, new] = [before, now].map(|report| report.work.as_ref().unwrap_or(&idle));
    let abandoned = |it: &LoadReport| it.conversations.unwrap_or_default().abandoned_contexts;
    ReportDelta {
        abandoned_contexts: abandoned(now).saturating_sub(abandoned(before)),
        cohorts: new_cohorts(new, old),
        survival: new.survival.clone(),
        begun: new.begun.unwrap_or_default().minus(old.begun.unwrap_or_default()),
        shed: new.shed.unwrap_or_default().minus(old.shed.unwrap_or_default()),
        transports: new_traffic(now, before),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_comes_early_still_gives_the_mean_of_a_whole_period() {
        let mut tracker = ReplicaTracker::default();
        // One call is in flight, but for a spike of 11 with 5 refusals in the last tenth of a second.
        for (uptime_seconds, call_seconds, refused) in
            [(1.0, 1.0, 0), (2.0, 2.0, 0), (2.9, 2.9, 0), (3.0, 4.0, 5)]
        {
            let work = Some(Work { call_seconds, refused, ..Work::default() });
            tracker.on_report(
                LoadReport { uptime_seconds, work, ..LoadReport::default() },
                Duration::ZERO,
            );
        }
        let load = tracker.load(Duration::ZERO);
        assert_eq!((load.inflight, load.refused_per_second), (2.0, 5.0));
    }
}

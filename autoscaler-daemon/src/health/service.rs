//! Watches whether an agent's callers are served, in each way but the sends that simply fail.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_proto::daemon::{HeldCalls, LoadReport};

use super::{
    overdue::{Running, ServedHistory},
    service_log::{Entry, ServiceLog, UnservedCalls, sum},
    unserved::Service,
};

/// A send shows that the agent is at work once it has run for so long, and for twice the 95th
/// percentile of those that have lately ended.
const MIN_WORK_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct ServiceMonitor {
    log: ServiceLog,
    history: ServedHistory,
    /// When each replica has last served a send.
    served_at: BTreeMap<String, Duration>,
}

/// The cause of each kind of trouble that holds.
pub(super) struct ServiceTroubles<'a> {
    /// With the replicas that have them.
    pub(super) hung_sends: Option<(String, Vec<&'a str>)>,
    pub(super) agent_failures: Option<String>,
    pub(super) broker_failures: Option<String>,
    pub(super) refusals: Option<String>,
    pub(super) denials: Option<String>,
}

/// What is shown whether or not it is trouble.
#[derive(Clone, Debug, Default)]
pub(crate) struct ServiceFigures {
    pub(crate) unserved: Vec<UnservedCalls>,
    pub(crate) refused_per_second: f64,
    pub(crate) overdue_sends: u64,
    pub(crate) oldest_send: Duration,
}

impl ServiceMonitor {
    /// `before` is the same broker's last report.
    pub(super) fn on_report(
        &mut self,
        before: Option<&LoadReport>,
        report: &LoadReport,
        now: Duration,
    ) {
        self.history.add(before, report);
        let Some(entry) = before.map(|before| Entry::between(before, report, now)) else { return };
        if entry.served > 0 {
            self.served_at.insert(report.replica.clone(), now);
        }
        self.log.add(entry);
    }

    pub(super) fn on_activator_report(
        &mut self,
        before: &HeldCalls,
        report: &HeldCalls,
        now: Duration,
    ) {
        self.log.add(Entry::of_activator(before, report, now));
    }

    /// Forgets old calls, and the replicas that are no longer known.
    pub(super) fn expire(&mut self, is_known: impl Fn(&str) -> bool, now: Duration) {
        self.log.expire(now);
        self.served_at.retain(|replica, _| is_known(replica));
    }

    /// Takes the last report of each replica that serves, and the 95th percentile of recent sends.
    pub(super) fn assess<'a>(
        &'a self,
        reports: impl Iterator<Item = &'a LoadReport>,
        p95: Duration,
        now: Duration,
    ) -> (ServiceTroubles<'a>, ServiceFigures) {
        let running = |report: &'a LoadReport| Running {
            report,
            served_ago: self.served_at.get(&report.replica).map(|at| now.saturating_sub(*at)),
        };
        let (replicas, limit): (Vec<_>, _) = (reports.map(running).collect(), self.history.limit());
        let working_ages = MIN_WORK_TIME.max(2 * p95)..limit;
        let mut versions = BTreeMap::<&str, bool>::new();
        for replica in &replicas {
            *versions.entry(&replica.report.version).or_default() |=
                replica.ages().any(|(age, _)| working_ages.contains(&age));
        }
        // A version that has gone says nothing of the agent's health.
        let is_present =
            |it: &&Entry| it.version.as_deref().is_none_or(|it| versions.contains_key(it));
        let entries = self.log.entries().filter(is_present).collect();
        let service = Service { now, entries, versions: versions.into_iter().collect() };
        let troubles = ServiceTroubles {
            hung_sends: self.history.hung_sends(&replicas, &self.log, now),
            agent_failures: service.agent_failures(),
            broker_failures: service.broker_failures(),
            refusals: service.refusals(),
            denials: service.denials(),
        };
        let ages = replicas.iter().flat_map(Running::ages);
        let figures = ServiceFigures {
            unserved: self.log.unserved(),
            refused_per_second: self.log.refused_per_second(now),
            overdue_sends: sum(replicas.iter().map(|it| it.older_than(limit))),
            oldest_send: ages.map(|(age, _)| age).max().unwrap_or_default(),
        };
        (troubles, figures)
    }
}

//! Gathers the facts about one agent, from its brokers' reports and its AgentDeploy.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kynomesh_api::{AgentDeploy, AgentDeployPhase, AgentDeployStatus, Verdict};
use kynomesh_proto::daemon::{HeldCalls, LoadReport};

use super::{
    calls::{CallCounts, CallLog, REFUSAL_WINDOW, RecentCalls},
    service::{ServiceFigures, ServiceMonitor},
    verdict::{Facts, ReplicaFacts, verdict},
};
use crate::autoscaler::replicas::{FORGET_AFTER, MISSING_AFTER};

/// How long a replica may take to become ready, beyond what its `startupProbe` allows.
const START_TIME: Duration = Duration::from_secs(90);
/// How long brokers may take to find a new daemon.
const RECONNECT_TIME: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct HealthMonitor {
    replicas: BTreeMap<String, Replica>,
    log: CallLog,
    service: ServiceMonitor,
    first_assessed_at: Option<Duration>,
    last_ready: u32,
    reports_missing: Since,
    lacks_replicas: Since,
    saturated: Since,
    /// Why the agent is looping, which takes all agents' sends to tell. Set it before an assessment.
    pub(crate) looping: Option<String>,
}

/// The result of one assessment.
#[derive(Clone, Debug)]
pub(crate) struct Health {
    pub(crate) verdict: Verdict,
    /// Whether a peer that fails or is slow could cause that verdict.
    pub(super) may_come_from_peer: bool,
    /// The agent at which that trouble seems to begin, if it is another.
    pub(crate) troubled_peer: Option<String>,
    pub(crate) recent: Option<RecentCalls>,
    pub(crate) service: ServiceFigures,
}

struct Replica {
    last: LoadReport,
    reported_at: Duration,
    was_ready: bool,
    unready: Since,
}

/// When a condition began to hold, if it holds.
#[derive(Default)]
struct Since(Option<Duration>);

impl Since {
    fn update(&mut self, holds: bool, now: Duration) {
        self.0 = self.0.or(Some(now)).filter(|_| holds);
    }

    fn elapsed(&self, now: Duration) -> Option<Duration> {
        self.0.map(|since| now.saturating_sub(since))
    }
}

impl Replica {
    fn is_reporting(&self, now: Duration) -> bool {
        now.saturating_sub(self.reported_at) <= MISSING_AFTER
    }

    fn is_serving(&self, now: Duration) -> bool {
        self.is_reporting(now) && !self.last.draining
    }
}

impl HealthMonitor {
    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) {
        let old = self.replicas.remove(&report.replica).filter(|old| old.last.id == report.id);
        old.iter().for_each(|old| self.log.add(&old.last, report, now));
        self.service.on_report(old.as_ref().map(|it| &it.last), report, now);
        let (was_ready, mut unready) = old.map(|it| (it.was_ready, it.unready)).unwrap_or_default();
        unready.update(was_ready && !report.ready, now);
        let was_ready = was_ready || report.ready;
        let replica = Replica { last: report.clone(), reported_at: now, was_ready, unready };
        self.replicas.insert(report.replica.clone(), replica);
    }

    /// `before` is the same activator's last report.
    pub(crate) fn on_activator_report(
        &mut self,
        before: &HeldCalls,
        report: &HeldCalls,
        now: Duration,
    ) {
        self.service.on_activator_report(before, report, now);
    }

    /// Call it about once a second. `is_saturated` says whether the agent has more load than
    /// capacity and may not grow. `now` is the time since 1970.
    pub(crate) fn assess(
        &mut self,
        deploy: &AgentDeploy,
        is_saturated: bool,
        now: Duration,
    ) -> Health {
        self.replicas.retain(|_, it| now.saturating_sub(it.reported_at) < FORGET_AFTER);
        self.log.expire(now);
        self.service.expire(|name| self.replicas.contains_key(name), now);
        let status = deploy.status.clone().unwrap_or_default();
        let (desired, ready) = (deploy.spec.replicas(), status.ready_replicas.unwrap_or(0));
        self.first_assessed_at.get_or_insert(now);

        let serving = self.replicas.values().filter(|it| it.is_serving(now)).count() as u32;
        let expected = if self.silent(now).is_empty() { ready.min(desired) } else { desired };
        self.reports_missing.update(serving < expected, now);
        self.lacks_replicas.update(ready < desired && ready <= self.last_ready, now);
        self.last_ready = ready;
        self.saturated.update(is_saturated, now);

        // A version that has gone says nothing of the agent's health.
        let reports = self.replicas.values().filter(|it| it.is_serving(now)).map(|it| &it.last);
        let versions: BTreeSet<_> = reports.clone().map(|it| &it.version).collect();
        let recent = self.log.recent(now, |sample| versions.contains(&sample.version));
        let offered = self.log.samples().take_while(|sample| sample.at + REFUSAL_WINDOW > now);
        let startup = deploy.spec.agent.container.startup_seconds().unsigned_abs();
        let start_timeout = START_TIME + Duration::from_secs(startup.into());
        let has_waited = ready == 0 || self.lacks_replicas.elapsed(now) >= Some(start_timeout);
        let recent_calls = RecentCalls::of(&recent);
        let p95 = Duration::from_secs_f64(recent_calls.map_or(0.0, |it| it.p95_seconds));
        let (troubles, service) = self.service.assess(reports, p95, now);
        let (verdict, may_come_from_peer) = verdict(&Facts {
            desired,
            ready,
            replicas: self.replica_facts(now),
            silent: self.silent(now),
            reports_missing_for: self.reports_missing.elapsed(now),
            is_daemon_new: self.is_daemon_new(now),
            lacks_replicas_for: self.lacks_replicas.elapsed(now),
            start_timeout,
            saturated_for: self.saturated.elapsed(now),
            recent: CallCounts::sum(recent.iter().copied()),
            offered: CallCounts::sum(offered),
            service: troubles,
            last_exit: status
                .last_exit
                .as_ref()
                .map(|exit| (exit, now.saturating_sub(exit.at.0.as_duration().unsigned_abs()))),
            pod_problem: pod_problem(&status, has_waited),
            rollout: status.rollout.as_ref(),
            looping: self.looping.as_deref(),
        });
        Health { verdict, may_come_from_peer, troubled_peer: None, recent: recent_calls, service }
    }

    fn is_daemon_new(&self, now: Duration) -> bool {
        self.first_assessed_at.is_none_or(|at| now < at + RECONNECT_TIME)
    }

    fn silent(&self, now: Duration) -> Vec<&str> {
        let silent =
            self.replicas.iter().filter(|(_, it)| !it.is_reporting(now) && !it.last.draining);
        silent.map(|(name, _)| name.as_str()).collect()
    }

    fn replica_facts(&self, now: Duration) -> Vec<ReplicaFacts<'_>> {
        let serving = self.replicas.iter().filter(|(_, it)| it.is_serving(now));
        let recent = self.log.recent_by_replica(now);
        let facts = serving.map(|(name, Replica { last, unready, .. })| ReplicaFacts {
            name,
            version: &last.version,
            recent: recent.get(name.as_str()).copied().unwrap_or_default(),
            failures_in_a_row: last.results.as_ref().map_or(0, |it| it.failures_in_a_row),
            unready_for: unready.elapsed(now),
        });
        facts.collect()
    }
}

fn pod_problem(status: &AgentDeployStatus, has_waited: bool) -> Option<&str> {
    match status.reason.as_deref()? {
        // The verdict has its own words for these.
        "CrashLoopBackOff" | "RolloutHalted" => None,
        // The cluster may be adding a node.
        "Unschedulable" if !has_waited => None,
        _ => status.message.as_deref().filter(|_| status.phase == Some(AgentDeployPhase::Failed)),
    }
}

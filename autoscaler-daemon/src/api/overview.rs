//! The JSON overview of a set, which the dashboard and `kynomesh status` show.

use std::time::Duration;

use kynomesh_api::{Peer, ProcessExit, RolloutStatus, Verdict};
use kynomesh_proto::daemon::LoadReport;
use serde::{Deserialize, Serialize};

use super::replica_load::ReplicaLoad;
use crate::{
    agent_state::AgentState,
    agents::AgentTable,
    autoscaler::{agent::Autoscaler, history::ScaleEvent, knee::KneeBasis},
    callers::CallerTraffic,
    config::Config,
    health::{calls::RecentCalls, service_log::UnservedCalls},
    journal::summary::JournalSummary,
};

/// A whole set at one moment.
#[derive(Debug, Deserialize, Serialize)]
pub struct Overview {
    /// Its name.
    pub set: String,
    /// Its namespace.
    pub namespace: String,
    /// Seconds since 1970, by the daemon's clock.
    pub at: u64,
    /// Whether it runs under `kynomesh up`, and not on a cluster.
    #[serde(default, rename = "isLocal")]
    pub is_local: bool,
    /// Its agents: first those where trouble begins, then those with a `troubled_peer`, and then the
    /// others. Each group is sorted by name.
    pub agentdeploys: Vec<Summary>,
    /// Its journal, if it has one.
    pub journal: Option<JournalSummary>,
}

/// One agent at one moment.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its short name.
    pub name: String,
    /// How it is doing. Absent until the daemon has first judged it.
    pub verdict: Option<Verdict>,
    /// The agent at which its trouble seems to begin, if that is one which it calls, directly or not.
    pub troubled_peer: Option<String>,
    /// How its latest sends have turned out, if there were any.
    pub recent_calls: Option<RecentCalls>,
    /// The calls that have gone unserved in other ways, the most frequent of late first.
    #[serde(default)]
    pub unserved: Vec<UnservedCalls>,
    /// Sends in flight that have run far longer than any that it has served.
    #[serde(default)]
    pub overdue_sends: u64,
    /// The age of its oldest send in flight, rounded down by up to a fifth.
    #[serde(default)]
    pub oldest_send_seconds: u64,
    /// Its latest rollout.
    pub rollout: Option<RolloutStatus>,
    /// The latest exit of a process of one of its present replicas, without that process's output.
    pub last_exit: Option<ProcessExit>,
    /// Whether callers from outside reach it.
    pub is_entry: bool,
    /// The agents that it may call. Their URLs are left out, since a URL may hold a password.
    pub peers: Vec<Peer>,
    /// Who really calls it. That is known only in a set that has `security`.
    pub callers: Vec<CallerTraffic>,
    /// Calls of the last seconds that were refused at some limit, or given up in a queue.
    pub refused_per_second: f64,
    /// Sends in flight over all replicas, as the mean between their last two reports.
    pub inflight: f64,
    /// Calls that wait for a slot, or for the agent to wake.
    pub waiting: u32,
    /// The mean length of the waits for a slot that have ended between those reports, if any has.
    pub wait_seconds: Option<f64>,
    /// The knee that the autoscaler's decisions are based on.
    pub knee: f64,
    /// The highest load that has shown no slowdown. Absent once the knee is learned or set.
    pub knee_at_least: Option<f64>,
    /// How closely the knee is known, from 0 to 1.
    pub confidence: f64,
    /// Sends in flight, divided by the knee times the ready replicas that are not cordoned.
    pub saturation: f64,
    /// The replica count that the autoscaler wants. It includes those that are cordoned.
    pub desired_replicas: u32,
    /// Replicas that get traffic.
    pub ready_replicas: u32,
    /// Brokers that are reporting.
    pub reporting_replicas: u32,
    /// Why the autoscaler wants that count.
    pub reason: String,
    /// The upper bound on that count. Absent when autoscaling is disabled.
    pub max_replicas: Option<u32>,
    /// Whether an idle context keeps its replica, by `conversations.holdIdle` and what is learned.
    #[serde(default)]
    pub holds_idle: bool,
    /// The replicas that are reporting, sorted by name.
    pub replicas: Vec<ReplicaLoad>,
    /// Recent changes of the replica count, latest first.
    pub decisions: Vec<ScaleEvent>,
}

impl Overview {
    pub(crate) fn of(config: &Config, agents: &AgentTable) -> Self {
        let (now, all) = (agents.now(), agents.lock());
        let mut agentdeploys: Vec<_> =
            all.iter().filter_map(|(name, agent)| Summary::of(name, agent, now)).collect();
        agentdeploys.sort_by_key(|it| (!it.is_in_trouble(), it.troubled_peer.is_some()));
        Self {
            set: config.set.clone(),
            namespace: config.namespace.clone(),
            at: now.as_secs(),
            is_local: config.run_dir.is_some(),
            agentdeploys,
            journal: config.journal.as_ref().map(|_| agents.journal().summary()),
        }
    }
}

impl Summary {
    fn is_in_trouble(&self) -> bool {
        self.verdict.as_ref().is_some_and(|it| it.state.is_trouble())
    }

    pub(crate) fn of(name: &str, agent: &AgentState, now: Duration) -> Option<Self> {
        let (counts, assessment) = agent.latest.as_ref()?;
        let (knee, load) = (assessment.knee, assessment.load);
        let Autoscaler { replicas, cordons, .. } = &agent.autoscaler;
        let replica = |(report, inflight): (&LoadReport, _)| {
            ReplicaLoad::of(report, inflight, cordons.age(&report.replica, now))
        };
        let mut replicas: Vec<_> = replicas.loads(now).map(replica).collect();
        replicas.sort_by(|a, b| a.name.cmp(&b.name));
        let capacity = knee.calls * f64::from(assessment.uncordoned_ready.max(1));
        let service = agent.health.as_ref().map(|it| it.service.clone()).unwrap_or_default();
        Some(Self {
            name: name.to_owned(),
            verdict: agent.health.as_ref().map(|it| it.verdict.clone()),
            troubled_peer: agent.health.as_ref().and_then(|it| it.troubled_peer.clone()),
            recent_calls: agent.health.as_ref().and_then(|it| it.recent),
            unserved: service.unserved,
            overdue_sends: service.overdue_sends,
            oldest_send_seconds: service.oldest_send.as_secs(),
            rollout: agent.rollouts.decision.status.clone(),
            last_exit: agent.autoscaler.status.last_exit.clone(),
            is_entry: agent.topology.is_entry,
            peers: agent
                .topology
                .peers
                .iter()
                .map(|peer| Peer { url: None, ..peer.clone() })
                .collect(),
            callers: agent.callers.traffic(),
            refused_per_second: agent.refused_per_second(assessment),
            inflight: load.inflight,
            waiting: load.waiting,
            wait_seconds: load.wait_seconds,
            knee: knee.calls,
            knee_at_least: if let KneeBasis::AtLeast(calls) = knee.basis {
                Some(calls)
            } else {
                None
            },
            confidence: knee.confidence,
            saturation: load.inflight / capacity,
            desired_replicas: assessment.decision.replicas,
            ready_replicas: counts.ready,
            reporting_replicas: load.reporting,
            reason: assessment.decision.reason.clone(),
            max_replicas: agent.scale.is_enabled().then(|| agent.scale.max()),
            holds_idle: agent.holds_idle(),
            replicas,
            decisions: agent.history.changes.iter().cloned().collect(),
        })
    }
}

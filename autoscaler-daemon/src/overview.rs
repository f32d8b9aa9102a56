//! What the daemon tells people of its set, on the dashboard and in `kynomesh status`.

use std::time::Duration;

use kynomesh_api::Peer;
use serde::{Deserialize, Serialize};

use crate::{
    Basis, Change, Config,
    agents::{Agents, Tracked},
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
    /// Its agents, by name.
    pub agentdeploys: Vec<Summary>,
}

/// One agent at one moment.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its short name.
    pub name: String,
    /// Whether callers from outside reach it.
    pub is_entry: bool,
    /// Those that it may call. They have no URL here, since one may hold a password.
    pub peers: Vec<Peer>,
    /// Sends refused at the cap, between the replicas' last two reports.
    pub refused_per_second: f64,
    /// Sends in flight over all replicas, as the mean over that time.
    pub inflight: f64,
    /// The knee that the autoscaler steers by.
    pub knee: f64,
    /// While no slowing has been seen: the load up to which there was none.
    pub knee_at_least: Option<f64>,
    /// How closely the knee is known, from 0 to 1.
    pub confidence: f64,
    /// In flight, over the knee times the ready replicas.
    pub saturation: f64,
    /// What the autoscaler wants.
    pub desired_replicas: u32,
    /// Replicas that get traffic.
    pub ready_replicas: u32,
    /// Brokers that are reporting.
    pub reporting_replicas: u32,
    /// Why the autoscaler wants that count.
    pub reason: String,
    /// The most that it may want. Absent when the count is left to others.
    pub max_replicas: Option<u32>,
    /// Those that are reporting, by name.
    pub replicas: Vec<ReplicaLoad>,
    /// The latest first.
    pub decisions: Vec<Change>,
}

/// One replica at one moment.
#[derive(Debug, Deserialize, Serialize)]
pub struct ReplicaLoad {
    /// Its name.
    pub name: String,
    /// Its sends in flight, as the mean between its last two reports.
    pub inflight: f64,
    /// `ready`, `unready` or `draining`.
    pub state: String,
}

impl Overview {
    pub(crate) fn of(config: &Config, agents: &Agents) -> Self {
        let (now, all) = (agents.now(), agents.lock());
        Self {
            set: config.set.clone(),
            namespace: config.namespace.clone(),
            at: now.as_secs(),
            agentdeploys: all
                .iter()
                .filter_map(|(name, agent)| Summary::of(name, agent, now))
                .collect(),
        }
    }
}

impl Summary {
    pub(crate) fn of(name: &str, agent: &Tracked, now: Duration) -> Option<Self> {
        let (counts, assessment) = agent.latest.as_ref()?;
        let (knee, load) = (assessment.knee, assessment.load);
        Some(Self {
            name: name.to_owned(),
            is_entry: agent.topology.is_entry,
            peers: agent
                .topology
                .peers
                .iter()
                .map(|peer| Peer { url: None, ..peer.clone() })
                .collect(),
            refused_per_second: load.refused_per_second,
            inflight: load.inflight,
            knee: knee.calls,
            knee_at_least: if let Basis::AtLeast(calls) = knee.basis { Some(calls) } else { None },
            confidence: knee.confidence,
            saturation: load.inflight / (knee.calls * f64::from(counts.ready.max(1))),
            desired_replicas: assessment.decision.replicas,
            ready_replicas: counts.ready,
            reporting_replicas: load.reporting,
            reason: assessment.decision.reason.clone(),
            max_replicas: agent.scale.is_enabled().then(|| agent.scale.max()),
            replicas: agent.autoscaler.replicas.each(now),
            decisions: agent.history.changes.iter().cloned().collect(),
        })
    }
}

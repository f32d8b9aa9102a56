//! The public items of `kynomesh_daemon`.

use std::{
    error::Error,
    fmt::{Debug, Display},
    io,
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use kynomesh_api::{Agent, AgentDeploy, AutoscalerStatus, CardStatus};
use kynomesh_daemon::*;
use kynomesh_proto::{
    daemon::{LoadReport, Traffic},
    topology::Peer,
    trust::{Identity, IdentityError},
};
use serde::{Serialize, de::DeserializeOwned};

use super::awaits_to;

type BoxError = Box<dyn Error + Send + Sync>;

const _: &str = AGENTS_PATH;
const _: fn(Config, OwnFleet) =
    |config, fleet| awaits_to::<Result<(), StartError>>(run(config, fleet));

implements!(Assessment: Clone, Debug, Send, Sync);
fields! { Assessment: knee: Knee, decision: Decision }

implements!(Autoscaler: Debug, Default, Send, Sync);
const _: fn(&mut Autoscaler, &Agent, Counts, Duration) -> Assessment = Autoscaler::assess;
const _: fn(&mut Autoscaler, LoadReport, Duration) -> Vec<(String, Traffic)> = Autoscaler::hear;
const _: fn(&mut Autoscaler, Duration) = Autoscaler::scaled;

implements!(Basis: Copy, Debug, PartialEq, Send, Sync);
const _: fn(f64) -> Basis = Basis::AtLeast;
const _: Basis = Basis::Learned;
const _: Basis = Basis::Set;

implements!(Change: Clone, Debug, DeserializeOwned, Send, Serialize, Sync);
fields! { Change: at: u64, from: u32, to: u32, reason: String }

implements!(Cluster: Fleet, Send);
const _: fn(&str, &str, &[String]) = |namespace, set, agents| {
    awaits_to::<kube::Result<Cluster>>(Cluster::connect(namespace, set, agents))
};

implements!(Config: Debug, Send, Sync);
fields! { Config:
    set: String,
    namespace: String,
    listen: SocketAddr,
    metrics_listen: Option<SocketAddr>,
    identity: Identity,
}

implements!(Counts: Copy, Debug, Send, Sync);
fields! { Counts: desired: u32, ready: u32 }

implements!(Decision: Clone, Debug, PartialEq, Send, Sync);
fields! { Decision: replicas: u32, reason: String }

implements!(Directory: Clone, Debug, Fleet, Send, Sync);
fields! { Directory: run: PathBuf, state: PathBuf }
const _: fn(&Directory, &[AgentDeploy]) -> io::Result<()> = Directory::list;
const _: fn(&Directory, &AgentDeploy) -> u32 = Directory::replicas;
const _: fn(&Directory, &AgentDeploy) -> AutoscalerStatus = Directory::status;

implements!(Knee: Copy, Debug, Display, PartialEq, Send, Sync);
fields! { Knee: calls: f64, confidence: f64, basis: Basis }

implements!(Overview: Debug, DeserializeOwned, Send, Serialize, Sync);
fields! { Overview: set: String, namespace: String, at: u64, agentdeploys: Vec<Summary> }

implements!(ReplicaLoad: Debug, DeserializeOwned, Send, Serialize, Sync);
fields! { ReplicaLoad: name: String, inflight: f64, state: String }

implements!(StartError: Error, From<IdentityError>, From<io::Error>, Send, Sync);
const _: fn(SocketAddr, io::Error) -> StartError = StartError::Listen;
const _: fn(IdentityError) -> StartError = StartError::Identity;
const _: fn(io::Error) -> StartError = StartError::System;

implements!(Summary: Debug, DeserializeOwned, Send, Serialize, Sync);
fields! { Summary:
    name: String,
    is_entry: bool,
    peers: Vec<Peer>,
    refused_per_second: f64,
    inflight: f64,
    knee: f64,
    knee_at_least: Option<f64>,
    confidence: f64,
    saturation: f64,
    desired_replicas: u32,
    ready_replicas: u32,
    reporting_replicas: u32,
    reason: String,
    max_replicas: Option<u32>,
    replicas: Vec<ReplicaLoad>,
    decisions: Vec<Change>,
}

/// A user's own fleet. It has only the required methods, so a new one needs a default.
struct OwnFleet;

impl Fleet for OwnFleet {
    async fn agents(&self) -> Result<Vec<AgentDeploy>, BoxError> {
        Ok(Vec::new())
    }

    async fn scale(&self, _: &AgentDeploy, _: u32) -> Result<(), BoxError> {
        Ok(())
    }

    async fn publish(&self, _: &AgentDeploy, _: &AutoscalerStatus) -> Result<(), BoxError> {
        Ok(())
    }

    async fn load(&self, _: &str) -> Result<Option<Vec<u8>>, BoxError> {
        Ok(None)
    }

    async fn store(&self, _: &str, _: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }
}

const _: Duration = OwnFleet::STORE_PERIOD;
const _: fn(&AgentDeploy, &CardStatus) =
    |agent, card| awaits_to::<Result<(), BoxError>>(OwnFleet.record_card(agent, card));

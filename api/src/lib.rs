//! The `kynomesh.kyno.sh/v1alpha1` API: its types and defaults, what a set expands to, and
//! reading and checking the files that people write.

#![allow(
    clippy::duplicated_attributes,
    reason = "it takes printer columns of one type for repeats"
)]

mod agent;
pub mod caller_files;
pub mod configuration;
mod container;
mod crd;
mod deploy;
mod expand;
mod fingerprint;
mod journal;
mod manifest;
mod manifest_file;
mod merge;
pub mod names;
mod pod;
mod quantity;
mod rollout;
mod scale;
mod security;
mod set;
mod update_strategy;
mod validate;
mod verdict;

pub use kynomesh_proto::{
    rules::Rule,
    security::{JwtIssuer, TopologyMode},
    topology::{Pattern, Peer, PeerKind, Topology},
};

pub use self::{
    agent::{A2a, Agent, Conversations, DriftReload, HoldIdle},
    configuration::Configuration,
    container::{Container, ContainerTemplate, Probe},
    crd::crds,
    deploy::{
        AgentDeploy, AgentDeployPhase, AgentDeploySpec, AgentDeployStatus, AutoscalerStatus,
        CardStatus, CordonedReplica, ReplicaCost,
    },
    fingerprint::fingerprint,
    journal::{AgentJournal, Journal, Postgres, SendKey},
    manifest::{Document, Object, read_manifest, read_manifest_with, read_object, to_yaml},
    manifest_file::{FaultCount, Manifest},
    pod::{Metadata, PodTemplate},
    quantity::{InvalidSize, parse_quantity, parse_size},
    rollout::{Candidate, Change, RolloutOrder, RolloutPhase, RolloutStatus, VersionFigures},
    scale::{PerCaller, Queue, RateLimit, RateLimitScope, Scale},
    security::{AgentSecurity, AllowFrom, ApiKeys, Callers, Security},
    set::{
        Admission, AgentSet, AgentSetPhase, AgentSetSpec, AgentSetStatus, AgentTemplate,
        DaemonTemplate, ExternalAgent, Templates,
    },
    update_strategy::{
        Canary, CanaryStep, Halt, RollingUpdate, UpdateStrategy, UpdateStrategyType,
    },
    validate::{Finding, Findings},
    verdict::{HaltedRollout, ProcessExit, Verdict, VerdictState},
};

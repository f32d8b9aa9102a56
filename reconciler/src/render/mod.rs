//! Renders a spec as Kubernetes objects, which are built typed and handed on as JSON. Owner
//! references and the Secrets' data are added later, when the objects are applied.

mod activator;
mod agent;
mod build;
mod caller_volumes;
mod container;
pub(crate) mod cordon;
pub(crate) mod credentials;
mod daemon;
mod deployment;
mod journal;
pub(crate) mod meta;
mod network_policy;
mod objects;
mod pod;
mod rollout;

pub(crate) use self::{
    activator::{ActivatorEndpoint, activator},
    agent::AgentRenderer,
    daemon::daemon,
    deployment::CertificateRollout,
    journal::{JournalRenderer, recorded_storage},
    network_policy::set_policies,
    objects::{agent_deploy, ingress},
    pod::{LIVENESS, READINESS},
    rollout::Rollout,
};
pub use self::{
    container::Image,
    objects::{render_deploy, render_set},
};

#[cfg(test)]
mod tests;

//! The agent's container, and settings for the runtime's own.

use k8s_openapi::api::core::v1::{
    ContainerPort, EnvFromSource, EnvVar, ResourceRequirements, SecurityContext, VolumeMount,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::pod::by_key;

/// The agent's own program.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    /// The image. A cluster needs it.
    pub image: Option<String>,
    /// The program and its first arguments. `kynomesh up` needs it.
    pub command: Option<Vec<String>>,
    /// Further arguments.
    pub args: Option<Vec<String>>,
    /// What every container can set.
    #[serde(flatten)]
    pub settings: ContainerTemplate,
    /// Where the pod's volumes appear.
    pub volume_mounts: Option<Vec<VolumeMount>>,
    /// The pace of the check that decides whether a replica gets traffic.
    pub readiness_probe: Option<Probe>,
    /// The pace of the check that decides whether the agent is restarted.
    pub liveness_probe: Option<Probe>,
    /// How long the agent may take to start before that check applies.
    pub startup_probe: Option<Probe>,
    /// With a port named `a2a` (and `a2a-grpc`), the agent is reached there and not on the SDK's sockets.
    pub ports: Option<Vec<ContainerPort>>,
}

impl Container {
    /// The time that `startupProbe` allows, with Kubernetes' defaults. Without one it is 0.
    pub fn startup_seconds(&self) -> i32 {
        self.startup_probe.map_or(0, |probe| {
            let checks = probe
                .failure_threshold
                .unwrap_or(3)
                .saturating_mul(probe.period_seconds.unwrap_or(10));
            checks.saturating_add(probe.initial_delay_seconds.unwrap_or(0))
        })
    }

    /// The number of the port that has this name.
    pub fn port(&self, name: &str) -> Option<i32> {
        let mut ports = self.ports.iter().flatten();
        ports.find(|port| port.name.as_deref() == Some(name)).map(|port| port.container_port)
    }
}

/// Settings for a container whose program is fixed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerTemplate {
    /// Requests and limits.
    pub resources: Option<ResourceRequirements>,
    /// Always, IfNotPresent or Never.
    pub image_pull_policy: Option<String>,
    /// The container's user and privileges.
    pub security_context: Option<SecurityContext>,
    /// Environment variables.
    pub env: Option<Vec<EnvVar>>,
    /// ConfigMaps and Secrets whose keys become environment variables.
    pub env_from: Option<Vec<EnvFromSource>>,
}

impl ContainerTemplate {
    /// Fills what is unset from `fallback`. Resource amounts merge by key, and variables by name.
    pub fn or(self, fallback: Self) -> Self {
        let resources =
            merged(self.resources, fallback.resources, |own, fallback| ResourceRequirements {
                claims: own.claims.or(fallback.claims),
                limits: by_key(own.limits, fallback.limits),
                requests: by_key(own.requests, fallback.requests),
            });
        // A variable can refer only to earlier ones, so the fallback's keep their places.
        let env = merged(self.env, fallback.env, |mut own, mut env| {
            for variable in &mut env {
                if let Some(at) = own.iter().position(|own| own.name == variable.name) {
                    *variable = own.remove(at);
                }
            }
            [env, own].concat()
        });
        Self {
            resources,
            image_pull_policy: self.image_pull_policy.or(fallback.image_pull_policy),
            security_context: self.security_context.or(fallback.security_context),
            env,
            env_from: self.env_from.or(fallback.env_from),
        }
    }
}

/// Whichever is set, or `merge` of both.
pub(crate) fn merged<T>(own: Option<T>, fallback: Option<T>, merge: fn(T, T) -> T) -> Option<T> {
    match (own, fallback) {
        (Some(own), Some(fallback)) => Some(merge(own, fallback)),
        (own, fallback) => own.or(fallback),
    }
}

/// The pace of a health check. What is checked is fixed: the broker asks the agent.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// The wait before the first check.
    pub initial_delay_seconds: Option<i32>,
    /// How long one check may take.
    pub timeout_seconds: Option<i32>,
    /// The time between checks.
    pub period_seconds: Option<i32>,
    /// Passes in a row that end a failure. Only readiness may need more than one.
    pub success_threshold: Option<i32>,
    /// Failed checks in a row that make a failure.
    pub failure_threshold: Option<i32>,
}

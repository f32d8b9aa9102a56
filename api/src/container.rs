//! The agent's container, and settings for the containers that kynomesh adds.

use k8s_openapi::api::core::v1::{
    ContainerPort, EnvFromSource, EnvVar, ResourceRequirements, SecurityContext, VolumeMount,
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;

use crate::merge::{merge_maps, merge_options};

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
    /// Where the pod's volumes are mounted.
    pub volume_mounts: Option<Vec<VolumeMount>>,
    /// The timing of the probe that decides whether a replica gets traffic.
    pub readiness_probe: Option<Probe>,
    /// The timing of the probe that decides whether the agent is restarted.
    pub liveness_probe: Option<Probe>,
    /// How long the agent may take to start before the liveness probe applies.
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
        let resources = merge_options(self.resources, fallback.resources, |own, fallback| {
            ResourceRequirements {
                claims: own.claims.or(fallback.claims),
                limits: merge_maps(own.limits, fallback.limits),
                requests: merge_maps(own.requests, fallback.requests),
            }
        });
        // A variable can refer only to earlier ones, so an override keeps the position of the
        // variable that it replaces.
        let env = merge_options(self.env, fallback.env, |mut own, mut env| {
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

/// The timing of a probe. What it checks is fixed: the broker probes the agent.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    /// The wait before the first check.
    pub initial_delay_seconds: Option<i32>,
    /// How long one check may take.
    #[serde(default, deserialize_with = "zero_as_unset")]
    pub timeout_seconds: Option<i32>,
    /// The time between checks.
    #[serde(default, deserialize_with = "zero_as_unset")]
    pub period_seconds: Option<i32>,
    /// Consecutive successes after which a failed probe passes again. Only readiness may have more
    /// than 1.
    #[serde(default, deserialize_with = "zero_as_unset")]
    pub success_threshold: Option<i32>,
    /// Consecutive failures after which the probe counts as failed.
    #[serde(default, deserialize_with = "zero_as_unset")]
    pub failure_threshold: Option<i32>,
}

/// Kubernetes reads a 0 in these fields as a request for the default.
fn zero_as_unset<'de, D: Deserializer<'de>>(field: D) -> Result<Option<i32>, D::Error> {
    Ok(Option::deserialize(field)?.filter(|value| *value != 0))
}

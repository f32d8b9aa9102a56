//! Settings of a whole pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Affinity, LocalObjectReference, PodDNSConfig, PodResourceClaim, PodSecurityContext, Toleration,
    TopologySpreadConstraint,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::merge::{merge_maps, merge_options};

/// Settings that are copied to the pod unchanged.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodTemplate {
    /// The pod's labels and annotations. The labels that kynomesh sets take precedence.
    pub metadata: Option<Metadata>,
    /// Labels that the pod's node must have.
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Taints that do not keep the pod off a node.
    pub tolerations: Option<Vec<Toleration>>,
    /// Users, groups and privileges for all of the pod's containers.
    pub security_context: Option<PodSecurityContext>,
    /// Secrets with which its images are pulled.
    pub image_pull_secrets: Option<Vec<LocalObjectReference>>,
    /// The PriorityClass that ranks it for scheduling and eviction.
    pub priority_class_name: Option<String>,
    /// The value of that PriorityClass. Most clusters fill it in, and refuse any other.
    pub priority: Option<i32>,
    /// Nodes and pods to be near or far from.
    pub affinity: Option<Affinity>,
    /// How evenly the pods are spread over zones or nodes.
    pub topology_spread_constraints: Option<Vec<TopologySpreadConstraint>>,
    /// The pod's service account.
    pub service_account_name: Option<String>,
    /// The RuntimeClass that runs its containers.
    pub runtime_class_name: Option<String>,
    /// Whether its containers get the service account's token.
    pub automount_service_account_token: Option<bool>,
    /// ClusterFirst (the default), ClusterFirstWithHostNet, Default or None.
    pub dns_policy: Option<String>,
    /// Name servers, search domains and options, on top of the policy's.
    pub dns_config: Option<PodDNSConfig>,
    /// Devices that have to be allocated before it starts.
    pub resource_claims: Option<Vec<PodResourceClaim>>,
    /// How long it has to drain and stop. The default is 120; raise it for longer calls.
    #[schemars(extend("format" = "int32"))]
    pub termination_grace_period_seconds: Option<u32>,
}

impl PodTemplate {
    /// The default of `terminationGracePeriodSeconds`, and of a broker that runs alone.
    pub const GRACE_SECONDS: u32 = 120;

    /// `terminationGracePeriodSeconds`, or its default.
    pub fn grace_seconds(&self) -> u32 {
        self.termination_grace_period_seconds.unwrap_or(Self::GRACE_SECONDS)
    }

    /// Fills what is unset from `fallback`. Labels and annotations merge by key.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            metadata: merge_options(self.metadata, fallback.metadata, |own, fallback| Metadata {
                annotations: merge_maps(own.annotations, fallback.annotations),
                labels: merge_maps(own.labels, fallback.labels),
            }),
            node_selector: self.node_selector.or(fallback.node_selector),
            tolerations: self.tolerations.or(fallback.tolerations),
            security_context: self.security_context.or(fallback.security_context),
            image_pull_secrets: self.image_pull_secrets.or(fallback.image_pull_secrets),
            priority_class_name: self.priority_class_name.or(fallback.priority_class_name),
            priority: self.priority.or(fallback.priority),
            affinity: self.affinity.or(fallback.affinity),
            topology_spread_constraints: (self.topology_spread_constraints)
                .or(fallback.topology_spread_constraints),
            service_account_name: self.service_account_name.or(fallback.service_account_name),
            runtime_class_name: self.runtime_class_name.or(fallback.runtime_class_name),
            automount_service_account_token: (self.automount_service_account_token)
                .or(fallback.automount_service_account_token),
            dns_policy: self.dns_policy.or(fallback.dns_policy),
            dns_config: self.dns_config.or(fallback.dns_config),
            resource_claims: self.resource_claims.or(fallback.resource_claims),
            termination_grace_period_seconds: (self.termination_grace_period_seconds)
                .or(fallback.termination_grace_period_seconds),
        }
    }
}

/// Labels and annotations for a pod.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Metadata {
    /// Its annotations.
    pub annotations: Option<BTreeMap<String, String>>,
    /// Its labels.
    pub labels: Option<BTreeMap<String, String>>,
}

//! The AgentDeploy: the replicas of one agent.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Agent, Topology, names};

/// One agent, with its set's templates applied and its peers worked out.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "kynomesh.kyno.sh",
    version = "v1alpha1",
    kind = "AgentDeploy",
    doc = "The replicas of one A2A agent, each behind a broker.",
    namespaced,
    shortname = "ad",
    status = "AgentDeployStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".status.desiredReplicas"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message")
)]
#[serde(rename_all = "camelCase")]
pub struct AgentDeploySpec {
    /// The agent.
    #[serde(flatten)]
    pub agent: Agent,
    /// The set that it belongs to, if any.
    pub agent_set_name: Option<String>,
    /// How many replicas to run. The daemon sets it, unless `scale.disabled` leaves it to others.
    #[schemars(extend("default" = 1, "format" = "int32"))]
    pub replicas: Option<u32>,
    /// What the agent is told of its peers.
    pub topology: Option<Topology>,
}

impl AgentDeploySpec {
    /// `replicas`, or its default.
    pub fn replicas(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }
}

impl AgentDeploy {
    /// The variables that tell each of its programs which agent it is part of.
    pub fn variables(&self) -> Vec<(String, String)> {
        let variables = [
            ("NAMESPACE", self.metadata.namespace.as_deref().unwrap_or(names::DEFAULT_NAMESPACE)),
            ("KYNOMESH_AGENTSET_NAME", self.spec.agent_set_name.as_deref().unwrap_or_default()),
            ("KYNOMESH_AGENTDEPLOY_NAME", &self.spec.agent.name),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }
}

/// How an agent's replicas are doing.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentDeployStatus {
    /// Deployed and PodsHealthy.
    pub conditions: Option<Vec<Condition>>,
    /// The conditions in one word.
    pub phase: Option<AgentDeployPhase>,
    /// Pods that exist and are not being deleted.
    pub replicas: Option<u32>,
    /// Pods that should exist.
    pub desired_replicas: Option<u32>,
    /// The label selector of the pods, for an HPA.
    pub selector: Option<String>,
    /// What is wrong or awaited, in one word.
    pub reason: Option<String>,
    /// The same in a sentence.
    pub message: Option<String>,
    /// When the desired count last changed.
    pub last_scaled_at: Option<Time>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Pods that are ready.
    pub ready_replicas: Option<u32>,
    /// Pods made from `updateHash`.
    pub updated_replicas: Option<u32>,
    /// Those of them that are ready.
    pub updated_ready_replicas: Option<u32>,
    /// The version of the pod that was last rolled out in full.
    pub current_hash: Option<String>,
    /// The version of the pod that the spec asks for.
    pub update_hash: Option<String>,
    /// What the daemon has learned and decided.
    pub autoscaler: Option<AutoscalerStatus>,
    /// What the daemon has seen of the agent's card, and done about its peers'.
    pub card: Option<CardStatus>,
}

/// An agent's card, and its restarts for `driftReload`. What is absent is written as null, so that
/// a merge takes it out.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CardStatus {
    /// The hash of the card that all ready replicas have settled on, if there is one.
    pub hash: Option<String>,
    /// When they did.
    pub since: Option<Time>,
    /// The agents whose changes led to this card, by way of restarts. It restarts none of them.
    pub causes: Vec<String>,
    /// By peer, the `since` of the last card for which this agent was restarted.
    pub reloaded_for: BTreeMap<String, Time>,
    /// While such a restart goes on, the version of the pods that it replaces.
    pub replacing: Option<String>,
}

/// An agent's state in one word.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum AgentDeployPhase {
    /// It runs, or is starting.
    Running,
    /// It needs attention.
    Failed,
}

/// The autoscaler's view of an agent.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerStatus {
    /// The calls that one replica is taken to carry before it slows down.
    pub knee_per_replica: u32,
    /// How closely the knee is known, from 0 to 100.
    pub confidence_percentage: u32,
    /// The count that the autoscaler last chose.
    pub desired_replicas: u32,
    /// Why it chose that.
    pub reason: String,
    /// The cheapest go first when the count falls.
    pub replica_costs: Vec<ReplicaCost>,
}

/// What would be lost with a replica.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ReplicaCost {
    /// Its pod's name.
    pub name: String,
    /// 100 for each running or interrupted task, and 1 for each context used lately, up to 99.
    pub cost: u32,
}

impl AutoscalerStatus {
    /// The cost of a replica. One that does not report has nothing to lose.
    pub fn cost_of(&self, replica: &str) -> u32 {
        self.replica_costs.iter().find(|it| it.name == replica).map_or(0, |it| it.cost)
    }
}

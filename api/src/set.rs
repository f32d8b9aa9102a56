//! The AgentSet: a team of agents, and how they find each other.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Agent, ContainerTemplate, DriftReload, Journal, Pattern, PodTemplate, Security};

/// The agents of a set, and who may call whom.
#[skip_serializing_none]
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "kynomesh.kyno.sh",
    version = "v1alpha1",
    kind = "AgentSet",
    doc = "A team of A2A agents.",
    namespaced,
    shortname = "as",
    status = "AgentSetStatus",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Managed Agents", type_ = "integer", json_path = ".status.agentCount"),
    printcolumn(
        name = "External Agents",
        type_ = "integer",
        json_path = ".status.externalAgentCount"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Position", type_ = "integer", json_path = ".status.admission.position"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message")
)]
#[serde(rename_all = "camelCase")]
pub struct AgentSetSpec {
    /// Decides which peers each agent gets.
    pub pattern: Pattern,
    /// The agent that callers from outside reach. With Sequential, it is the first.
    pub entry: String,
    /// The agents that the set runs.
    pub agents: Vec<Agent>,
    /// Agents that run elsewhere, and are peers only.
    pub external_agents: Option<Vec<ExternalAgent>>,
    /// The default for agents that have no `driftReload` of their own.
    pub drift_reload: Option<DriftReload>,
    /// Settings that the set's pods share.
    pub templates: Option<Templates>,
    /// Who may call the agents. Without it, anyone may.
    pub security: Option<Security>,
    /// The set's record of its tasks. It is on by default.
    pub journal: Option<Journal>,
    /// How many calls between agents one request may lead to in a row. With it, agents call each
    /// other through their brokers. Where `security` has them do so, the default is 16.
    pub max_hops: Option<u32>,
}

impl AgentSetSpec {
    /// `journal`, or its default.
    pub fn journal(&self) -> Journal {
        self.journal.clone().unwrap_or_default()
    }
}

/// An agent that the set calls and does not run.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ExternalAgent {
    /// The name under which its callers look it up.
    pub name: String,
    /// Its base URL, below which its card is found.
    pub url: String,
}

/// Settings that a set's pods share.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Templates {
    /// Defaults for the fields that an agent leaves unset.
    pub agent: Option<AgentTemplate>,
    /// The daemon's pod. The activator and the journal get it too, without its service account.
    pub daemon: Option<DaemonTemplate>,
}

/// Defaults for the agents' pods.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentTemplate {
    /// The pod's own settings.
    #[serde(flatten)]
    pub pod: PodTemplate,
    /// The broker's container.
    pub broker_container: Option<ContainerTemplate>,
    /// The built-in init container.
    pub init_container: Option<ContainerTemplate>,
}

/// The pod of a set's daemon.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct DaemonTemplate {
    /// The pod's own settings.
    #[serde(flatten)]
    pub pod: PodTemplate,
    /// The daemon's container.
    pub container: Option<ContainerTemplate>,
}

/// The state of a set.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentSetStatus {
    /// Configured, Deployed and AgentsHealthy; JournalReady and JournalStorage, which change no
    /// phase; and Admitted, while the start-up gate is on.
    pub conditions: Option<Vec<Condition>>,
    /// A one-word summary of the conditions.
    pub phase: Option<AgentSetPhase>,
    /// What is wrong or in progress, if anything.
    pub message: Option<String>,
    /// When this status last changed.
    pub last_updated: Option<Time>,
    /// How many agents the set runs.
    pub agent_count: Option<u32>,
    /// How many external agents it lists.
    pub external_agent_count: Option<u32>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The set's state at the start-up gate.
    pub admission: Option<Admission>,
}

/// A set's state at the start-up gate.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    /// When all of its agents were first ready. From then on, the gate never holds it.
    pub first_ready_at: Option<Time>,
    /// Its place among the waiting sets of its queue, from 1.
    pub position: Option<u32>,
    /// How many times it has failed to become ready in time.
    pub timeouts: Option<u32>,
    /// When a timeout last sent it to the back of the queue.
    pub requeued_at: Option<Time>,
    /// When its backoff ends. Until then, later sets may start before it.
    pub retry_at: Option<Time>,
}

/// A set's state in one word.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum AgentSetPhase {
    /// It waits at the start-up gate, with no pods.
    Pending,
    /// It runs, or is starting.
    Running,
    /// It needs attention.
    Failed,
    /// It is being deleted.
    Deleting,
}

//! The AgentDeploy: the replicas of one agent.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{
    Agent, AgentJournal, AgentSecurity, Candidate, HaltedRollout, ProcessExit, RolloutOrder,
    RolloutPhase, RolloutStatus, Topology, Verdict, names,
};

const DEFAULT_MAX_HOPS: u32 = 16;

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
    printcolumn(name = "Verdict", type_ = "string", json_path = ".status.verdict.state"),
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
    /// How many replicas to run. The daemon sets it, unless `scale.disabled` is true.
    #[schemars(extend("default" = 1, "format" = "int32"))]
    pub replicas: Option<u32>,
    /// The agent's pattern and peers.
    pub topology: Option<Topology>,
    /// Who may call it. Without it, anyone may.
    pub security: Option<AgentSecurity>,
    /// Present if its set has a journal, in which its brokers then record their tasks.
    pub journal: Option<AgentJournal>,
    /// As in the set.
    pub max_hops: Option<u32>,
}

impl AgentDeploySpec {
    /// `replicas`, or its default.
    pub fn replicas(&self) -> u32 {
        self.replicas.unwrap_or(1)
    }

    /// The broker's flags about callers. It finds the [`caller_files`](crate::caller_files) below `directory`.
    pub fn security_flags(&self, directory: &str) -> Vec<String> {
        let topology = self.topology.clone().unwrap_or_default();
        let Some(security) = &self.security else { return Vec::new() };
        let mut flags = security.broker_flags(&self.agent.name, &topology, directory);
        if security.settings.isolates_tasks() && self.agent.passthrough() == Some(true) {
            flags.push("--passthrough".to_owned());
        }
        flags
    }

    /// All that decides which calls may reach the agent, for telling whether that has changed.
    pub fn access_rules(&self) -> (Vec<String>, Option<String>, bool) {
        let secret = self.security.as_ref().and_then(|it| it.settings.api_keys_secret());
        (
            self.security_flags(""),
            secret.map(str::to_owned),
            self.agent.passthrough() == Some(false),
        )
    }

    /// Whether the agent calls its managed peers through loopback ports of its broker.
    pub fn calls_through_broker(&self) -> bool {
        self.max_hops().is_some()
    }

    /// `maxHops`, or its default. Nothing if the brokers do not see the calls between agents.
    pub fn max_hops(&self) -> Option<u32> {
        let identifies_agents =
            self.security.as_ref().is_some_and(|it| it.settings.identifies_agents());
        self.max_hops.or(identifies_agents.then_some(DEFAULT_MAX_HOPS))
    }

    /// The broker's variable for that. It is no flag, so that a broker which counts no hops still starts.
    pub fn max_hops_variable(&self) -> Option<(String, String)> {
        Some(("KYNOMESH_MAX_HOPS".to_owned(), self.max_hops()?.to_string()))
    }
}

impl AgentDeploy {
    /// The environment variables that give each of its containers the agent's namespace, set and
    /// name.
    pub fn variables(&self) -> Vec<(String, String)> {
        let variables = [
            ("NAMESPACE", self.metadata.namespace.as_deref().unwrap_or(names::DEFAULT_NAMESPACE)),
            ("KYNOMESH_AGENTSET_NAME", self.spec.agent_set_name.as_deref().unwrap_or_default()),
            ("KYNOMESH_AGENTDEPLOY_NAME", &self.spec.agent.name),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }

    /// The daemon's word on a revision, if it has given any.
    pub fn rollout_of(&self, revision: &str) -> Option<&RolloutStatus> {
        self.status.as_ref()?.rollout.as_ref().filter(|it| it.revision == revision)
    }

    /// The phase and the step that a candidate has reached.
    pub fn progress_of(&self, candidate: &Candidate) -> (RolloutPhase, u32) {
        let rollout = self.rollout_of(&candidate.revision);
        let (phase, step) = rollout.map_or((RolloutPhase::Starting, 1), |it| (it.phase, it.step));
        match phase.is_stopped() {
            true => (candidate.stopped_phase(), step),
            false => (phase, step),
        }
    }

    /// An operator's order for a revision, if there is one.
    pub fn order_for(&self, revision: &str) -> Option<RolloutOrder> {
        let value = self.annotations().get(RolloutOrder::ANNOTATION)?;
        let orders = [RolloutOrder::Promote, RolloutOrder::Abort];
        orders.into_iter().find(|order| order.value_for(revision) == *value)
    }
}

/// The state of an agent's replicas.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentDeployStatus {
    /// Deployed, PodsHealthy and, in a set, Healthy and RolledOut.
    pub conditions: Option<Vec<Condition>>,
    /// A one-word summary of the conditions.
    pub phase: Option<AgentDeployPhase>,
    /// Pods that exist and are not being deleted.
    pub replicas: Option<u32>,
    /// The names of all replicas that exist, starting and terminating ones too. The journal ends
    /// the tasks of any other. If it is absent, they are not known.
    pub replica_names: Option<Vec<String>>,
    /// The pods that a lower count would remove first: those that are unready, and those that are
    /// annotated as cordoned and empty. It is empty while there are several ReplicaSets.
    pub next_to_go: Option<Vec<String>>,
    /// Pods that should exist.
    pub desired_replicas: Option<u32>,
    /// The label selector of the pods, for an HPA.
    pub selector: Option<String>,
    /// What is wrong or in progress, in one word.
    pub reason: Option<String>,
    /// What is wrong or in progress, in a sentence.
    pub message: Option<String>,
    /// When the desired count last changed.
    pub last_scaled_at: Option<Time>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// Pods that are ready.
    pub ready_replicas: Option<u32>,
    /// Pods made from `updateHash`.
    pub updated_replicas: Option<u32>,
    /// Pods made from `updateHash` that are ready.
    pub updated_ready_replicas: Option<u32>,
    /// The version of the pod that was last rolled out in full.
    pub current_hash: Option<String>,
    /// The version of the pod that the spec asks for, or that a rollback has restored.
    pub update_hash: Option<String>,
    /// What the daemon has learned and decided.
    pub autoscaler: Option<AutoscalerStatus>,
    /// The hash of the agent's card, and its restarts for changes of its peers' cards.
    pub card: Option<CardStatus>,
    /// How the agent is doing. The condition Healthy repeats it.
    pub verdict: Option<Verdict>,
    /// The version that the spec asks for, from the edit until it has replaced every old replica.
    pub candidate: Option<Candidate>,
    /// The trial of the latest candidate. The condition RolledOut repeats it.
    pub rollout: Option<RolloutStatus>,
    /// The version that has last been stopped, while the spec asks for it or any replica runs it.
    pub halted: Option<HaltedRollout>,
    /// The last time that a process of a present replica has exited by itself.
    pub last_exit: Option<ProcessExit>,
}

/// An agent's card, and its restarts for `driftReload`. An absent field is written as null, so that
/// a merge patch removes it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CardStatus {
    /// The hash of the card that all ready replicas have settled on, if there is one.
    pub hash: Option<String>,
    /// When the replicas settled on that card.
    pub since: Option<Time>,
    /// The agents whose card changes caused the restarts that produced this card. This card
    /// restarts none of them, which prevents restart loops.
    pub causes: Vec<String>,
    /// By peer, the `since` of the last card for which this agent was restarted.
    pub reloaded_for: BTreeMap<String, Time>,
    /// While such a restart is in progress, the version of the pods that it replaces.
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
    /// The estimated number of calls that one replica carries before it slows down.
    pub knee_per_replica: u32,
    /// How closely the knee is known, from 0 to 100.
    pub confidence_percentage: u32,
    /// The count that the autoscaler last chose.
    pub desired_replicas: u32,
    /// Why the autoscaler chose that count.
    pub reason: String,
    /// The cost of removing each replica. The cheapest are removed first when the count falls.
    pub replica_costs: Vec<ReplicaCost>,
    /// The replicas that the load does not need.
    pub cordoned: Vec<CordonedReplica>,
}

/// A replica that takes no new conversation, and is removed once it is empty.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CordonedReplica {
    /// Its pod's name.
    pub name: String,
    /// Whether it has no running task and no live conversation.
    pub is_empty: bool,
}

/// The cost of removing a replica.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ReplicaCost {
    /// Its pod's name.
    pub name: String,
    /// 100 for each running or interrupted task, plus 1 for each recently used context, up to 99.
    pub cost: u32,
}

impl AutoscalerStatus {
    /// The replica's cordon, if it has one.
    pub fn cordon_of(&self, replica: &str) -> Option<&CordonedReplica> {
        self.cordoned.iter().find(|it| it.name == replica)
    }

    /// Whether the replica is cordoned and empty, and so the first to go.
    pub fn is_empty(&self, replica: &str) -> bool {
        self.cordon_of(replica).is_some_and(|it| it.is_empty)
    }

    /// The cost of removing a replica. It is 0 for one that is not reporting.
    pub fn cost_of(&self, replica: &str) -> u32 {
        self.replica_costs.iter().find(|it| it.name == replica).map_or(0, |it| it.cost)
    }
}

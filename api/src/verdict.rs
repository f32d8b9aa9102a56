//! What an AgentDeploy's status says of the agent's health.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How an agent is doing, as its set's daemon sees it.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Verdict {
    /// The verdict in a word.
    pub state: VerdictState,
    /// Its cause, in one sentence.
    pub cause: String,
}

/// A verdict in a word.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, Serialize)]
pub enum VerdictState {
    /// Nothing is wrong.
    Healthy,
    /// Replicas are on their way.
    Starting,
    /// Calls fail, or replicas do not become ready.
    Failing,
    /// A replica's process has exited.
    Crashing,
    /// Calls are refused at the cap.
    Refusing,
    /// It has more load than capacity, and may not grow.
    Saturated,
    /// The daemon does not hear from some replica.
    NotReporting,
    /// The version that the spec asks for has been undone, and the old one serves.
    RolledBack,
    /// Agents call each other without end.
    Looping,
}

impl VerdictState {
    /// Each one.
    pub const ALL: [Self; 9] = [
        Self::Healthy,
        Self::Starting,
        Self::Failing,
        Self::Crashing,
        Self::Refusing,
        Self::Saturated,
        Self::NotReporting,
        Self::RolledBack,
        Self::Looping,
    ];

    /// Whether somebody should look at the agent.
    pub fn is_trouble(self) -> bool {
        !matches!(self, Self::Healthy | Self::Starting)
    }

    /// Its name for people to read, and in metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Starting => "starting",
            Self::Failing => "failing",
            Self::Crashing => "crashing",
            Self::Refusing => "refusing",
            Self::Saturated => "saturated",
            Self::NotReporting => "not reporting",
            Self::RolledBack => "rolled back",
            Self::Looping => "looping",
        }
    }
}

/// A version whose rollout has been stopped, and the evidence for that.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HaltedRollout {
    /// The version, as in `updateHash`.
    pub version: String,
    /// The calls that it had begun.
    pub calls: u32,
    /// How many of those had failed.
    pub failed_calls: u32,
}

/// The exit of one of a replica's processes, which nobody had asked to stop.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProcessExit {
    /// The replica's name.
    pub replica: String,
    /// `agent`, `broker` or the name of another container.
    pub container: String,
    /// Its exit code, or 128 plus the signal that has ended it.
    pub code: i32,
    /// How often it has been started again.
    pub restarts: u32,
    /// When it exited.
    pub at: Time,
    /// Whether it has become ready again.
    pub has_recovered: bool,
}

impl ProcessExit {
    /// The one to show: the latest of those that have not recovered, or else the latest.
    pub fn worst(exits: impl IntoIterator<Item = Self>) -> Option<Self> {
        exits.into_iter().max_by_key(|exit| (!exit.has_recovered, exit.at.0))
    }
}

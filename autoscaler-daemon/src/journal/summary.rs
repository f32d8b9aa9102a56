//! How the journal stands, as the daemon's pages show it. They hold no id and no content.

use kynomesh_operator::Tokens;
use kynomesh_proto::journal::Usage;
use serde::{Deserialize, Serialize};

/// A set's journal at one moment. While it gives no figures, its last ones stand.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalSummary {
    /// Whether it records tasks.
    pub state: JournalState,
    /// Why, unless it is healthy.
    pub cause: String,
    /// What its records take. Absent until it has first given figures.
    pub size_bytes: Option<u64>,
    /// The bound on that.
    pub max_bytes: Option<u64>,
    /// The set's agents, and any that have left it and still have records, by name.
    pub agents: Vec<AgentRecordsSummary>,
    /// A sentence for each kind of loss that each agent has had.
    pub warnings: Vec<String>,
    /// By agent, version and caller.
    pub usage: Vec<UsageSummary>,
}

/// What one version of an agent has done for one caller. The counts only rise.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageSummary {
    /// The agent's short name.
    pub agent: String,
    /// As in `updateHash`.
    pub version: String,
    /// `agent:NAME`, `key:NAME`, `jwt:ISSUER` or `anonymous`.
    pub caller: String,
    /// The tasks that have begun.
    pub tasks: u64,
    /// The time for which it has worked on them, as of each one's last stop.
    pub working_seconds: f64,
    /// Absent if no task has reported any.
    pub tokens: Option<Tokens>,
}

impl From<&Usage> for UsageSummary {
    fn from(usage: &Usage) -> Self {
        Self {
            agent: usage.agent.clone(),
            version: usage.version.clone(),
            caller: if usage.caller.is_empty() { "anonymous" } else { &usage.caller }.to_owned(),
            tasks: usage.tasks,
            working_seconds: usage.working_micros as f64 / 1e6,
            tokens: usage.tokens.map(Tokens::from),
        }
    }
}

/// Whether the journal records tasks.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum JournalState {
    /// It does.
    Healthy,
    /// The daemon is new, and has had no answer yet.
    Starting,
    /// It answers the daemon, but a broker's writes wait.
    Lagging,
    /// It answers that its store cannot be used.
    Failing,
    /// It does not answer.
    Unreachable,
}

/// One agent's records. The counts of losses only rise.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentRecordsSummary {
    /// The agent's short name.
    pub name: String,
    /// Tasks in the store.
    pub tasks: u64,
    /// Those that have yet to end.
    pub unfinished: u64,
    /// Those that no caller is shown.
    pub hidden: u64,
    /// Tasks that the journal has ended because their process had gone.
    pub replica_lost: u64,
    /// Tasks that it has ended because their replica had to stop.
    pub hold_expired: u64,
    /// Records that were removed for room before their retention had passed.
    pub evicted: u64,
    /// Changes that the journal could not decode, or had no room for.
    pub dropped_by_journal: u64,
    /// Tasks that brokers could not write, as far as this daemon has heard.
    pub dropped_by_brokers: u64,
    /// Brokers that have died with changes still to write, as far as this daemon has seen.
    pub vanished_brokers: u64,
    /// Endings that a webhook was not told of.
    pub undelivered: u64,
    /// The age of the oldest change that a broker has yet to see committed.
    pub lag_seconds: f64,
    /// Brokers whose last write has failed.
    pub failing_brokers: u32,
}

impl JournalSummary {
    /// A sentence about the journal, if it is in trouble.
    pub fn trouble(&self) -> Option<String> {
        let is_fine = matches!(self.state, JournalState::Healthy | JournalState::Starting);
        (!is_fine).then(|| format!("the journal is {}: {}", self.state.label(), self.cause))
    }
}

impl JournalState {
    pub(crate) const ALL: [Self; 5] =
        [Self::Healthy, Self::Starting, Self::Lagging, Self::Failing, Self::Unreachable];

    /// As `status` and the metrics write it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Starting => "starting",
            Self::Lagging => "lagging",
            Self::Failing => "failing",
            Self::Unreachable => "unreachable",
        }
    }
}

impl AgentRecordsSummary {
    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let counts = [
            (self.replica_lost, "task", "failed with a lost replica"),
            (self.hold_expired, "task", "failed at the end of conversations.holdSeconds"),
            (self.dropped_by_brokers, "task", "dropped by brokers that could not write in time"),
            (self.vanished_brokers, "broker", "died with tasks still to write"),
            (self.dropped_by_journal, "change", "dropped by the journal; its log says why"),
            (self.evicted, "task", "removed early for room; raise journal.maxSize"),
            (self.undelivered, "webhook", "not told of a lost task; see journal.webhookRanges"),
            (
                self.hidden,
                "task",
                "hidden from all callers; if the agent tells callers apart by a header, \
                 name it in journal.credentialHeaders",
            ),
        ];
        counts.into_iter().filter(|(count, ..)| *count > 0).map(|(count, noun, rest)| {
            format!("{}: {count} {noun}{} {rest}", self.name, if count == 1 { "" } else { "s" })
        })
    }
}

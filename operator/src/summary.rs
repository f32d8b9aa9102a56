//! One task in a list, as `--json` and the dashboard get it.

use jiff::Timestamp;
use kynomesh_a2a::record::Status;
use kynomesh_proto::journal;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What is not known is absent. An agent tells its caller only the ids, the state and its time.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskSummary {
    /// The agent's short name.
    pub agent: Option<String>,
    /// The task's id.
    pub id: String,
    /// Its context's id.
    pub context: String,
    /// Such as `input-required`.
    pub state: &'static str,
    /// The time of that state.
    pub changed_at: Option<String>,
    /// When its first send began.
    pub began_at: Option<String>,
    /// For how long the agent has worked on it, without the waits for its caller.
    pub working_seconds: Option<f64>,
    /// The caller's verified name.
    pub caller: Option<String>,
    /// Where it last was.
    pub replica: Option<String>,
    /// That replica's version.
    pub version: Option<String>,
    /// What the agent has reported.
    pub tokens: Option<Tokens>,
}

/// The tokens of calls to a model.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Tokens {
    /// Those of the prompts.
    pub input: u64,
    /// All others.
    pub output: u64,
}

impl From<journal::Tokens> for Tokens {
    fn from(journal::Tokens { input, output }: journal::Tokens) -> Self {
        Self { input, output }
    }
}

impl TaskSummary {
    /// Its state, for asking whether it has ended or waits.
    pub fn status(&self) -> Status {
        Status::named(self.state).unwrap_or_default()
    }
}

impl From<&journal::TaskSummary> for TaskSummary {
    fn from(task: &journal::TaskSummary) -> Self {
        let given = |text: &String| Some(text.clone()).filter(|it| !it.is_empty());
        let time = |micros| Timestamp::from_microsecond(micros).ok().filter(|_| micros != 0);
        Self {
            agent: given(&task.agent),
            id: String::from_utf8_lossy(&task.id).into_owned(),
            context: String::from_utf8_lossy(&task.context).into_owned(),
            state: Status { state: task.state, micros: None }.name(),
            changed_at: time(task.status_micros).map(|it| format!("{it:.3}")),
            began_at: time(task.began_micros).map(|it| format!("{it:.3}")),
            working_seconds: time(task.began_micros)
                .map(|_| (task.working_micros / 1000) as f64 / 1e3),
            caller: given(&task.caller),
            replica: given(&task.replica),
            version: given(&task.version),
            tokens: task.tokens.map(Tokens::from),
        }
    }
}

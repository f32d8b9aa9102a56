//! Reads a reply, or one event of a stream, in any of the forms of JSON.

use serde_json::Value;

use crate::{
    fields::{CONTEXT_ID, TASK_ID},
    scan::Outcome,
};

/// A task, a message or an update. What it does not have is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    /// The id of its task.
    pub task: String,
    /// The id of its context.
    pub context: String,
    /// Whether it is a whole task, which repeats what earlier events have said.
    pub is_snapshot: bool,
    /// The task's status.
    pub status: Option<Status>,
    /// The parts of a message from the agent.
    pub message: Option<Vec<Part>>,
    /// The task's earlier messages, the oldest first.
    pub history: Vec<PastMessage>,
    /// The task's artifacts, or the one that has changed.
    pub artifacts: Vec<Artifact>,
}

/// A message in a task's history.
#[derive(Clone, Debug, PartialEq)]
pub struct PastMessage {
    /// Whether it is the agent's, and not the caller's.
    pub is_agents: bool,
    /// Its parts.
    pub parts: Vec<Part>,
}

/// A task's status.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    /// Its state.
    pub outcome: Outcome,
    /// Whether it is interrupted for authorization, and not for input.
    pub needs_authorization: bool,
    /// The agent's remark on that state, such as a question.
    pub remark: Vec<Part>,
}

/// An artifact, or a further piece of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Artifact {
    /// Its id.
    pub id: String,
    /// Whether these parts continue those that came before.
    pub is_appended: bool,
    /// Its parts.
    pub parts: Vec<Part>,
}

/// One part of a message or an artifact.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// Text.
    Text(String),
    /// Structured data.
    Data(Value),
    /// A file.
    File(FilePart),
}

/// A file in a reply. What it does not have is empty.
#[derive(Clone, Debug, PartialEq)]
pub struct FilePart {
    /// Its name.
    pub name: String,
    /// Such as `image/png`.
    pub media_type: String,
    /// Where it can be fetched.
    pub url: String,
    /// Its bytes, as the agent has written them.
    pub base64: String,
}

impl Event {
    /// Whether it may have less than a stream has given already. The journal's copy of a task that runs,
    /// or whose replica has died, is a little behind.
    pub fn may_be_behind(&self) -> bool {
        let has_result = |it: &Status| matches!(it.outcome, Outcome::Done | Outcome::Interrupted);
        self.is_snapshot && !self.status.as_ref().is_some_and(has_result)
    }

    /// Takes a reply without its JSON-RPC envelope. Returns nothing if it is none of A2A's.
    pub fn parse(reply: &Value) -> Option<Self> {
        let wrappers = [
            "task",
            "message",
            "statusUpdate",
            "status_update",
            "artifactUpdate",
            "artifact_update",
        ];
        let body =
            wrappers.iter().map(|name| &reply[name]).find(|it| it.is_object()).unwrap_or(reply);
        let status = body["status"].as_object().map(|_| {
            let state = &body["status"]["state"];
            let state = state.as_str().map_or_else(|| state.to_string(), str::to_owned);
            Status {
                outcome: Outcome::of_state(state.as_bytes()),
                needs_authorization: state.to_ascii_lowercase().contains("auth"),
                remark: parts(&body["status"]["message"]),
            }
        });
        let artifact = |artifact: &Value| Artifact {
            id: text(artifact, &["artifactId", "artifact_id"]),
            is_appended: body["append"] == true,
            parts: parts(artifact),
        };
        let artifacts =
            body["artifacts"].as_array().into_iter().flatten().chain(body.get("artifact"));
        let is_message =
            ["parts", "content", "messageId"].iter().any(|field| body.get(field).is_some());
        let past_message = |message: &Value| PastMessage {
            is_agents: message["role"] == "agent" || message["role"] == "ROLE_AGENT",
            parts: parts(message),
        };
        let event = Self {
            history: body["history"].as_array().into_iter().flatten().map(past_message).collect(),
            task: text(body, &[TASK_ID.names[0], TASK_ID.names[1], "id"]),
            context: text(body, &CONTEXT_ID.names),
            is_snapshot: body["id"].is_string(),
            status,
            message: is_message.then(|| parts(body)),
            artifacts: artifacts.map(artifact).collect(),
        };
        (is_message || !event.task.is_empty()).then_some(event)
    }
}

fn parts(holder: &Value) -> Vec<Part> {
    let parts = holder["parts"].as_array().or(holder["content"].as_array());
    parts.into_iter().flatten().filter(|it| !is_thought(it)).map(part).collect()
}

/// What a model has thought on its way is no part of the answer.
fn is_thought(part: &Value) -> bool {
    part["metadata"]["adk_thought"] == true
}

fn part(part: &Value) -> Part {
    if let Some(text) = part["text"].as_str() {
        return Part::Text(text.to_owned());
    }
    if let Some(data) = part.get("data").filter(|it| !it.is_null() || part.get("file").is_none()) {
        return Part::Data(data.clone());
    }
    let file = part.get("file").unwrap_or(part);
    Part::File(FilePart {
        name: text(file, &["filename", "name"]),
        media_type: text(file, &["mediaType", "mimeType"]),
        url: text(file, &["url", "uri", "fileWithUri"]),
        base64: text(file, &["raw", "bytes", "fileWithBytes"]),
    })
}

/// The first string under any of `names`, or an empty one.
fn text(object: &Value, names: &[&str]) -> String {
    names.iter().find_map(|name| object[name].as_str()).unwrap_or_default().to_owned()
}

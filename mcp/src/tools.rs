//! The tools as a host sees them: their names, their descriptions and their arguments.

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use kynomesh_a2a::client::{Content, File, UserMessage};
use rmcp::model::{Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(crate) const WAIT: &str = "wait_for_task";
pub(crate) const CANCEL: &str = "cancel_task";
/// Hosts put the server's name before a tool's, and models take 64 characters in all.
const MAX_NAME_CHARACTERS: usize = 40;
const MAX_SKILLS_CHARACTERS: usize = 4000;

/// The card's name in the letters that every host takes, with a number if it `is_taken`.
pub(crate) fn name_for(card: &Value, is_taken: impl Fn(&str) -> bool) -> String {
    let written = card["name"].as_str().unwrap_or_default().to_ascii_lowercase();
    let words = written.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let plain = format!("{:.MAX_NAME_CHARACTERS$}", words.collect::<Vec<_>>().join("_"));
    let plain = if plain.is_empty() { "agent".to_owned() } else { plain };
    let mut names = [plain.clone()].into_iter().chain((2..).map(|it| format!("{plain}_{it}")));
    names
        .find(|name| ![WAIT, CANCEL].contains(&name.as_str()) && !is_taken(name))
        .unwrap_or_default()
}

pub(crate) fn for_agent(name: String, card: &Value) -> Tool {
    let title = card["name"].as_str().unwrap_or(&name).to_owned();
    let text = |description: &str| json!({"type": "string", "description": description});
    let file = json!({
        "name": text("The file's name"),
        "mimeType": text("Such as image/png"),
        "base64": text("Its bytes, unless it has a url"),
        "url": text("Where the agent can fetch it"),
    });
    let arguments = json!({
        "message": text("What to tell or ask the agent, or the answer to its question"),
        "data": {"type": "object", "description": "Structured input, if the agent takes any"},
        "files": {"type": "array", "items": {"type": "object", "properties": file}},
        "handle": text("From this agent's last result, to continue that conversation. Leave it out to begin a new one."),
    });
    Tool::new(name, describe(&title, card), schema(arguments, "message")).with_title(title)
}

fn describe(title: &str, card: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
    let skill = |skill: &Value| {
        let examples = skill["examples"].as_array().into_iter().flatten().take(3);
        let examples: String = examples.map(|it| format!(" For example: {}", text(it))).collect();
        format!("\n- {}: {}{examples}", text(&skill["name"]), text(&skill["description"]))
    };
    let skills: String = card["skills"].as_array().into_iter().flatten().map(skill).collect();
    let heading = if skills.is_empty() { "" } else { "\n\nIts skills:" };
    let about = format!("Sends a message to the agent {title}. {}", text(&card["description"]));
    format!("{:.MAX_SKILLS_CHARACTERS$}", format!("{}{heading}{skills}", about.trim_end()))
}

/// The two tools that take the handle of any agent's task.
pub(crate) fn for_tasks() -> [Tool; 2] {
    let handle =
        json!({"handle": {"type": "string", "description": "From the agent's last result"}});
    let wait = "Waits for an agent's task that was still running, and returns its result. \
                Call it again if the task is still running then.";
    [
        Tool::new(WAIT, wait, schema(handle.clone(), "handle"))
            .annotate(ToolAnnotations::new().read_only(true)),
        Tool::new(
            CANCEL,
            "Cancels an agent's task that is running or has asked a question.",
            schema(handle, "handle"),
        ),
    ]
}

fn schema(properties: Value, required: &str) -> Map<String, Value> {
    let members =
        [("type", json!("object")), ("properties", properties), ("required", json!([required]))];
    members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Models often give null or an empty text for what they mean to leave out.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Arguments {
    message: Option<String>,
    data: Option<Map<String, Value>>,
    files: Option<Vec<FileArgument>>,
    handle: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct FileArgument {
    name: Option<String>,
    mime_type: Option<String>,
    base64: Option<String>,
    url: Option<String>,
}

impl Arguments {
    pub(crate) fn parse(written: Map<String, Value>) -> Result<Self> {
        serde_json::from_value(written.into()).context("the arguments do not fit the tool")
    }

    pub(crate) fn handle(&self) -> Option<&str> {
        self.handle.as_deref().map(str::trim).filter(|it| !it.is_empty())
    }

    /// A message that names no task and no context.
    pub(crate) fn into_message(self) -> Result<UserMessage> {
        let files = self.files.unwrap_or_default().into_iter().enumerate();
        let files = files.map(|(at, it)| it.into_file().with_context(|| format!("files[{at}]")));
        let message = UserMessage {
            id: a2a::new_message_id(),
            text: self.message.unwrap_or_default(),
            data: self.data.filter(|data| !data.is_empty()),
            files: files.collect::<Result<_>>()?,
            ..UserMessage::default()
        };
        let is_empty =
            message.text.is_empty() && message.data.is_none() && message.files.is_empty();
        ensure!(!is_empty, "there is nothing to send; give a message");
        Ok(message)
    }
}

impl FileArgument {
    fn into_file(self) -> Result<File> {
        let given = |text: Option<String>| text.filter(|it| !it.is_empty());
        let content = match (given(self.base64), given(self.url)) {
            (Some(base64), None) => {
                let digits = base64.replace(char::is_whitespace, "");
                Content::Bytes(BASE64_STANDARD.decode(digits).context("its base64 is not valid")?)
            }
            (None, Some(url)) => Content::Url(url),
            _ => bail!("give it either base64 or a url"),
        };
        let name = self.name.unwrap_or_default();
        let by_name = || mime_guess::from_path(&name).first_or_octet_stream().to_string();
        Ok(File { media_type: given(self.mime_type).unwrap_or_else(by_name), name, content })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_one_that_hosts_take_and_that_no_other_tool_has() {
        let name = |written: &str| name_for(&json!({"name": written}), |it| it == "taken");
        let names = ["Trip Planner (EU)", "天気", "Taken", "cancel task"].map(name);
        assert_eq!(names, ["trip_planner_eu", "agent", "taken_2", "cancel_task_2"]);
        assert_eq!(name(&"a".repeat(100)).len(), MAX_NAME_CHARACTERS);
    }
}

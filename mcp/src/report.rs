//! All that the agent has said so far in answer to one message.

use std::collections::VecDeque;

use kynomesh_a2a::{
    client::{Event, Part, Status},
    scan::Outcome,
};
use kynomesh_client::{Artifacts, Progress};

/// How many status updates are kept for a host that is not waiting, or is slow to take them.
const KEPT_UPDATES: usize = 32;
const MAX_UPDATE_CHARACTERS: usize = 500;

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) progress: Progress,
    /// Whether nothing more will be added.
    pub(crate) is_final: bool,
    /// Why the agent can be followed no further.
    pub(crate) error: Option<String>,
    pub(crate) needs_authorization: bool,
    messages: Vec<Part>,
    artifacts: Artifacts,
    /// What came with the last status, such as a question or the cause of a failure.
    remark: Vec<Part>,
    /// What the agent has said last. Some give their answer only so, before a bare last status.
    last_said: Vec<Part>,
    /// Each status update as a line, with its number.
    updates: VecDeque<(u32, String)>,
}

impl Report {
    pub(crate) fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    pub(crate) fn add(&mut self, mut event: Event) {
        self.artifacts.take_from(&mut event);
        self.messages.extend(event.message.unwrap_or_default());
        if let Some(status) = event.status {
            self.note_update(&status);
            (self.needs_authorization, self.remark) = (status.needs_authorization, status.remark);
        }
        let last_in_history = event.history.last().filter(|it| it.is_agents).map(|it| &it.parts);
        if let Some(said) =
            [&self.remark].into_iter().chain(last_in_history).find(|it| !it.is_empty())
        {
            self.last_said = said.clone();
        }
    }

    /// A task that is polled says the same again and again, which is no update.
    fn note_update(&mut self, Status { outcome, remark, .. }: &Status) {
        let texts = remark
            .iter()
            .filter_map(|it| if let Part::Text(text) = it { Some(&**text) } else { None });
        let text = format!("{:.MAX_UPDATE_CHARACTERS$}", texts.collect::<String>());
        let line = if text.is_empty() { outcome.label().to_owned() } else { text };
        let last = self.updates.back();
        if outcome.may_be_running() && last.is_none_or(|(_, last)| *last != line) {
            self.updates.push_back((last.map_or(1, |(number, _)| number + 1), line));
            self.updates.drain(..self.updates.len().saturating_sub(KEPT_UPDATES));
        }
    }

    pub(crate) fn updates_after(&self, number: u32) -> Vec<(u32, String)> {
        self.updates.iter().filter(|(it, _)| *it > number).cloned().collect()
    }

    /// The answer. A text or a file that has come in chunks is one part.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let all: Vec<_> = self.messages.iter().chain(self.artifacts.parts()).cloned().collect();
        if all.is_empty() && self.progress.outcome == Outcome::Done {
            return self.last_said.clone();
        }
        // Some agents repeat their last artifact in their last status.
        let remark: Vec<_> = self.remark.iter().filter(|it| !all.contains(it)).cloned().collect();
        all.into_iter().chain(remark).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn answer(events: &[Value]) -> Vec<Part> {
        let mut report = Report::new(Progress { outcome: Outcome::Done, ..Progress::default() });
        events.iter().for_each(|event| report.add(Event::parse(event).unwrap()));
        report.parts()
    }

    fn texts(texts: &[&str]) -> Vec<Part> {
        texts.iter().map(|text| Part::Text((*text).to_owned())).collect()
    }

    #[test]
    fn only_chunks_are_joined() {
        let update =
            |append, parts| json!({"taskId": "t", "append": append, "artifact": {"parts": parts}});
        let first = update(false, json!([{"text": "one"}, {"text": "tw"}]));
        assert_eq!(answer(&[first, update(true, json!([{"text": "o"}]))]), texts(&["one", "two"]));
    }

    #[test]
    fn the_chunks_of_a_file_are_joined_and_other_files_are_not() {
        let files = |parts: &[Value]| {
            let update = |it| json!({"taskId": "t", "append": true, "artifact": {"parts": [it]}});
            let parts = answer(&parts.iter().map(update).collect::<Vec<_>>()).into_iter();
            Vec::from_iter(
                parts.map(|it| if let Part::File(it) = it { it.base64 } else { "?".into() }),
            )
        };
        let named = |name, raw| json!({"filename": name, "raw": raw});
        let chunks = [named("a", "YWJjZA=="), named("a", "ZQ=="), json!({"raw": "Zmc="})];
        assert_eq!(files(&chunks), ["YWJjZGVmZw=="]);
        let image = json!({"mediaType": "image/png", "raw": "YQ=="});
        let others = [named("a", "YQ=="), named("b", "YQ=="), image.clone(), image];
        assert_eq!(files(&others), ["YQ=="; 4]);
        assert_eq!(files(&[named("a", "YQ=="), named("a", "é")]), ["YQ==", "é"]);
    }

    #[test]
    fn an_answer_that_is_no_artifact_is_not_lost() {
        let (message, done) =
            (json!({"role": "agent", "parts": [{"text": "42"}]}), json!({"state": "completed"}));
        let working = json!({"taskId": "t", "status": {"state": "working", "message": message}});
        assert_eq!(answer(&[working, json!({"taskId": "t", "status": done})]), texts(&["42"]));
        assert_eq!(
            answer(&[json!({"id": "t", "status": done, "history": [message]})]),
            texts(&["42"])
        );
    }
}

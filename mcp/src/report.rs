//! All that the agent has said so far in answer to one message.

use std::{collections::VecDeque, mem};

use base64::{Engine, prelude::BASE64_STANDARD};
use kynomesh_a2a::{
    client::{Artifact, Event, FilePart, Part, Status},
    scan::Outcome,
};
use kynomesh_client::Progress;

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
    artifacts: Vec<Artifact>,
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

    pub(crate) fn add(&mut self, event: Event) {
        if event.is_snapshot && !event.artifacts.is_empty() {
            self.artifacts.clear();
        }
        for mut artifact in event.artifacts {
            // A whole task has each chunk of a text or a file as a part.
            if event.is_snapshot {
                let chunks = mem::take(&mut artifact.parts);
                append(&mut artifact.parts, chunks);
            }
            let known =
                self.artifacts.iter_mut().find(|it| !event.is_snapshot && it.id == artifact.id);
            match known {
                Some(known) if artifact.is_appended => append(&mut known.parts, artifact.parts),
                Some(known) => *known = artifact,
                None => self.artifacts.push(artifact),
            }
        }
        self.messages.extend(event.message.unwrap_or_default());
        if let Some(status) = event.status {
            self.note_update(&status);
            (self.needs_authorization, self.remark) = (status.needs_authorization, status.remark);
        }
        if let Some(said) =
            [&self.remark, &event.last_in_history].into_iter().find(|it| !it.is_empty())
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
        let artifacts = self.artifacts.iter().flat_map(|it| &it.parts);
        let all: Vec<_> = self.messages.iter().chain(artifacts).cloned().collect();
        if all.is_empty() && self.progress.outcome == Outcome::Done {
            return self.last_said.clone();
        }
        // Some agents repeat their last artifact in their last status.
        let remark: Vec<_> = self.remark.iter().filter(|it| !all.contains(it)).cloned().collect();
        all.into_iter().chain(remark).collect()
    }
}

fn append(parts: &mut Vec<Part>, more: Vec<Part>) {
    for part in more {
        match (parts.last_mut(), &part) {
            (Some(Part::Text(text)), Part::Text(more)) => *text += more,
            (Some(Part::File(file)), Part::File(more)) if is_chunk_of(file, more) => {
                if append_base64(&mut file.base64, &more.base64).is_none() {
                    parts.push(part);
                }
            }
            _ => parts.push(part),
        }
    }
}

/// A chunk repeats its file's name, or has no name and no type. Anything else may be another file.
fn is_chunk_of(file: &FilePart, part: &FilePart) -> bool {
    let is_same =
        if part.name.is_empty() { part.media_type.is_empty() } else { part.name == file.name };
    is_same && file.url.is_empty() && part.url.is_empty()
}

/// Only the last group of digits is encoded again, since it may be padded. If either text is not
/// base64, nothing changes.
fn append_base64(base64: &mut String, more: &str) -> Option<()> {
    let kept = base64.len().saturating_sub(4);
    let mut bytes = BASE64_STANDARD.decode(base64.get(kept..)?).ok()?;
    BASE64_STANDARD.decode_vec(more, &mut bytes).ok()?;
    base64.truncate(kept);
    BASE64_STANDARD.encode_string(bytes, base64);
    Some(())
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

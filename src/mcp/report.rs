//! All that the agent has said so far in answer to one message.

use std::collections::VecDeque;

use kynomesh_a2a::client::{Artifact, Event, Part, Status};

use crate::client::Progress;

/// How many status updates are kept for a host that is not waiting, or is slow to take them.
const KEPT_UPDATES: usize = 32;
const MAX_UPDATE_CHARACTERS: usize = 500;

#[derive(Default)]
pub(super) struct Report {
    pub(super) progress: Progress,
    /// Whether nothing more will be added.
    pub(super) is_final: bool,
    /// Why the agent can be followed no further.
    pub(super) error: Option<String>,
    messages: Vec<Part>,
    artifacts: Vec<Artifact>,
    /// What came with the last status, such as a question or the cause of a failure.
    remark: Vec<Part>,
    /// Each status update as a line, with its number.
    updates: VecDeque<(u32, String)>,
}

impl Report {
    pub(super) fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    pub(super) fn add(&mut self, event: Event) {
        if event.is_snapshot && !event.artifacts.is_empty() {
            self.artifacts.clear();
        }
        for artifact in event.artifacts {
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
            self.remark = status.remark;
        }
    }

    /// A task that is polled says the same again and again, which is no update.
    fn note_update(&mut self, Status { outcome, remark }: &Status) {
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

    pub(super) fn updates_after(&self, number: u32) -> Vec<(u32, String)> {
        self.updates.iter().filter(|(it, _)| *it > number).cloned().collect()
    }

    /// The answer. Text that has come in chunks is one part.
    pub(super) fn parts(&self) -> Vec<Part> {
        let mut all = self.messages.clone();
        for artifact in &self.artifacts {
            let mut joined = Vec::new();
            append(&mut joined, artifact.parts.clone());
            all.extend(joined);
        }
        // Some agents repeat their last artifact in their last status.
        let remark: Vec<_> = self.remark.iter().filter(|it| !all.contains(it)).cloned().collect();
        all.into_iter().chain(remark).collect()
    }
}

fn append(parts: &mut Vec<Part>, more: Vec<Part>) {
    for part in more {
        match (parts.last_mut(), part) {
            (Some(Part::Text(text)), Part::Text(more)) => *text += &more,
            (_, part) => parts.push(part),
        }
    }
}

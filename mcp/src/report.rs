//! All that the agent has said so far in answer to one message.

use std::collections::VecDeque;

use kynomesh_a2a::client::{Event, Part, Status};
use kynomesh_client::{Answer, Progress};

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
    answer: Answer,
    /// Each status update as a line, with its number.
    updates: VecDeque<(u32, String)>,
}

impl Report {
    pub(crate) fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    pub(crate) fn add(&mut self, event: Event) {
        if let Some(status) = &event.status {
            self.note_update(status);
            self.needs_authorization = status.needs_authorization;
        }
        self.answer.add(event);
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

    pub(crate) fn parts(&self) -> Vec<Part> {
        self.answer.parts()
    }
}

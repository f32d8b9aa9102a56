//! Which open task a fetcher takes next, and what follows from its work. It does no I/O.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_proto::journal::{Change, Visibility};

use super::{
    open_task::Lack,
    recorder::{FETCH_TRIES, Inquiry, Recorder},
    visibility::Check,
};

impl Recorder {
    /// Gives a fetcher its next task. It has to call [`Self::end_fetch`].
    pub(super) fn begin_fetch(&mut self) -> Option<Bytes> {
        self.due.pop_front().inspect(|_| self.fetching += 1)
    }

    /// What to ask with, unless the task's visibility is known or follows from an earlier check.
    pub(super) fn inquiry_to_check(&mut self, id: &Bytes) -> Option<Inquiry> {
        let task = self.open.get(id).filter(|it| it.visibility == Visibility::Unchecked)?;
        let asked = self.inquiry(id)?;
        let known = self.checks.get(&task.query.credentials);
        if known == Visibility::Unchecked {
            return Some(asked);
        }
        self.set_visibility(&asked, known, Vec::new());
        None
    }

    pub(super) fn inquiry_to_fetch(&self, id: &Bytes) -> Option<Inquiry> {
        self.open.get(id).filter(|it| it.needs_whole()).and_then(|_| self.inquiry(id))
    }

    pub(super) fn add_check(&mut self, asked: &Inquiry, check: Check) {
        let Some(task) = self.open.get_mut(&asked.task) else { return };
        let (visibility, telling_headers) = match check {
            Check::Done(visibility) => (visibility, Vec::new()),
            Check::NeedsUnknown => (Visibility::Hidden, asked.query.credentials.unknown_headers()),
            Check::Failed => return,
            // These two may pass, so the agent is asked again.
            _ if task.failed_fetches + 3 < FETCH_TRIES => return task.failed_fetches += 2,
            Check::NeverShown => (Visibility::Hidden, Vec::new()),
            Check::ListFailed => (Visibility::Readable, Vec::new()),
        };
        self.checks.add(&asked.query.credentials, check);
        self.set_visibility(asked, visibility, telling_headers);
    }

    fn set_visibility(&mut self, asked: &Inquiry, to: Visibility, telling_headers: Vec<String>) {
        let Some((id, mut task)) = self.open.remove_entry(&asked.task) else { return };
        if Arc::ptr_eq(&task.query, &asked.query) {
            (task.visibility, task.failed_fetches) = (to, 0);
            if self.outbox.push(Change { telling_headers, ..task.change(&id) }).is_none() {
                task.lack = Lack::Content;
            }
            self.offer_witness(&id, &task);
        }
        self.open.insert(id, task);
    }

    /// Returns how often fetches of the task have failed, if it is to be fetched again. It then has
    /// to be given to [`Self::fetch_again`] after a pause.
    pub(super) fn end_fetch(&mut self, id: &Bytes) -> Option<u32> {
        let failures = self.open.get_mut(id).filter(|it| it.needs_fetcher()).map(|task| {
            task.failed_fetches += 1;
            task.failed_fetches
        });
        if failures.is_some_and(|it| it < FETCH_TRIES) {
            return failures;
        }
        self.fetch_again(id);
        if failures.is_some() && self.open.get(id).is_some_and(|it| it.outcome.has_ended()) {
            self.lose(id);
        }
        None
    }

    pub(super) fn fetch_again(&mut self, id: &Bytes) {
        self.fetching -= 1;
        if let Some(task) = self.open.get_mut(id) {
            task.is_due = false;
        }
        self.review(id);
    }

    pub(super) fn has_due_task(&self) -> bool {
        !self.due.is_empty()
    }
}

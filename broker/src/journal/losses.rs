//! What becomes of the open tasks when the agent loses one, or its process ends. It does no I/O.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_proto::journal::{Change, Visibility};

use super::{
    open_task::{Lack, OpenTask},
    recorder::Recorder,
    visibility::CheckResults,
};
use crate::queries::TaskQuery;

impl Recorder {
    /// Notes that the agent no longer has a task.
    pub(super) fn lose(&mut self, id: &Bytes) {
        let mut change = Change { task: id.clone(), is_lost: true, ..Change::default() };
        match self.open.remove(id) {
            // The journal has not heard of it.
            Some(task) if task.first_batch.is_none() => return self.dropped.inc(),
            Some(task) if task.outcome.has_ended() && task.lack == Lack::Content => {
                (change.is_lost, change.is_dropped) = (false, true)
            }
            // With no check, it is shown to nobody.
            Some(task) if task.outcome.has_ended() => {
                return self.dropped.inc_by((task.visibility == Visibility::Unchecked).into());
            }
            _ => {}
        }
        if change.is_dropped || !self.has_shared_store {
            self.push(change);
        }
    }

    /// Notes that the agent's process has ended, and its tasks with it.
    pub(super) fn lose_all(&mut self) {
        self.open.values_mut().for_each(|task| task.has_outlived_agent = true);
        let lost = self.open.iter().filter(|(_, task)| !task.is_streaming).map(|it| it.0.clone());
        lost.collect::<Vec<_>>().iter().for_each(|id| self.lose(id));
        self.begin_run();
    }

    /// Notes that the agent has restarted at some time, so that any of its open tasks may be lost.
    pub(super) fn note_restart(&mut self) {
        self.begin_run();
        self.doubt_open_tasks();
    }

    fn begin_run(&mut self) {
        (self.witness, self.has_guarded_task) = (None, false);
        if self.may_change {
            self.checks = CheckResults::new();
        }
        self.outbox.begin_run();
    }

    /// Has each fetched once more. Nothing polls a task that waits, and yet it may have gone on.
    pub(super) fn doubt_open_tasks(&mut self) {
        let ids: Vec<_> = self.open.keys().cloned().collect();
        for id in &ids {
            self.open.get_mut(id).into_iter().for_each(|task| task.is_doubted = !task.is_streaming);
            self.review(id);
        }
    }

    pub(super) fn offer_witness(&mut self, id: &Bytes, task: &OpenTask) {
        let is_better = |(_, known): &(_, Arc<TaskQuery>)| {
            task.query.needs_no_credential && !known.needs_no_credential
        };
        if self.witness.as_ref().is_none_or(is_better)
            && task.is_readable()
            && task.run == self.outbox.run
        {
            self.witness = Some((id.clone(), task.query.clone()));
        }
    }

    pub(super) fn witness(&self) -> Option<(Bytes, Arc<TaskQuery>)> {
        self.witness.clone()
    }
}

//! Which open tasks are to be canceled: those that an operator has named, and those that a canceled
//! task has certainly caused.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use bytes::Bytes;
use kynomesh_proto::journal::{Committed, Lineage};
use kynomesh_recent_map::RecentMap;

use super::open_task::OpenTask;

/// A canceled task's agent may go on calling its peers, so its sends are remembered.
const REMEMBERED_SENDS: usize = 16_384;
const REMEMBERED_TIME: Duration = Duration::from_secs(600);

pub(super) struct Cancels {
    /// The number of the last that the journal has told of.
    pub(super) heard: u64,
    sends: RecentMap<u64, ()>,
    pub(super) due: BTreeSet<Bytes>,
}

impl Cancels {
    pub(super) fn new() -> Self {
        Self {
            heard: 0,
            sends: RecentMap::new(REMEMBERED_SENDS, REMEMBERED_TIME),
            due: BTreeSet::new(),
        }
    }

    /// Call it for each new send.
    pub(super) fn check_send(&mut self, task: &Bytes, lineage: Option<&Lineage>) {
        if is_caused(lineage, |send| self.sends.get(send).is_some()) {
            self.due.insert(task.clone());
        }
    }

    pub(super) fn add(&mut self, news: Committed, open: &HashMap<Bytes, OpenTask>) {
        let sends = BTreeSet::from_iter(news.canceled_sends);
        self.heard = news.last_cancel;
        self.due.extend(news.tasks_to_cancel);
        if !sends.is_empty() {
            let caused = open
                .iter()
                .filter(|(_, it)| is_caused(it.sender.lineage.as_ref(), |it| sends.contains(&it)));
            self.due.extend(caused.map(|(id, _)| id.clone()));
            sends.into_iter().for_each(|send| self.sends.insert(send, ()));
        }
    }

    pub(super) fn expire(&mut self) {
        self.sends.expire();
    }
}

fn is_caused(lineage: Option<&Lineage>, by: impl Fn(u64) -> bool) -> bool {
    lineage.is_some_and(|it| it.certain_ancestors().iter().copied().any(by))
}

//! Tasks that have outlived their request: those that run, wait for input, or have yet to be fetched.

use std::collections::HashMap;

use kynomesh_a2a::scan::Outcome;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::{owners::IdHash, recent_map::RecentMap};
use crate::{admission::Permit, config::limits};

const POLLS_AT_ONCE: usize = 8;

pub(crate) struct BackgroundTasks {
    /// Those that run or have yet to be fetched. A drain waits until there are none.
    tasks: Mutex<HashMap<IdHash, Entry>>,
    interrupted: Mutex<RecentMap<IdHash, ()>>,
    /// A permit for each `GetTask` that the broker itself has in flight.
    pub(super) polls: Semaphore,
}

struct Entry {
    /// The last state that a caller has seen. The task's poller has the other end.
    seen_by_caller: watch::Sender<Outcome>,
    permit: Option<Permit>,
}

impl Default for BackgroundTasks {
    fn default() -> Self {
        Self {
            tasks: Mutex::default(),
            interrupted: RecentMap::new(limits::BACKGROUND_TASKS, limits::INTERRUPTED_TIME).into(),
            polls: Semaphore::new(POLLS_AT_ONCE),
        }
    }
}

impl BackgroundTasks {
    /// Adds a running task, and returns the states that callers will see of it. The channel closes
    /// when the entry is removed or replaced.
    pub(super) fn insert(&self, task: IdHash) -> watch::Receiver<Outcome> {
        let (seen_by_caller, receiver) = watch::channel(Outcome::Running);
        self.tasks.lock().insert(task, Entry { seen_by_caller, permit: None });
        receiver
    }

    /// Returns whether it was there.
    pub(super) fn remove(&self, task: IdHash) -> bool {
        self.tasks.lock().remove(&task).is_some()
    }

    /// Keeps `permit` for as long as the task runs. If the task is not here, the permit is dropped.
    pub(crate) fn keep_permit(&self, task: IdHash, permit: Permit) {
        if let Some(entry) = self.tasks.lock().get_mut(&task) {
            entry.permit.get_or_insert(permit);
        }
    }

    pub(super) fn release_permit(&self, task: IdHash) {
        if let Some(entry) = self.tasks.lock().get_mut(&task) {
            entry.permit = None;
        }
    }

    /// Notes a state that has passed on its way to a caller.
    pub(super) fn caller_saw(&self, task: IdHash, outcome: Outcome) {
        if !matches!(outcome, Outcome::Unknown | Outcome::UnknownState | Outcome::Error) {
            self.note_state(task, outcome);
            self.tasks.lock().get(&task).map(|entry| entry.seen_by_caller.send_replace(outcome));
        }
    }

    pub(super) fn note_state(&self, task: IdHash, outcome: Outcome) {
        match outcome {
            Outcome::Interrupted => self.interrupted.lock().insert(task, ()),
            _ => self.interrupted.lock().remove(task),
        }
    }

    /// How many run or have yet to be fetched.
    pub(crate) fn count(&self) -> usize {
        self.tasks.lock().len()
    }

    /// About how many wait for input or authorization.
    pub(super) fn interrupted(&self) -> usize {
        self.interrupted.lock().len()
    }

    pub(super) fn expire(&self) {
        self.interrupted.lock().expire();
    }
}

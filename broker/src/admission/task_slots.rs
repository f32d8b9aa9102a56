//! The slots that tasks keep. A few calls about such a task share its slot, since they start no
//! work, and its caller could otherwise not follow it while the cap is full.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use kynomesh_a2a::CallInfo;
use parking_lot::Mutex;

use crate::config::limits;

/// A task's id, and its verified caller. To any other caller it has to look like no task.
type Key = (Vec<u8>, Option<String>);

/// It has an entry only while that slot is held, so the cap bounds it. `P` is the permit.
pub(super) struct TaskSlots<P>(Mutex<HashMap<Key, Weak<TaskSlot<P>>>>);

/// The slot is freed when the task and all calls that share it have let go.
pub(crate) struct TaskSlot<P> {
    _permit: P,
    key: Key,
    table: Arc<TaskSlots<P>>,
}

impl<P> TaskSlots<P> {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    /// `send` is the call that has got `permit`, and whose reply has named `task`.
    pub(super) fn insert(
        self: &Arc<Self>,
        task: &[u8],
        send: &CallInfo,
        permit: P,
    ) -> Arc<TaskSlot<P>> {
        let key = key_of(task, send);
        let slot = Arc::new(TaskSlot { _permit: permit, key: key.clone(), table: self.clone() });
        self.0.lock().insert(key, Arc::downgrade(&slot));
        slot
    }

    /// The slot of the task that `call` names, unless too many share it already.
    pub(super) fn share(&self, call: &CallInfo) -> Option<Arc<TaskSlot<P>>> {
        let slots = self.0.lock();
        let slot = slots.get(&key_of(&call.ids.task, call))?;
        (slot.strong_count() <= limits::CALLS_ON_A_TASKS_SLOT).then(|| slot.upgrade())?
    }
}

impl<P> Drop for TaskSlot<P> {
    fn drop(&mut self) {
        let mut slots = self.table.0.lock();
        // A later send to the same task may have taken the entry.
        if slots.get(&self.key).is_some_and(|it| it.strong_count() == 0) {
            slots.remove(&self.key);
        }
    }
}

fn key_of(task: &[u8], call: &CallInfo) -> Key {
    (task.to_vec(), call.identity.as_ref().map(|it| it.name().to_owned()))
}

#[cfg(test)]
mod tests {
    use kynomesh_a2a::Caller;

    use super::*;

    #[test]
    fn only_its_own_caller_shares_a_tasks_slot_and_nothing_is_kept_afterwards() {
        let call_of = |name| {
            let mut call =
                CallInfo { identity: Some(Caller::of_key(name).into()), ..CallInfo::default() };
            call.ids.task = "t".into();
            call
        };
        let slots = TaskSlots::new();
        let slot = slots.insert(b"t", &call_of("a"), ());
        assert_eq!(["a", "b"].map(|it| slots.share(&call_of(it)).is_some()), [true, false]);
        drop(slot);
        assert!(slots.0.lock().is_empty());
    }
}

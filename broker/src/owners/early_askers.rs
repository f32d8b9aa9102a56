//! The siblings that a new broker has answered before it had a plan.
//!
//! One of them may have taken a context because this broker said it had none. The first plan may
//! not list that sibling yet, so a search would miss the owner. It waits until a plan has listed them all.

use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct EarlyAskers(Mutex<Vec<u64>>);

impl EarlyAskers {
    pub(super) fn add(&self, asker: u64) {
        let mut askers = self.0.lock();
        if !askers.contains(&asker) {
            askers.push(asker);
        }
    }

    /// Whether each has been listed, now or at an earlier call.
    pub(super) fn have_been_listed(&self, is_listed: impl Fn(u64) -> bool) -> bool {
        let mut askers = self.0.lock();
        askers.retain(|asker| !is_listed(*asker));
        askers.is_empty()
    }
}

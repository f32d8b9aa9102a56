//! The siblings that a new broker has answered before it had a plan.
//!
//! One of them may have taken a context because of that answer. The first plan may be older than
//! such a sibling, so the broker must not search until a plan has listed them all.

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

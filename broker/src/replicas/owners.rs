//! Which tasks and contexts this replica owns, and which it has found at a sibling.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::recent_map::RecentMap;
use crate::config::limits;

/// A context that was used within this time, or at most twice this, counts against removing the
/// replica. So many are counted at most.
const ACTIVE_TIME: Duration = Duration::from_secs(150);
const ACTIVE_CONTEXTS: usize = 50;

/// Eight bytes of an id's hash. Ids of any length take the same room, and none reaches a sibling.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) struct IdHash(pub(super) u64);

impl IdHash {
    /// An empty id has none.
    pub(crate) fn of_task(id: &[u8]) -> Option<Self> {
        Self::of(0, id)
    }

    pub(crate) fn of_context(id: &[u8]) -> Option<Self> {
        Self::of(1, id)
    }

    /// Replicas of different releases have to agree on this.
    fn of(kind: u64, id: &[u8]) -> Option<Self> {
        let hash = (!id.is_empty()).then(|| digest(&SHA256, id))?;
        Some(Self(u64::from_be_bytes(*hash.as_ref().first_chunk()?) ^ kind))
    }
}

pub(crate) struct TaskOwners {
    own: Mutex<RecentMap<IdHash, ()>>,
    active_contexts: Mutex<RecentMap<IdHash, ()>>,
    /// With the id of the sibling that owns each.
    pub(super) remote: Mutex<RecentMap<IdHash, u64>>,
    /// A permit for each search for an owner.
    pub(super) searches: Semaphore,
}

impl Default for TaskOwners {
    fn default() -> Self {
        Self {
            own: RecentMap::new(limits::OWNED_IDS, limits::OWNED_TIME).into(),
            active_contexts: RecentMap::new(ACTIVE_CONTEXTS, ACTIVE_TIME).into(),
            remote: RecentMap::new(limits::REMOTE_IDS, limits::OWNED_TIME).into(),
            searches: Semaphore::new(limits::LOOKUPS),
        }
    }
}

impl TaskOwners {
    pub(super) fn claim_task(&self, task: IdHash) {
        self.own.lock().insert(task, ());
    }

    pub(super) fn claim_context(&self, context: IdHash) {
        self.own.lock().insert(context, ());
        self.active_contexts.lock().insert(context, ());
    }

    pub(crate) fn owns(&self, id: IdHash) -> bool {
        self.own.lock().get(id).is_some()
    }

    /// Forgets at which sibling this was found, so that the next call searches again.
    pub(crate) fn forget_remote(&self, id: IdHash) {
        self.remote.lock().remove(id);
    }

    /// About how many contexts have been used lately.
    pub(super) fn active_contexts(&self) -> usize {
        self.active_contexts.lock().len().min(ACTIVE_CONTEXTS)
    }

    pub(super) fn expire(&self) {
        self.own.lock().expire();
        self.remote.lock().expire();
        self.active_contexts.lock().expire();
    }
}

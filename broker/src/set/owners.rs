//! The tasks and contexts that this replica owns, and those that it has found at a sibling.

use std::{collections::HashMap, fmt, mem, num::ParseIntError, str::FromStr, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::limits;

/// A context that was used within this time, or at most twice this, speaks against a scale-down.
const ACTIVE_TIME: Duration = Duration::from_secs(150);
const ACTIVE_CONTEXTS: usize = 50;

/// Eight bytes of an id's hash. Ids of any length take the same room, and none reaches a sibling.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) struct Key(u64);

impl Key {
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

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Key {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

/// Keeps at least the `room` latest entries, each for at least `life`, and at most twice either.
pub(super) struct Recent<V> {
    newer: HashMap<Key, V>,
    older: HashMap<Key, V>,
    turned: Instant,
    room: usize,
    life: Duration,
}

impl<V: Copy> Recent<V> {
    pub(super) fn new(room: usize, life: Duration) -> Self {
        Self { newer: HashMap::new(), older: HashMap::new(), turned: Instant::now(), room, life }
    }

    pub(super) fn insert(&mut self, key: Key, value: V) {
        if self.newer.len() >= self.room {
            self.turn();
        }
        self.newer.insert(key, value);
    }

    pub(super) fn get(&self, key: Key) -> Option<V> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.newer.remove(&key);
        self.older.remove(&key);
    }

    /// Drops what is too old, and returns about how many are left. Call it now and then.
    pub(super) fn expire(&mut self) -> usize {
        if self.turned.elapsed() >= self.life {
            self.turn();
        }
        self.newer.len() + self.older.len()
    }

    fn turn(&mut self) {
        (self.older, self.turned) = (mem::take(&mut self.newer), Instant::now());
    }
}

pub(crate) struct Owners {
    own: Mutex<Recent<()>>,
    active_contexts: Mutex<Recent<()>>,
    /// By the sibling's id.
    pub(super) found: Mutex<Recent<u64>>,
}

impl Default for Owners {
    fn default() -> Self {
        Self {
            own: Recent::new(limits::OWNED_IDS, limits::OWNED_TIME).into(),
            active_contexts: Recent::new(ACTIVE_CONTEXTS, ACTIVE_TIME).into(),
            found: Recent::new(limits::FOUND_IDS, limits::OWNED_TIME).into(),
        }
    }
}

impl Owners {
    pub(crate) fn own(&self, key: Key) {
        self.own.lock().insert(key, ());
    }

    pub(crate) fn use_context(&self, key: Key) {
        self.own(key);
        self.active_contexts.lock().insert(key, ());
    }

    pub(super) fn owns(&self, key: Key) -> bool {
        self.own.lock().get(key).is_some()
    }

    /// Returns how many contexts have been used lately, up to about fifty.
    pub(super) fn expire(&self) -> usize {
        self.own.lock().expire();
        self.found.lock().expire();
        self.active_contexts.lock().expire().min(ACTIVE_CONTEXTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_table_keeps_the_latest_and_is_bounded_in_size_and_in_time() {
        let mut table = Recent::new(10, ACTIVE_TIME);
        (0..95).for_each(|number| table.insert(Key(number), ()));
        assert!((85..95).all(|number| table.get(Key(number)).is_some()));
        for left in [15, 5, 0] {
            assert_eq!(table.expire(), left);
            tokio::time::advance(ACTIVE_TIME).await;
        }
    }
}

//! A table that is bounded in size and in time, and forgets its oldest entries first.

use std::{collections::HashMap, hash::Hash, mem, time::Duration};

use tokio::time::Instant;

/// Keeps at least the `capacity` latest entries, each for at least `lifetime`, and at most twice
/// either. It has two generations, and drops the older one whole.
pub(super) struct RecentMap<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
    rotated: Instant,
    capacity: usize,
    lifetime: Duration,
}

impl<K: Eq + Hash, V: Copy> RecentMap<K, V> {
    pub(super) fn new(capacity: usize, lifetime: Duration) -> Self {
        Self {
            newer: HashMap::new(),
            older: HashMap::new(),
            rotated: Instant::now(),
            capacity,
            lifetime,
        }
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= self.capacity {
            self.rotate();
        }
        self.newer.insert(key, value);
    }

    pub(super) fn get(&self, key: K) -> Option<V> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    pub(super) fn remove(&mut self, key: K) {
        self.newer.remove(&key);
        self.older.remove(&key);
    }

    /// An entry that is in both generations counts twice.
    pub(super) fn len(&self) -> usize {
        self.newer.len() + self.older.len()
    }

    /// Drops what is too old. Call it now and then.
    pub(super) fn expire(&mut self) {
        if self.rotated.elapsed() >= self.lifetime {
            self.rotate();
        }
    }

    fn rotate(&mut self) {
        (self.older, self.rotated) = (mem::take(&mut self.newer), Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_table_keeps_the_latest_and_is_bounded_in_size_and_in_time() {
        let lifetime = Duration::from_secs(150);
        let mut table = RecentMap::new(10, lifetime);
        (0..95).for_each(|number| table.insert(number, ()));
        assert!((85..95).all(|number| table.get(number).is_some()));
        for left in [15, 5, 0] {
            table.expire();
            assert_eq!(table.len(), left);
            tokio::time::advance(lifetime).await;
        }
    }
}

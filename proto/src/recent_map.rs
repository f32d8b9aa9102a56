//! A table that is bounded in size and in time, and forgets its oldest entries first.

use std::{collections::HashMap, hash::Hash, mem, time::Duration};

use tokio::time::Instant;

/// Keeps at least the `capacity` latest entries, each for at least `lifetime`, and at most twice
/// either. It has two generations, and drops the older one whole.
pub struct RecentMap<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
    rotated: Instant,
    capacity: usize,
    lifetime: Duration,
}

impl<K: Eq + Hash, V: Clone> RecentMap<K, V> {
    /// An empty table.
    pub fn new(capacity: usize, lifetime: Duration) -> Self {
        Self {
            newer: HashMap::new(),
            older: HashMap::new(),
            rotated: Instant::now(),
            capacity,
            lifetime,
        }
    }

    /// Returns whether that began a new generation, so that all other entries are next to go.
    pub fn insert(&mut self, key: K, value: V) -> bool {
        let is_full = self.newer.len() >= self.capacity;
        if is_full {
            // The next generation is likely to fill up too, so it takes over the memory of the oldest.
            mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
            self.rotated = Instant::now();
        }
        self.newer.insert(key, value);
        is_full
    }

    /// The value that was last inserted under `key`.
    pub fn get(&self, key: K) -> Option<V> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).cloned()
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, key: K) -> bool {
        // `remove` would hash the key even for an empty map.
        let remove = |map: &mut HashMap<K, V>| !map.is_empty() && map.remove(&key).is_some();
        remove(&mut self.newer) | remove(&mut self.older)
    }

    /// An entry that is in both generations comes twice.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.newer.iter().chain(&self.older)
    }

    /// Forgets all entries.
    pub fn clear(&mut self) {
        *self = Self::new(self.capacity, self.lifetime);
    }

    /// Drops what is too old. Call it now and then. Returns the same as [`Self::insert`].
    pub fn expire(&mut self) -> bool {
        let is_old = self.rotated.elapsed() >= self.lifetime;
        if is_old {
            (self.older, self.rotated) = (mem::take(&mut self.newer), Instant::now());
        }
        is_old
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_table_keeps_the_latest_and_is_bounded_in_size_and_in_time() {
        let lifetime = Duration::from_secs(150);
        let mut table = RecentMap::new(10, lifetime);
        (0..95).for_each(|number| _ = table.insert(number, ()));
        assert!((85..95).all(|number| table.get(number).is_some()));
        for left in [15, 5, 0] {
            table.expire();
            assert_eq!(table.iter().count(), left);
            tokio::time::advance(lifetime).await;
        }
    }
}

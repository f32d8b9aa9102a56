//! A table that is bounded in size and in time, and forgets its oldest entries first.

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    iter, mem,
    time::Duration,
};

use tokio::time::Instant;

/// Keeps an entry until `capacity` later ones have come, or `lifetime` has passed. Entries are kept
/// in generations, and each of those is dropped whole, so the table may hold one generation more.
pub struct RecentMap<K, V> {
    newest: HashMap<K, V>,
    newest_began: Instant,
    /// The latest first, each with the time at which it ended.
    older: VecDeque<(HashMap<K, V>, Instant)>,
    capacity: usize,
    lifetime: Duration,
    generations: u32,
}

impl<K: Eq + Hash, V: Clone> RecentMap<K, V> {
    /// An empty table, in which one generation holds all of `capacity`.
    pub fn new(capacity: usize, lifetime: Duration) -> Self {
        Self::in_generations(1, capacity, lifetime)
    }

    /// With more generations it takes less memory, and longer to find that a key is absent.
    pub fn in_generations(generations: u32, capacity: usize, lifetime: Duration) -> Self {
        Self {
            newest: HashMap::new(),
            newest_began: Instant::now(),
            older: VecDeque::new(),
            capacity,
            lifetime,
            generations: generations.max(1),
        }
    }

    /// Adds an entry, or renews it.
    pub fn insert(&mut self, key: K, value: V) {
        let size = self.capacity.div_ceil(self.generations as usize);
        if self.newest.len() >= size {
            self.end_generation();
            // The next generation is likely to fill up too, so it takes over the memory of the oldest.
            while self.older.iter().rev().skip(1).map(|it| it.0.len()).sum::<usize>()
                >= self.capacity
                && let Some((oldest, _)) = self.older.pop_back()
            {
                self.newest = oldest;
            }
            self.newest.clear();
            self.newest.reserve(size);
        }
        self.newest.insert(key, value);
    }

    /// The value that was last inserted under `key`.
    pub fn get(&self, key: K) -> Option<V> {
        self.latest_first().find_map(|generation| generation.get(&key)).cloned()
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, key: K) -> bool {
        let all = iter::once(&mut self.newest).chain(self.older.iter_mut().map(|it| &mut it.0));
        // `remove` would hash the key even for an empty map.
        all.filter(|it| !it.is_empty()).filter_map(|it| it.remove(&key)).count() > 0
    }

    /// An entry comes once for each generation that it is in.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.latest_first().flatten()
    }

    /// Forgets all entries.
    pub fn clear(&mut self) {
        *self = Self::in_generations(self.generations, self.capacity, self.lifetime);
    }

    /// Drops what is too old. Call it now and then.
    pub fn expire(&mut self) {
        if self.newest_began.elapsed() >= self.lifetime / self.generations {
            self.end_generation();
        }
        self.older
            .retain(|(entries, ended)| !entries.is_empty() && ended.elapsed() < self.lifetime);
    }

    fn end_generation(&mut self) {
        self.newest_began = Instant::now();
        self.older.push_front((mem::take(&mut self.newest), self.newest_began));
    }

    fn latest_first(&self) -> impl Iterator<Item = &HashMap<K, V>> {
        iter::once(&self.newest).chain(self.older.iter().map(|it| &it.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_table_keeps_the_latest_and_is_bounded_in_size_and_in_time() {
        let lifetime = Duration::from_secs(150);
        for (generations, most) in [(1, 20), (5, 12)] {
            let mut table = RecentMap::in_generations(generations, 10, lifetime);
            for number in 0..100_u32 {
                table.insert(number, ());
                assert!((number.saturating_sub(10)..=number).all(|it| table.get(it).is_some()));
                assert!(table.iter().count() <= most);
            }
            for left in [most, most - 10, 0] {
                table.expire();
                assert_eq!(table.iter().count(), left);
                tokio::time::advance(lifetime).await;
            }
        }
    }
}

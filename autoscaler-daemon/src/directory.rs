//! Remembers which of an agent's brokers has lately served each task and context.

use std::time::Duration;

use kynomesh_recent_map::RecentMap;

/// With fewer brokers, asking all the others costs no more than asking the daemon first.
pub(crate) const MIN_BROKERS: usize = 5;
/// The latest ids that are kept. The owner of any other is found by asking all brokers.
const IDS: usize = 100_000;

/// From the hash of an id to a broker's id.
pub(crate) struct OwnerDirectory(RecentMap<u64, u64>);

impl Default for OwnerDirectory {
    fn default() -> Self {
        Self(RecentMap::new(IDS, Duration::MAX))
    }
}

impl OwnerDirectory {
    pub(crate) fn add(&mut self, broker: u64, ids: Vec<u64>) {
        ids.into_iter().for_each(|id| self.0.insert(id, broker));
    }

    /// A broker's id, or 0, for each of `ids`.
    pub(crate) fn likely_owners(&self, ids: &[u64]) -> Vec<u64> {
        ids.iter().map(|id| self.0.get(*id).unwrap_or(0)).collect()
    }
}

//! Which caller each id belongs to, as a log of records and an index of the latest for each id.

use std::collections::BTreeMap;

use hashbrown::HashTable;

/// Both parts are hashes with a secret key, so an id needs no hashing again for the index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Record {
    pub(super) id: u64,
    /// Its lowest bit is [`IN_CONVERSATION`].
    pub(super) caller: u64,
}

/// Marks an id that its caller is likely to use again. Such records have a share of the table to
/// themselves, so that the same caller's one-shot calls cannot push them out.
pub(super) const IN_CONVERSATION: u64 = 1;
/// The caller of an id that the agent has given to two callers.
pub(super) const NOBODY: u64 = 0;

pub(super) struct CallerTable {
    log: Vec<Record>,
    /// Where in the log each id's latest record is.
    index: HashTable<u32>,
}

impl CallerTable {
    /// Growing would hold up all calls for some milliseconds, so the room is set aside at once.
    pub(super) fn with_capacity(records: usize) -> Self {
        Self { log: Vec::with_capacity(records), index: HashTable::with_capacity(records) }
    }

    pub(super) fn caller_of(&self, id: u64) -> Option<u64> {
        let at = self.index.find(id, |at| self.log[*at as usize].id == id)?;
        Some(self.log[*at as usize].caller & !IN_CONVERSATION)
    }

    pub(super) fn add(&mut self, record: Record) {
        self.log.push(record);
        self.index_record(self.log.len() - 1);
    }

    fn index_record(&mut self, at: usize) {
        let (id, id_at) = (self.log[at].id, |at: &u32| self.log[*at as usize].id);
        self.index.entry(id, |other| id_at(other) == id, id_at).insert(at as u32);
    }

    /// The oldest first.
    pub(super) fn records(&self) -> &[Record] {
        &self.log
    }

    /// Keeps at most `count` ids. The callers who have the most lose their oldest, so that nobody
    /// can push out another's tasks by making many.
    pub(super) fn shrink_to(&mut self, count: usize) {
        let mut is_latest = vec![false; self.log.len()];
        self.index.drain().for_each(|at| is_latest[at as usize] = true);
        let mut is_latest = is_latest.into_iter();
        self.log.retain(|_| is_latest.next() == Some(true));

        let mut held = BTreeMap::<u64, usize>::new();
        self.log.iter().for_each(|record| *held.entry(record.caller).or_default() += 1);
        // A task and its context, at the least.
        let share = fair_share(held.values().copied().collect(), count).max(2);
        self.log.retain(|record| {
            if let Some(held) = held.get_mut(&record.caller).filter(|held| **held > share) {
                *held -= 1;
                return false;
            }
            true
        });
        self.log.drain(..self.log.len().saturating_sub(count));
        (0..self.log.len()).for_each(|at| self.index_record(at));
    }
}

/// The most that each may keep of what it has, for all to fit in `room`.
fn fair_share(mut counts: Vec<usize>, mut room: usize) -> usize {
    counts.sort_unstable();
    for (done, count) in counts.iter().enumerate() {
        let share = room / (counts.len() - done);
        if *count > share {
            return share;
        }
        room -= count;
    }
    usize::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_pushes_out_only_its_own_callers_oldest_one_shot_ids() {
        let (mut table, quiet, loud) = (CallerTable::with_capacity(0), 2, 4);
        table.add(Record { id: 1, caller: quiet });
        table.add(Record { id: 2, caller: loud | IN_CONVERSATION });
        table.add(Record { id: 3, caller: quiet });
        table.add(Record { id: 3, caller: NOBODY });
        (10..1000).for_each(|id| table.add(Record { id, caller: loud }));
        table.shrink_to(100);
        let callers = [1, 2, 3, 10, 902, 903, 999].map(|id| table.caller_of(id));
        assert_eq!(
            callers,
            [Some(quiet), Some(loud), Some(NOBODY), None, None, Some(loud), Some(loud)]
        );
        assert_eq!((table.records().len(), table.records()[99].id), (100, 999));
    }
}

//! Which caller each id belongs to, as a log of records and an index of the latest for each id.

use std::collections::HashMap;

/// Both parts are hashes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Record {
    pub(super) id: u64,
    /// Its lowest bit is [`IN_CONVERSATION`].
    pub(super) owner: u64,
}

/// Marks an id that its caller is likely to use again. Such records have a share of the table to
/// themselves, so that the same caller's one-shot calls cannot push them out.
pub(super) const IN_CONVERSATION: u64 = 1;
/// The owner of an id that the agent has given to two callers.
pub(super) const NOBODY: u64 = 0;

#[derive(Default)]
pub(super) struct OwnerTable {
    log: Vec<Record>,
    owners: HashMap<u64, u64>,
}

impl OwnerTable {
    pub(super) fn owner_of(&self, id: u64) -> Option<u64> {
        self.owners.get(&id).map(|owner| owner & !IN_CONVERSATION)
    }

    pub(super) fn add(&mut self, record: Record) {
        self.owners.insert(record.id, record.owner);
        self.log.push(record);
    }

    /// The oldest first.
    pub(super) fn records(&self) -> &[Record] {
        &self.log
    }

    /// Keeps at most `count` ids. The callers who have the most lose their oldest, so that nobody
    /// can push out another's tasks by making many.
    pub(super) fn shrink_to(&mut self, count: usize) {
        let mut latest = std::mem::take(&mut self.log);
        latest.reverse();
        latest.retain(|record| self.owners.remove(&record.id).is_some());
        let mut room = HashMap::<u64, usize>::new();
        latest.iter().for_each(|record| *room.entry(record.owner).or_default() += 1);
        // A task and its context, at the least.
        let share = fair_share(room.values().copied().collect(), count).max(2);
        room.values_mut().for_each(|room| *room = share);
        latest.retain(|record| {
            room.get_mut(&record.owner)
                .is_some_and(|room| room.checked_sub(1).map(|left| *room = left).is_some())
        });
        latest.into_iter().take(count).rev().for_each(|record| self.add(record));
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
        let (mut table, quiet, loud) = (OwnerTable::default(), 2, 4);
        table.add(Record { id: 1, owner: quiet });
        table.add(Record { id: 2, owner: loud | IN_CONVERSATION });
        table.add(Record { id: 3, owner: quiet });
        table.add(Record { id: 3, owner: NOBODY });
        (10..1000).for_each(|id| table.add(Record { id, owner: loud }));
        table.shrink_to(100);
        let owners = [1, 2, 3, 10, 902, 903, 999].map(|id| table.owner_of(id));
        assert_eq!(
            owners,
            [Some(quiet), Some(loud), Some(NOBODY), None, None, Some(loud), Some(loud)]
        );
        assert_eq!((table.records().len(), table.records()[99].id), (100, 999));
    }
}

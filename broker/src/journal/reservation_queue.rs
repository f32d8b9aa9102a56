//! Reservations and releases of idempotency keys, in order, until the journal has committed them.
//!
//! A send waits for its reservation, so these go at once. They leave the outbox's changes behind,
//! which cost far less in large batches.

use std::collections::{HashMap, VecDeque};

use kynomesh_proto::journal::{Change, KeyChange};
use tokio::sync::oneshot;

/// With so many changes waiting, a reservation is refused. A release never is.
const MAX_CHANGES: usize = 20_000;
const CHANGES_IN_A_BATCH: usize = 1000;

#[derive(Default)]
pub(super) struct ReservationQueue {
    changes: VecDeque<KeyChange>,
    /// By its attempt, each send that waits to hear whether it has got its key.
    waiters: HashMap<u64, oneshot::Sender<bool>>,
}

impl ReservationQueue {
    /// Returns nothing if there is no room.
    pub(super) fn reserve(&mut self, change: KeyChange) -> Option<oneshot::Receiver<bool>> {
        (self.changes.len() < MAX_CHANGES).then_some(())?;
        let (answer, answered) = oneshot::channel();
        self.waiters.insert(change.attempt, answer);
        self.changes.push_back(change);
        Some(answered)
    }

    pub(super) fn release(&mut self, change: KeyChange) {
        self.changes.push_back(change);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// Those for the next batch. They stay until [`Self::remove_oldest`].
    pub(super) fn oldest(&self) -> Vec<Change> {
        let to_change =
            |it: &KeyChange| Change { key: Some(it.clone().into()), ..Change::default() };
        self.changes.iter().take(CHANGES_IN_A_BATCH).map(to_change).collect()
    }

    /// Tells the waiters among the oldest `count` what the journal has `reserved`. One of which it
    /// says nothing gets an error.
    pub(super) fn remove_oldest(&mut self, count: usize, reserved: &HashMap<u64, bool>) {
        for KeyChange { attempt, .. } in self.changes.drain(..count) {
            let waiter = self.waiters.remove(&attempt);
            if let Some((waiter, is_reserved)) = waiter.zip(reserved.get(&attempt)) {
                let _ = waiter.send(*is_reserved);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(attempt: usize) -> KeyChange {
        KeyChange { attempt: attempt as u64, ..KeyChange::default() }
    }

    #[test]
    fn a_retry_follows_the_release_before_it_and_waits_for_its_own_batch() {
        let mut queue = ReservationQueue::default();
        let mut first = queue.reserve(change(1)).unwrap();
        let sent = queue.oldest().len();
        queue.release(change(1));
        let mut retry = queue.reserve(change(2)).unwrap();
        queue.remove_oldest(sent, &[(1, true)].into());
        assert_eq!((first.try_recv(), retry.try_recv().ok()), (Ok(true), None));
        let attempts = queue.oldest().into_iter().map(|it| it.key.unwrap().attempt);
        assert_eq!(Vec::from_iter(attempts), [1, 2]);
    }

    #[test]
    fn a_full_queue_takes_only_releases() {
        let mut queue = ReservationQueue::default();
        assert!((0..MAX_CHANGES).all(|it| queue.reserve(change(it)).is_some()));
        assert!(queue.reserve(change(MAX_CHANGES)).is_none());
        queue.release(change(0));
        assert_eq!(queue.changes.len(), MAX_CHANGES + 1);
    }
}

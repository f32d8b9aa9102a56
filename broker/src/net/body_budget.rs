//! The memory that large request bodies share while they are read ahead.
//!
//! A body gets more only while all that it may still need is free. So the last one that has got
//! any can always be finished, and bodies never wait for each other in a circle.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::config::limits::{ROUTING_BUDGET, ROUTING_BUDGET_PER_CALLER};

#[derive(Default)]
pub(super) struct BodyBudget {
    held: Mutex<Held>,
    freed: Notify,
    /// How many bodies wait for room.
    waiting: watch::Sender<usize>,
}

#[derive(Default)]
struct Held {
    total: usize,
    by_caller: HashMap<u64, usize>,
}

/// One body's part of the budget, until this is dropped.
pub(super) struct Room {
    budget: Arc<BodyBudget>,
    caller: u64,
    bytes: usize,
}

impl BodyBudget {
    /// An empty one, for the caller with this hash.
    pub(super) fn room_for(self: &Arc<Self>, caller: u64) -> Room {
        Room { budget: self.clone(), caller, bytes: 0 }
    }

    /// Returns when some body waits for room.
    pub(super) async fn until_wanted(&self) {
        let _ = self.waiting.subscribe().wait_for(|count| *count > 0).await;
    }
}

impl Room {
    /// Waits until it has `bytes`, for a body that may need up to `most`.
    pub(super) async fn grow_to(&mut self, bytes: usize, most: usize) {
        let (budget, mut waiting) = (self.budget.clone(), None);
        loop {
            let freed = budget.freed.notified();
            if self.try_grow_to(bytes, most.max(bytes)) {
                return;
            }
            waiting.get_or_insert_with(|| Waiting::at(&budget));
            freed.await;
        }
    }

    fn try_grow_to(&mut self, bytes: usize, most: usize) -> bool {
        if bytes <= self.bytes {
            return true;
        }
        let mut held = self.budget.held.lock();
        let own = held.by_caller.get(&self.caller).copied().unwrap_or(0);
        let free = (ROUTING_BUDGET - held.total).min(ROUTING_BUDGET_PER_CALLER - own);
        if most - self.bytes > free {
            return false;
        }
        held.total += bytes - self.bytes;
        held.by_caller.insert(self.caller, own + bytes - self.bytes);
        self.bytes = bytes;
        true
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut held = self.budget.held.lock();
        held.total -= self.bytes;
        if let Some(own) = held.by_caller.remove(&self.caller).filter(|own| *own > self.bytes) {
            held.by_caller.insert(self.caller, own - self.bytes);
        }
        self.budget.freed.notify_waiters();
    }
}

/// Counts one body as waiting, until this is dropped.
struct Waiting<'a>(&'a BodyBudget);

impl<'a> Waiting<'a> {
    fn at(budget: &'a BodyBudget) -> Self {
        budget.waiting.send_modify(|count| *count += 1);
        Self(budget)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::{FutureExt, future::join_all};
    use tokio::time::{sleep, timeout};

    use super::*;
    use crate::config::limits::ROUTED_BYTES;

    const MIB: usize = 1 << 20;

    #[tokio::test(start_paused = true)]
    async fn bodies_of_unknown_sizes_all_finish_though_they_do_not_fit_together() {
        let (budget, mut random) = (Arc::<BodyBudget>::default(), fastrand::Rng::with_seed(1));
        let upload = async |(caller, mib)| {
            let mut room = budget.room_for(caller);
            for read in 1..=mib {
                sleep(Duration::from_millis(100)).await;
                room.grow_to(read * MIB, ROUTED_BYTES).await;
                assert!(budget.held.lock().total <= ROUTING_BUDGET);
            }
        };
        let uploads = (0..100).map(|_| (random.u64(..3), random.usize(1..=32))).map(upload);
        timeout(Duration::from_secs(3600), join_all(uploads))
            .await
            .expect("they wait for each other");
        assert!(budget.held.lock().by_caller.is_empty() && *budget.waiting.borrow() == 0);
    }

    #[test]
    fn one_caller_leaves_room_for_the_largest_body_of_another() {
        let budget = Arc::<BodyBudget>::default();
        let take = |caller, bytes| {
            let mut room = budget.room_for(caller);
            room.grow_to(bytes, bytes).now_or_never().map(|()| room)
        };
        let held: Vec<_> = std::iter::from_fn(|| take(1, MIB)).collect();
        assert_eq!(held.len() * MIB, ROUTING_BUDGET_PER_CALLER);
        assert!(take(2, ROUTED_BYTES).is_some());
    }
}

//! The agent's other brokers, as the daemon last listed them. Nothing else adds to this list.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use kynomesh_proto::{daemon::Plan, meter::REPORT_PERIOD};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::config::AgentAddress;

/// How long a sibling that could not be reached is not tried again.
const BACKOFF_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Siblings(Mutex<Arc<[Arc<Sibling>]>>);

pub(crate) struct Sibling {
    pub(super) id: u64,
    pub(super) address: AgentAddress,
    state: Mutex<SiblingState>,
}

#[derive(Default)]
pub(super) struct SiblingState {
    pub(super) is_ready: bool,
    /// Its last known load, adjusted for the calls that this broker has sent it since.
    pub(super) load: u32,
    /// When it last gave its load in a reply. For a while that is fresher than the daemon's figure.
    pub(super) load_reported_at: Option<Instant>,
    pub(super) unreachable_at: Option<Instant>,
    /// Before this it is not asked for a slot.
    pub(super) lends_from: Option<Instant>,
}

impl Sibling {
    pub(super) fn state(&self) -> MutexGuard<'_, SiblingState> {
        self.state.lock()
    }

    pub(super) fn is_in_backoff(&self) -> bool {
        self.state().unreachable_at.is_some_and(|since| since.elapsed() < BACKOFF_TIME)
    }
}

impl Siblings {
    /// In the order of their ids.
    pub(super) fn all(&self) -> Arc<[Arc<Sibling>]> {
        self.0.lock().clone()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// How many take new work.
    pub(crate) fn ready(&self) -> usize {
        self.all().iter().filter(|sibling| sibling.state().is_ready).count()
    }

    /// A daemon that has only just started may not have heard from all, so its plan drops none.
    pub(super) fn apply_plan(&self, plan: &Plan) {
        let old = self.all();
        let is_listed = |id| plan.siblings.iter().any(|listed| listed.id == id);
        let mut all: Vec<_> =
            old.iter().filter(|it| !plan.lists_all && !is_listed(it.id)).cloned().collect();
        all.iter().for_each(|unlisted| unlisted.state().is_ready = false);
        for listed in &plan.siblings {
            let Ok(Ok(address)) =
                listed.address.parse::<SocketAddr>().map(|it| it.to_string().parse())
            else {
                continue;
            };
            let new = || Arc::new(Sibling { id: listed.id, address, state: Mutex::default() });
            let sibling = old.iter().find(|it| it.id == listed.id).cloned().unwrap_or_else(new);
            let mut state = sibling.state();
            state.is_ready = listed.ready;
            if state.load_reported_at.is_none_or(|at| at.elapsed() > REPORT_PERIOD) {
                state.load = listed.load;
            }
            drop(state);
            all.push(sibling);
        }
        all.sort_by_key(|sibling| sibling.id);
        *self.0.lock() = all.into();
    }

    /// The least busy of those that take work, if it is clearly less busy than `load`.
    pub(crate) fn least_loaded_below(&self, load: u32) -> Option<Arc<Sibling>> {
        let all = self.all();
        let loads =
            from_random_start(&all).filter(|it| !it.is_in_backoff()).filter_map(|sibling| {
                let state = sibling.state();
                state.is_ready.then_some((state.load, sibling))
            });
        let (least, sibling) = loads.min_by_key(|(load, _)| *load)?;
        is_clearly_less(least, load).then(|| sibling.clone())
    }
}

/// Each sibling once, from a random start, so that brokers do not all choose the same of equals.
pub(super) fn from_random_start(all: &[Arc<Sibling>]) -> impl Iterator<Item = &Arc<Sibling>> {
    let (before, after) = all.split_at(fastrand::usize(..=all.len()));
    after.iter().chain(before)
}

/// Whether `load` is less by at least 2 calls and by a tenth. A smaller gap is not worth a hop.
pub(crate) fn is_clearly_less(load: u32, than: u32) -> bool {
    than.saturating_sub(load) >= (load / 10).max(2)
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon;

    use super::*;

    #[test]
    fn new_work_goes_to_the_least_busy_of_the_siblings_that_are_ready() {
        let listed = [(1, false, 0), (2, true, 5), (3, true, 3)].map(|(id, ready, load)| {
            daemon::Sibling { id, address: "127.0.0.1:1".into(), ready, load }
        });
        let siblings = Siblings::default();
        siblings.apply_plan(&Plan { siblings: listed.into(), ..Plan::default() });
        let chosen = |own_load| siblings.least_loaded_below(own_load).map(|it| it.id);
        assert_eq!([chosen(4), chosen(5)], [None, Some(3)]);
    }
}

//! The agent's other brokers, as the daemon last listed them. Nothing else adds to this list.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use kynomesh_load::{balance::is_clearly_less, meter::REPORT_PERIOD};
use kynomesh_proto::daemon::Plan;
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::watch, time::Instant};

use crate::{
    config::{AgentAddress, limits},
    tasks::Side,
};

#[derive(Default)]
pub(crate) struct Siblings {
    all: Mutex<Arc<[Arc<Sibling>]>>,
    /// That of the plan which has listed them.
    roster_version: AtomicU64,
}

pub(crate) struct Sibling {
    pub(crate) id: u64,
    pub(crate) address: AgentAddress,
    pub(crate) contact: watch::Sender<Contact>,
    state: Mutex<SiblingState>,
}

/// Whether a sibling answers. While it does not, one task pings it until it does.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Contact {
    #[default]
    Answering,
    /// No ping since this time has been answered.
    Pinging(Instant),
    /// The same, and the last has failed.
    Failing(Instant),
}

impl Contact {
    pub(crate) fn silent_since(self) -> Option<Instant> {
        match self {
            Self::Answering => None,
            Self::Pinging(since) | Self::Failing(since) => Some(since),
        }
    }
}

#[derive(Default)]
pub(crate) struct SiblingState {
    pub(crate) is_ready: bool,
    is_on_trial: bool,
    /// Its last known load, adjusted for the calls that this broker has sent it since.
    pub(crate) load: u32,
    /// When it last gave its load in a reply. For a while that is fresher than the daemon's figure.
    pub(crate) load_reported_at: Option<Instant>,
    pub(crate) last_reply_at: Option<Instant>,
    /// Whether it has said that it has drained.
    has_drained: bool,
    /// Before this it is not asked for a slot.
    pub(crate) lends_from: Option<Instant>,
}

impl SiblingState {
    fn take_listed_load(&mut self, load: u32) {
        if self.load_reported_at.is_none_or(|at| at.elapsed() > REPORT_PERIOD) {
            self.load = load;
        }
    }
}

impl Sibling {
    pub(crate) fn state(&self) -> MutexGuard<'_, SiblingState> {
        self.state.lock()
    }

    /// Whether it should be passed over by a call that could go elsewhere.
    pub(crate) fn is_in_backoff(&self) -> bool {
        let is_silent = match *self.contact.borrow() {
            Contact::Answering => false,
            Contact::Pinging(since) => since.elapsed() >= limits::OFFER_PING_TIME,
            Contact::Failing(_) => true,
        };
        is_silent || self.state().has_drained
    }

    /// Whether a question would surely fail. One that is merely slow is still asked.
    pub(crate) fn is_unreachable(&self) -> bool {
        matches!(*self.contact.borrow(), Contact::Failing(_)) || self.has_left()
    }

    /// Whether it no longer counts as a replica, though the daemon may still list it or be down.
    pub(crate) fn has_left(&self) -> bool {
        let since = self.contact.borrow().silent_since();
        since.is_some_and(|it| it.elapsed() >= limits::SIBLING_TIMEOUT) || self.state().has_drained
    }
}

impl Siblings {
    /// In the order of their ids.
    pub(crate) fn all(&self) -> Arc<[Arc<Sibling>]> {
        self.all.lock().clone()
    }

    pub(crate) fn get(&self, id: u64) -> Option<Arc<Sibling>> {
        let all = self.all.lock();
        all.binary_search_by_key(&id, |sibling| sibling.id).ok().map(|at| all[at].clone())
    }

    pub(crate) fn note_drained(&self, id: u64) {
        if let Some(sibling) = self.get(id) {
            let mut state = sibling.state();
            (state.has_drained, state.is_ready) = (true, false);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.lock().is_empty()
    }

    /// How many take new work.
    pub(crate) fn ready(&self) -> usize {
        self.all().iter().filter(|sibling| sibling.state().is_ready).count()
    }

    /// A daemon that has only just started may not have heard from all, so its plan drops none,
    /// except for a broker that it has seen leave, or whose address another has taken.
    pub(crate) fn apply_plan(&self, plan: &Plan) {
        if plan.is_sample {
            for listed in &plan.siblings {
                self.get(listed.id).inspect(|it| it.state().take_listed_load(listed.load));
            }
            return;
        }
        let old = self.all();
        let mut all = Vec::new();
        for listed in &plan.siblings {
            let Ok(Ok(address)) =
                listed.address.parse::<SocketAddr>().map(|it| it.to_string().parse())
            else {
                continue;
            };
            let (id, contact) = (listed.id, watch::Sender::default());
            let new = || Arc::new(Sibling { id, address, contact, state: Mutex::default() });
            let sibling = self.get(id).unwrap_or_else(new);
            let mut state = sibling.state();
            state.is_ready = listed.ready && !state.has_drained;
            state.is_on_trial = listed.is_on_trial;
            state.take_listed_load(listed.load);
            drop(state);
            all.push(sibling);
        }
        for unlisted in old.iter().filter(|it| !plan.lists_all && !plan.left.contains(&it.id)) {
            if !all.iter().any(|it| it.id == unlisted.id || it.address == unlisted.address) {
                unlisted.state().is_ready = false;
                all.push(unlisted.clone());
            }
        }
        all.sort_by_key(|sibling| sibling.id);
        *self.all.lock() = all.into();
        self.roster_version.store(plan.roster_version, Relaxed);
    }

    pub(crate) fn roster_version(&self) -> u64 {
        self.roster_version.load(Relaxed)
    }

    /// The least busy of those on `side` that take work. With `below`, only if it is clearly less
    /// busy than that.
    pub(crate) fn least_loaded(
        &self,
        side: Side,
        below: Option<u32>,
        except: &[u64],
    ) -> Option<Arc<Sibling>> {
        let all = self.all();
        let loads = from_random_start(&all).filter_map(|sibling| {
            let SiblingState { is_ready, is_on_trial, load, .. } = *sibling.state();
            let is_less_busy = below.is_none_or(|own| is_clearly_less(load, own));
            (is_ready && is_on_trial == (side == Side::New) && is_less_busy)
                .then_some((load, sibling))
        });
        let usable = loads.filter(|(_, it)| !except.contains(&it.id) && !it.is_in_backoff());
        usable.min_by_key(|(load, _)| *load).map(|(_, sibling)| sibling.clone())
    }
}

/// Each sibling once, from a random start, so that brokers do not all choose the same of equals.
pub(crate) fn from_random_start(all: &[Arc<Sibling>]) -> impl Iterator<Item = &Arc<Sibling>> {
    let (before, after) = all.split_at(fastrand::usize(..=all.len()));
    after.iter().chain(before)
}

#[cfg(test)]
mod tests {
    use kynomesh_proto::daemon;

    use super::*;

    #[test]
    fn new_work_goes_to_the_least_busy_of_the_siblings_that_are_ready() {
        let listed = [(1, false, 0), (2, true, 5), (3, true, 3)].map(|(id, ready, load)| {
            daemon::Sibling { id, address: "127.0.0.1:1".into(), ready, load, ..Default::default() }
        });
        let siblings = Siblings::default();
        siblings.apply_plan(&Plan { siblings: listed.into(), ..Plan::default() });
        let chosen =
            |own_load| siblings.least_loaded(Side::Old, Some(own_load), &[]).map(|it| it.id);
        assert_eq!([chosen(4), chosen(5), chosen(9)], [None, Some(3), Some(3)]);
    }

    #[test]
    fn a_sample_changes_only_the_loads_that_it_lists() {
        let listed = |id, load| {
            let address = format!("127.0.0.1:{id}");
            daemon::Sibling { id, address, ready: true, load, ..Default::default() }
        };
        let (siblings, plan) =
            (Siblings::default(), Plan { roster_version: 7, lists_all: true, ..Plan::default() });
        siblings.apply_plan(&Plan { siblings: vec![listed(1, 5), listed(2, 5)], ..plan.clone() });
        siblings.apply_plan(&Plan { siblings: vec![listed(2, 9)], is_sample: true, ..plan });
        assert!(siblings.all().iter().map(|it| it.state().load).eq([5, 9]));
        assert_eq!((siblings.ready(), siblings.roster_version()), (2, 7));
    }

    #[test]
    fn a_new_daemons_plan_drops_only_a_broker_that_is_known_to_have_gone() {
        let siblings = Siblings::default();
        for listed in [vec![(1, 1), (2, 2)], vec![(3, 2)]] {
            let listed = listed.into_iter().map(|(id, port)| daemon::Sibling {
                id,
                address: format!("127.0.0.1:{port}"),
                ..daemon::Sibling::default()
            });
            siblings.apply_plan(&Plan { siblings: listed.collect(), ..Plan::default() });
        }
        assert!(siblings.all().iter().map(|it| it.id).eq([1, 3]));
        siblings.apply_plan(&Plan { left: vec![1], ..Plan::default() });
        assert!(siblings.all().iter().map(|it| it.id).eq([3]));
    }
}

//! When each context was last used, which of them keep the replica, and what that shows of whether
//! callers come back.

use std::{collections::HashMap, time::Duration};

use kynomesh_proto::daemon::Plan;
use kynomesh_recent_map::RecentMap;
use tokio::time::Instant;

use super::id_hash::IdHash;
use crate::config::limits;

/// A context that was used within this time counts against removing the replica. One that has had
/// no use and no task for so long is abandoned.
pub(super) const ACTIVE_TIME: Duration = Duration::from_secs(300);
/// The most that count as active.
const ACTIVE_CONTEXTS: usize = 50;
/// The most that are watched at a time, to see whether they are abandoned.
const WATCHED_CONTEXTS: usize = 100;

pub(super) struct IdleContexts {
    /// When each of the latest contexts was last used.
    latest: RecentMap<IdHash, Instant>,
    /// The same for those that a caller has returned to.
    revisited: RecentMap<IdHash, Instant>,
    /// A sample of `latest`, from which a busy replica drops a context long before it is abandoned.
    watched: HashMap<IdHash, Instant>,
    sampled_at: Instant,
    pub(super) abandoned: u64,
    last_return: Option<Instant>,
    /// As the last plan has said. Until the first, callers are taken to return.
    callers_return: bool,
    never_holds: bool,
}

impl IdleContexts {
    pub(super) fn new(hold: Duration) -> Self {
        let table = |capacity| RecentMap::new(capacity, hold.max(ACTIVE_TIME));
        Self {
            latest: table(limits::NEW_CONTEXTS),
            revisited: table(limits::IDLE_CONVERSATIONS),
            watched: HashMap::new(),
            sampled_at: Instant::now(),
            abandoned: 0,
            last_return: None,
            callers_return: true,
            never_holds: false,
        }
    }

    pub(super) fn apply_plan(&mut self, plan: &Plan) {
        (self.callers_return, self.never_holds) = (plan.callers_return, plan.never_holds_idle);
    }

    pub(super) fn note_use(&mut self, context: IdHash, now: Instant) {
        match self.revisited.get(context) {
            Some(_) => self.revisited.insert(context, now),
            None => self.latest.insert(context, now),
        }
    }

    pub(super) fn note_return(&mut self, context: IdHash, now: Instant) {
        self.last_return = Some(now);
        self.revisited.insert(context, now);
        self.watched.remove(&context);
    }

    pub(super) fn has_seen_callers_return(&self) -> bool {
        self.last_return.is_some_and(|at| at.elapsed() < limits::RETURN_MEMORY)
    }

    pub(super) fn revisited(&self) -> impl Iterator<Item = IdHash> {
        self.revisited.iter().map(|(context, _)| *context)
    }

    /// About how many have been used lately.
    pub(super) fn active(&self) -> usize {
        let active = self.latest.iter().filter(|(_, used)| used.elapsed() < ACTIVE_TIME);
        active.take(ACTIVE_CONTEXTS).count()
    }

    /// Those that keep the replica, each once or more.
    pub(super) fn live(&self, hold: Duration) -> impl Iterator<Item = IdHash> {
        let (now, holds_any) = (Instant::now(), !self.never_holds);
        let holds_all = self.callers_return || self.has_seen_callers_return();
        let all = self.revisited.iter().chain(self.latest.iter().take_while(move |_| holds_all));
        let held = all.take_while(move |_| holds_any);
        held.filter(move |(_, used)| now - **used < hold).map(|(context, _)| *context)
    }

    pub(super) fn clear(&mut self) {
        self.latest.clear();
        self.revisited.clear();
        self.watched.clear();
    }

    /// Counts the watched contexts that are abandoned, watches others in their place, and drops
    /// what is too old. `with_tasks` are the contexts of unfinished tasks.
    pub(super) fn expire(&mut self, with_tasks: impl Iterator<Item = IdHash>) {
        let now = Instant::now();
        for context in with_tasks {
            self.watched.entry(context).and_modify(|used| *used = now);
        }
        for (context, used) in &mut self.watched {
            *used = self.latest.get(*context).map_or(*used, |latest| latest.max(*used));
        }
        let abandoned = self.watched.extract_if(|_, used| now - *used >= ACTIVE_TIME);
        self.abandoned += abandoned.count() as u64;

        let room = WATCHED_CONTEXTS - self.watched.len();
        let new = self.latest.iter().filter(|(_, used)| **used >= self.sampled_at);
        self.watched.extend(new.take(room).map(|(context, _)| (*context, now)));
        self.sampled_at = now;
        self.latest.expire();
        self.revisited.expire();
    }
}

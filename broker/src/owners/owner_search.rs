//! Finds the replica that owns an id, and makes sure that no context gets two owners.
//!
//! A broker takes a new context in three steps: it notes its claim, it asks every sibling, and it
//! takes the context only if none of them owns or claims it. Of two brokers that do so at once, at
//! least one sees the other's claim, and the one with the higher id withdraws. A broker gives no
//! answer to one that it does not know, because it would not ask that one in turn.
//!
//! In a large set the daemon is asked first. It names a likely owner, and as the arbiter of contexts
//! it answers for most siblings (`kynomesh_load::arbiter`). The ids of all calls that wait at one
//! time go in one round of questions.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::oneshot,
    task,
    time::{Instant, sleep, timeout},
};

use super::{
    claims::Claims,
    search_round::{Finding, NoAnswer, Search, SiblingNetwork, run_round},
};
use crate::{
    config::limits::{LOOKUP_TIME, NEW_CONTEXT_TIME, SIBLING_TIMEOUT},
    siblings::{Answer, MAX_IDS},
    tasks::{ContextPromise, IdHash, TaskTable},
};

/// How long a round of questions may hold up the next, and how much longer for each sibling. If
/// healthy rounds took longer, they would overlap, and each would carry only a few ids.
const ROUND_WAIT: Duration = Duration::from_millis(10);
const ROUND_WAIT_PER_SIBLING: Duration = Duration::from_millis(1);
/// Timers cannot measure less than this.
const MIN_GATHER_TIME: Duration = Duration::from_millis(1);
/// Between two rounds for one id. The pause doubles from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, PartialEq)]
pub(crate) enum Owner {
    ThisReplica,
    Sibling(u64),
    /// No broker knows the id. The agents of these siblings may still have a task by it.
    Nobody {
        unsure: Rc<[u64]>,
    },
    /// Some sibling has not answered.
    Unknown,
}

/// What a search is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    FindTask,
    FindContext,
    /// A context that nobody owns becomes this replica's.
    TakeContext,
}

/// Each worker has one.
pub(crate) struct OwnerSearch<N> {
    network: N,
    own_id: u64,
    tasks: Arc<TaskTable>,
    claims: Arc<Claims>,
    promise: Arc<ContextPromise>,
    queue: RefCell<Vec<Search>>,
    is_asking: Cell<bool>,
}

/// What this broker says of `id` to a sibling that it knows.
pub(super) fn answer(id: IdHash, tasks: &TaskTable, claims: &Claims) -> Answer {
    // A claim that wins is withdrawn after the context is owned, so the claims are read first.
    match (claims.has(id), tasks.owns(id)) {
        (_, true) => Answer::Owns,
        (true, _) => Answer::Claims,
        _ => Answer::No,
    }
}

/// All that this broker claims or owns. As in [`answer`], the claims are read first.
pub(super) fn all_ids(tasks: &TaskTable, claims: &Claims) -> Vec<u64> {
    [claims.ids(), tasks.owned_ids()].concat()
}

impl<N: SiblingNetwork> OwnerSearch<N> {
    pub(super) fn new(
        network: N,
        own_id: u64,
        tasks: Arc<TaskTable>,
        claims: Arc<Claims>,
        promise: Arc<ContextPromise>,
    ) -> Self {
        Self {
            network,
            own_id,
            tasks,
            claims,
            promise,
            queue: RefCell::default(),
            is_asking: false.into(),
        }
    }

    /// A context that no sibling is known to have may well be new. So that search outwaits a silent
    /// sibling, which either answers or ceases to count.
    pub(super) async fn search(self: &Rc<Self>, id: IdHash, goal: Goal) -> Owner {
        let (takes, is_context) = (goal == Goal::TakeContext, goal != Goal::FindTask);
        let deadline = Instant::now() + if is_context { NEW_CONTEXT_TIME } else { LOOKUP_TIME };
        let (mut claim, mut pause) = (takes.then(|| self.claims.begin(id)), FIRST_PAUSE);
        while !self.tasks.owns(id) {
            let began = Instant::now();
            match self.next_round(id, is_context).await {
                Finding::Sibling(owner) => return Owner::Sibling(owner),
                _ if self.tasks.owns(id) => break,
                // This broker was frozen. Its siblings may have given it up, and its claim with it.
                _ if began.elapsed() >= SIBLING_TIMEOUT => {}
                Finding::Nobody(unsure) if !takes => return Owner::Nobody { unsure },
                Finding::Nobody(_) if claim.is_some() => {
                    self.tasks.own_new_context(id);
                    break;
                }
                Finding::Nobody(_) => claim = Some(self.claims.begin(id)),
                Finding::Claimed(by) if by < self.own_id => claim = None,
                Finding::SilentOwner => return Owner::Unknown,
                Finding::Incomplete(NoAnswer::Silent) if !is_context => return Owner::Unknown,
                Finding::Claimed(_) | Finding::Incomplete(_) => {}
            }
            if Instant::now() >= deadline {
                return Owner::Unknown;
            }
            sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
        Owner::ThisReplica
    }

    /// The finding of a round that begins after now.
    async fn next_round(self: &Rc<Self>, id: IdHash, is_context: bool) -> Finding {
        let (finding, found) = oneshot::channel();
        self.queue.borrow_mut().push(Search { id, is_context, finding });
        if !self.is_asking.replace(true) {
            task::spawn_local(self.clone().ask_while_any_wait());
        }
        found.await.unwrap_or(Finding::Incomplete(NoAnswer::NotYet))
    }

    async fn ask_while_any_wait(self: Rc<Self>) {
        while !self.queue.borrow().is_empty() {
            let mut waiting = self.queue.take();
            *self.queue.borrow_mut() = waiting.split_off(waiting.len().min(MAX_IDS));
            let Some(members) = self.network.members() else { continue };
            let wait = ROUND_WAIT + ROUND_WAIT_PER_SIBLING * members.len() as u32;
            let (this, began) = (self.clone(), Instant::now());
            let round = task::spawn_local(async move {
                run_round(&this.network, (&this.claims, &this.promise), waiting).await;
            });
            let is_over = timeout(wait, round).await.is_ok();
            // A slow round is costly, so while searches keep coming, more are gathered for the next.
            let gather_time = began.elapsed() / 2;
            if is_over && gather_time >= MIN_GATHER_TIME && !self.queue.borrow().is_empty() {
                sleep(gather_time).await;
            }
        }
        self.is_asking.set(false);
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod world;

//! Finds the replica that owns an id, and makes sure that no context gets two owners.
//!
//! A broker takes a new context in three steps: it notes its claim, it asks every sibling, and it
//! takes the context only if none of them owns or claims it. Of two brokers that do so at once, at
//! least one sees the other's claim, and the one with the higher id withdraws. A broker gives no
//! answer to one that it does not know, because it would not ask that one in turn.
//!
//! The ids of all calls that wait at one time go in one question, so under load a search costs each
//! sibling little more than a lookup in its table. In a large set the daemon names a likely owner,
//! and if that one confirms it, no other is asked.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::{
    sync::oneshot,
    task,
    time::{Instant, sleep, timeout},
};

use super::claims::Claims;
use crate::{
    config::limits::LOOKUP_TIME,
    siblings::{Answer, Answers, MAX_IDS},
    tasks::{IdHash, TaskTable},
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

/// The siblings, as a search sees them.
pub(crate) trait SiblingNetwork: 'static {
    /// The ids of those to ask, or nothing while this broker cannot tell what it has itself.
    fn members(&self) -> Option<Vec<u64>>;
    /// A guess for each id, if there are any. They may be wrong, and may name no member.
    async fn likely_owners(&self, ids: &[IdHash]) -> Option<Vec<u64>>;
    async fn ask(&self, sibling: u64, ids: &[IdHash]) -> Result<Answers, NoAnswer>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum NoAnswer {
    /// It may well answer in a moment.
    NotYet,
    /// It has been silent for so long that no call should wait for it.
    Silent,
}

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

/// What one round of questions has shown of one id.
enum Finding {
    Sibling(u64),
    Nobody(Rc<[u64]>),
    /// With the lowest id of those who claim it.
    Claimed(u64),
    Incomplete(NoAnswer),
}

/// Ids, each with the search that waits to hear of it.
type Waiting = Vec<(IdHash, oneshot::Sender<Finding>)>;

/// Each worker has one.
pub(crate) struct OwnerSearch<N> {
    network: N,
    own_id: u64,
    tasks: Arc<TaskTable>,
    claims: Arc<Claims>,
    queue: RefCell<Waiting>,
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

impl<N: SiblingNetwork> OwnerSearch<N> {
    pub(super) fn new(network: N, own_id: u64, tasks: Arc<TaskTable>, claims: Arc<Claims>) -> Self {
        Self { network, own_id, tasks, claims, queue: RefCell::default(), is_asking: false.into() }
    }

    pub(crate) async fn find(self: &Rc<Self>, id: IdHash) -> Owner {
        self.search(id, false).await
    }

    /// The same, except that a context which nobody owns becomes this replica's.
    pub(crate) async fn find_or_take(self: &Rc<Self>, context: IdHash) -> Owner {
        self.search(context, true).await
    }

    async fn search(self: &Rc<Self>, id: IdHash, takes: bool) -> Owner {
        let (deadline, mut pause) = (Instant::now() + LOOKUP_TIME, FIRST_PAUSE);
        let mut claim = takes.then(|| self.claims.begin(id));
        while !self.tasks.owns(id) {
            match self.next_round(id).await {
                Finding::Sibling(owner) => return Owner::Sibling(owner),
                _ if self.tasks.owns(id) => break,
                Finding::Nobody(unsure) if !takes => return Owner::Nobody { unsure },
                Finding::Nobody(_) if claim.is_some() => {
                    self.tasks.own_new_context(id);
                    break;
                }
                Finding::Nobody(_) => claim = Some(self.claims.begin(id)),
                Finding::Claimed(by) if by < self.own_id => claim = None,
                Finding::Incomplete(NoAnswer::Silent) => return Owner::Unknown,
                Finding::Claimed(_) | Finding::Incomplete(NoAnswer::NotYet) => {}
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
    async fn next_round(self: &Rc<Self>, id: IdHash) -> Finding {
        let (sender, finding) = oneshot::channel();
        self.queue.borrow_mut().push((id, sender));
        if !self.is_asking.replace(true) {
            task::spawn_local(self.clone().ask_while_any_wait());
        }
        finding.await.unwrap_or(Finding::Incomplete(NoAnswer::NotYet))
    }

    async fn ask_while_any_wait(self: Rc<Self>) {
        while !self.queue.borrow().is_empty() {
            let mut waiting = self.queue.take();
            *self.queue.borrow_mut() = waiting.split_off(waiting.len().min(MAX_IDS));
            let Some(members) = self.network.members() else { continue };
            let wait = ROUND_WAIT + ROUND_WAIT_PER_SIBLING * members.len() as u32;
            let began = Instant::now();
            let round =
                timeout(wait, task::spawn_local(self.clone().run_round(members, waiting))).await;
            // A slow round is costly, so while searches keep coming, more are gathered for the next.
            let gather_time = began.elapsed() / 2;
            if round.is_ok() && gather_time >= MIN_GATHER_TIME && !self.queue.borrow().is_empty() {
                sleep(gather_time).await;
            }
        }
        self.is_asking.set(false);
    }

    async fn run_round(self: Rc<Self>, members: Vec<u64>, waiting: Waiting) {
        let ids: Vec<_> = waiting.iter().map(|(id, _)| *id).collect();
        let mut guesses = self.network.likely_owners(&ids).await.into_iter().flatten();
        let mut by_guess = BTreeMap::<_, Waiting>::new();
        for search in waiting {
            let guess = guesses.next().filter(|sibling| members.contains(sibling));
            by_guess.entry(guess).or_default().push(search);
        }
        let ask = async |(guess, mut waiting): (Option<u64>, Waiting)| {
            if let Some(sibling) = guess {
                waiting = self.ask_likely_owner(sibling, waiting).await;
            }
            if !waiting.is_empty() {
                self.ask_all(&members, waiting).await;
            }
        };
        join_all(by_guess.into_iter().map(ask)).await;
    }

    /// Returns those that it has not confirmed.
    async fn ask_likely_owner(&self, sibling: u64, mut waiting: Waiting) -> Waiting {
        let ids: Vec<_> = waiting.iter().map(|(id, _)| *id).collect();
        let mut answers = self.network.ask(sibling, &ids).await.into_iter().flat_map(|it| it.each);
        for (_, search) in waiting.extract_if(.., |_| answers.next() == Some(Answer::Owns)) {
            let _ = search.send(Finding::Sibling(sibling));
        }
        waiting
    }

    /// An id's owner is passed on as soon as it has answered. All else needs every answer.
    async fn ask_all(&self, members: &[u64], waiting: Waiting) {
        let (ids, mut senders): (Vec<_>, Vec<_>) =
            waiting.into_iter().map(|(id, sender)| (id, Some(sender))).unzip();
        let ask = async |sibling| (sibling, self.network.ask(sibling, &ids).await);
        let mut replies: FuturesUnordered<_> = members.iter().copied().map(ask).collect();
        let (mut claimants, mut unsure, mut missing) = (vec![None; ids.len()], Vec::new(), None);
        while let Some((sibling, reply)) = replies.next().await {
            let answers = match reply {
                Ok(answers) => answers,
                Err(why) => {
                    missing = missing.max(Some(why));
                    continue;
                }
            };
            unsure.extend(answers.may_have_unseen_tasks.then_some(sibling));
            for ((answer, sender), claimant) in
                answers.each.iter().zip(&mut senders).zip(&mut claimants)
            {
                match answer {
                    Answer::Owns => _ = sender.take().map(|it| it.send(Finding::Sibling(sibling))),
                    Answer::Claims => *claimant = Some(sibling.min(claimant.unwrap_or(u64::MAX))),
                    Answer::No => {}
                }
            }
        }
        let unsure: Rc<[u64]> = unsure.into();
        for (sender, claimant) in senders.into_iter().zip(claimants) {
            let finding = missing.map(Finding::Incomplete).or(claimant.map(Finding::Claimed));
            sender.map(|it| it.send(finding.unwrap_or_else(|| Finding::Nobody(unsure.clone()))));
        }
    }
}

#[cfg(test)]
mod simulation;

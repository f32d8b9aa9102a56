//! Turns what the agent says of its tasks into changes for the journal. It does no I/O.

use std::{
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use bytes::Bytes;
use kynomesh_a2a::scan::Outcome;
use kynomesh_proto::journal::{
    Change, Piece, PieceKind, Sender, UnfinishedTask, Visibility, WebhookChange,
};

use kynomesh_recent_map::RecentMap;
use prometheus::IntCounter;

use super::{
    cancels::Cancels,
    open_task::{Lack, OpenTask, Update},
    outbox::Outbox,
    reservation_queue::ReservationQueue,
    visibility::CheckResults,
};
use crate::{
    config::limits,
    queries::{Answer, Credentials, TaskQuery},
};

/// A fetch that fails is tried so often. The agent's refusal counts as three.
pub(super) const FETCH_TRIES: u32 = 9;

const LATEST_SENDS: usize = 1000;

pub(super) struct Recorder {
    pub(super) outbox: Outbox,
    pub(super) open: HashMap<Bytes, OpenTask>,
    /// The open tasks that need a fetcher, and how many more are with one.
    pub(super) due: VecDeque<Bytes>,
    pub(super) fetching: usize,
    pub(super) checks: CheckResults,
    pub(super) cancels: Cancels,
    pub(super) reservations: ReservationQueue,
    /// The latest send of each scope. Its credentials may work where those of an earlier one have
    /// expired, or were lost with a broker.
    latest_sends: RecentMap<Bytes, Arc<TaskQuery>>,
    /// The first task of this run, or else the first for which anyone can ask. While the agent has it, it has not restarted.
    pub(super) witness: Option<(Bytes, Arc<TaskQuery>)>,
    /// Whether this run has a task for which only its sender can ask.
    pub(super) has_guarded_task: bool,
    pub(super) has_shared_store: bool,
    /// Whether the agent may come back as another program, which a set's never does.
    pub(super) may_change: bool,
    last_turn: u64,
    hasher: RandomState,
    pub(super) dropped: IntCounter,
}

/// The call whose reply has named a task, if that call may have made it.
pub(crate) struct Origin {
    pub(crate) query: Arc<TaskQuery>,
    /// As it was when the call began.
    pub(crate) run: u64,
    pub(crate) sender: Sender,
    pub(crate) webhook: Option<WebhookChange>,
    /// Whether the request has named the task itself, so that the journal may have it already.
    pub(crate) continues: bool,
    pub(crate) is_stream: bool,
}

/// A copy of what is needed to ask about an open task.
#[derive(Clone)]
pub(crate) struct Inquiry {
    pub(crate) task: Bytes,
    pub(crate) context: Bytes,
    pub(crate) query: Arc<TaskQuery>,
    pub(super) turn: u64,
}

impl Recorder {
    pub(super) fn new(has_shared_store: bool, may_change: bool, dropped: IntCounter) -> Self {
        Self {
            outbox: Outbox::new(),
            open: HashMap::new(),
            due: VecDeque::new(),
            fetching: 0,
            checks: CheckResults::new(),
            cancels: Cancels::new(),
            reservations: ReservationQueue::default(),
            latest_sends: RecentMap::new(LATEST_SENDS, limits::ABANDONED_TIME),
            witness: None,
            has_guarded_task: false,
            has_shared_store,
            may_change,
            last_turn: 0,
            hasher: RandomState::new(),
            dropped,
        }
    }

    /// Takes the first update from a send. Returns the batch for which its caller should wait, if any.
    pub(super) fn begin(
        &mut self,
        (id, context): (&Bytes, Bytes),
        Origin { query, run, sender, webhook, continues, is_stream }: Origin,
        mut update: Update,
    ) -> Option<u64> {
        let earlier = if self.open.is_empty() { None } else { self.open.remove(id) };
        let is_full = earlier.is_none() && self.open.len() >= limits::OPEN_TASKS;
        if is_full && (is_stream || !update.outcome.has_ended()) {
            self.dropped.inc();
            return None;
        }
        let mut task = OpenTask::new(query, sender, context, run);
        self.last_turn += 1;
        (task.turn, task.is_streaming) = (self.last_turn, is_stream);
        task.visibility = self.checks.get(&task.query.credentials);
        task.first_batch = (continues || earlier.is_some()).then_some(0);
        if let Some(earlier) = earlier {
            task.is_due = earlier.is_due;
            task.lack = task.lack.max(earlier.lack);
        }
        self.has_guarded_task |= !task.query.needs_no_credential;
        if !task.query.needs_no_credential && !self.open.is_empty() {
            self.latest_sends.insert(task.sender.scope.clone(), task.query.clone());
        }
        self.offer_witness(id, &task);
        update.webhooks.extend(webhook);
        let wait_for = task.write(id, update, &mut self.outbox);
        if task.needs_fetcher() || !task.outcome.has_ended() {
            self.cancels.check_send(id, task.sender.lineage.as_ref());
            self.open.insert(id.clone(), task);
            self.review(id);
        }
        wait_for
    }

    /// Takes a later update from the same send.
    pub(super) fn add(&mut self, id: &Bytes, update: Update) -> Option<u64> {
        let task = self.open.get_mut(id)?;
        let before = (task.outcome, task.lack);
        let wait_for = task.write(id, update, &mut self.outbox);
        if (task.outcome, task.lack) != before {
            self.review(id);
        }
        wait_for
    }

    /// Notes that nothing more will come of a send's stream.
    pub(super) fn end_stream(&mut self, id: &Bytes) {
        let Some(task) = self.open.get_mut(id) else { return };
        task.is_streaming = false;
        if task.has_outlived_agent { self.lose(id) } else { self.review(id) }
    }

    /// Takes what the agent has shown to a caller who has not sent the task.
    pub(super) fn add_read(
        &mut self,
        (id, context): (&Bytes, &[u8]),
        query: &Arc<TaskQuery>,
        update: Update,
    ) -> Option<u64> {
        // An agent that lets callers choose ids may keep another caller's task under the same one.
        let task = self.open.get_mut(id).filter(|it| it.context == context)?;
        let is_news = update.outcome != task.outcome && task.takes_whole(update.outcome);
        let mut wait_for = None;
        if query.credentials.scope != task.sender.scope {
            task.spare_query = Some(query.clone());
            task.lack = if is_news { Lack::Content } else { task.lack };
        } else {
            if task.visibility != Visibility::Unchecked {
                task.query = query.clone();
            }
            if is_news {
                wait_for = task.write(id, update, &mut self.outbox);
            }
        }
        self.review(id);
        wait_for
    }

    /// An agent may accept a webhook for a task that it would not show, so only the sender's counts.
    pub(super) fn add_webhook(&mut self, task: Bytes, scope: Bytes, webhook: WebhookChange) {
        let run = self.open.get(&task).map_or(0, |it| it.run);
        let (webhooks, only_for_scope) = (vec![webhook], Some(scope));
        self.push(Change { task, run, webhooks, only_for_scope, ..Change::default() });
    }

    /// Notes who has a context that the agent has named with no task.
    pub(super) fn add_owner(&mut self, sender: Sender) {
        self.push(Change { sender: Some(sender), ..Change::default() });
    }

    pub(super) fn push(&mut self, change: Change) {
        if self.outbox.push(change).is_none() {
            self.dropped.inc();
        }
    }

    /// Takes a task that a list shows as ended. Returns whether the journal has yet to get that end.
    pub(super) fn add_listed_end(&mut self, id: &Bytes, credentials: &Credentials) -> bool {
        let Some(task) = self.open.get_mut(id).filter(|it| !it.outcome.has_ended()) else {
            return false;
        };
        if credentials.scope == task.sender.scope && task.is_readable() {
            task.query = task.query.with_credentials(credentials).into();
        }
        (task.is_doubted, task.failed_fetches) = (true, 0);
        self.review(id);
        true
    }

    pub(super) fn is_doubted(&self, id: &Bytes) -> bool {
        self.open.get(id).is_some_and(|it| it.is_doubted)
    }

    /// Another replica's task, or one that has ended meanwhile, is skipped.
    pub(super) fn next_to_cancel(&mut self) -> Option<Inquiry> {
        loop {
            let id = self.cancels.due.pop_first()?;
            if self.open.get(&id).is_some_and(|it| !it.outcome.has_ended()) {
                return self.inquiry(&id);
            }
        }
    }

    pub(super) fn inquiry(&self, id: &[u8]) -> Option<Inquiry> {
        let (task, OpenTask { context, query, turn, .. }) = self.open.get_key_value(id)?;
        Some(Inquiry {
            task: task.clone(),
            context: context.clone(),
            query: query.clone(),
            turn: *turn,
        })
    }

    /// Takes the answer to the broker's own `GetTask`. Returns whether it shows the task to be lost.
    pub(super) fn add_answer(&mut self, asked: &Inquiry, answer: &Answer) -> bool {
        let id = &asked.task;
        let Some(task) = self.open.get_mut(id).filter(|it| it.turn == asked.turn) else {
            return false;
        };
        if let Answer::Shown { .. } = answer {
            (task.run, task.is_doubted, task.was_shown, task.was_missed) =
                (self.outbox.run, false, true, false);
        }
        match answer {
            Answer::Shown { outcome, task: whole, .. } if task.takes_whole(*outcome) => {
                let piece = whole.clone().map(|(dialect, message)| Piece {
                    dialect: dialect as i32,
                    kind: PieceKind::Task.into(),
                    is_whole: true,
                    message,
                });
                let hash = self.hasher.hash_one(piece.as_ref().map(|it| &it.message));
                if hash != task.last_whole || task.lack != Lack::Nothing {
                    let (has_gap, pieces) = (piece.is_none(), Vec::from_iter(piece));
                    let update =
                        Update { outcome: *outcome, pieces, has_gap, webhooks: Vec::new() };
                    task.write(id, update, &mut self.outbox);
                }
                task.last_whole = hash;
            }
            Answer::NotFound if task.is_lost_if_not_found() => {
                self.lose(id);
                return true;
            }
            Answer::NotFound | Answer::Refused => {
                task.is_doubted &= !task.was_missed;
                task.was_missed = true;
                task.failed_fetches += if task.is_due { 2 } else { 0 };
                let latest = self.latest_sends.get(task.sender.scope.clone());
                if let Some(spare) = task.spare_query.take() {
                    task.hand_to(spare);
                } else if let Some(latest) = latest.filter(|_| task.is_readable()) {
                    task.query = task.query.with_credentials(&latest.credentials).into();
                }
            }
            Answer::Shown { .. } | Answer::Failed | Answer::Unreachable => {}
        }
        self.review(id);
        false
    }

    /// Closes a task of which nothing more is needed, or gives it to a fetcher if it needs one.
    pub(super) fn review(&mut self, id: &Bytes) {
        let Some(task) = self.open.get_mut(id) else { return };
        if !task.needs_fetcher() && task.outcome.has_ended() {
            self.open.remove(id);
        } else if task.needs_fetcher() && !task.is_due && task.failed_fetches < FETCH_TRIES {
            task.is_due = true;
            self.due.push_back(id.clone());
        }
    }

    /// Takes over a task that an earlier broker of this replica has recorded.
    pub(super) fn resume(&mut self, unfinished: UnfinishedTask) -> Option<Inquiry> {
        let visibility = unfinished.visibility();
        let UnfinishedTask { task: id, context, sender, is_waiting, .. } = unfinished;
        let sender = sender.filter(|_| !self.open.contains_key(&id))?;
        let mut task = OpenTask::new(
            TaskQuery::of_stored(&sender.query)?.into(),
            sender,
            context,
            self.outbox.run,
        );
        task.outcome = if is_waiting { Outcome::Interrupted } else { Outcome::Running };
        (task.visibility, task.first_batch) = (visibility, Some(0));
        self.has_guarded_task |= !task.query.needs_no_credential;
        self.open.insert(id.clone(), task);
        self.review(&id);
        self.inquiry(&id)
    }

    pub(super) fn has_open_task(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether the journal has all that the agent has said.
    pub(super) fn is_settled(&self) -> bool {
        let is_sent = self.outbox.bytes() == 0 && self.reservations.is_empty();
        is_sent && self.due.is_empty() && self.fetching == 0
    }

    /// Counts the tasks of which the journal will now never get the latest. Call it before the exit.
    pub(super) fn count_unsent(&self) {
        let behind =
            self.open.iter().filter(|it| it.1.lack == Lack::Content).map(|it| it.0.clone());
        let mut ids: Vec<_> = self.outbox.changes().map(|it| it.task).chain(behind).collect();
        ids.sort_unstable();
        ids.dedup();
        self.dropped.inc_by(ids.len() as u64);
    }

    /// Call it every few seconds.
    pub(super) fn expire(&mut self) {
        self.checks.expire();
        self.cancels.expire();
        self.latest_sends.expire();
        if self.open.len() > limits::OPEN_TASKS / 2 {
            self.open.retain(|_, task| !task.is_spare());
            // More of them may run than are polled.
            if self.due.is_empty() {
                self.doubt_open_tasks();
            }
        }
    }
}

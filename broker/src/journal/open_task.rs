//! A task of which the journal needs more: its end, the whole of it, or who may read it.

use std::sync::Arc;

use bytes::Bytes;
use kynomesh_a2a::scan::Outcome;
use kynomesh_proto::journal::{Change, Piece, Sender, Visibility, WebhookChange};

use super::outbox::Outbox;
use crate::queries::TaskQuery;

pub(super) struct OpenTask {
    pub(super) query: Arc<TaskQuery>,
    /// That of another scope to which the agent has shown the task. It takes the task over if the
    /// agent stops answering `query`, as it does once a token has expired.
    pub(super) spare_query: Option<Arc<TaskQuery>>,
    pub(super) sender: Sender,
    pub(super) context: Bytes,
    /// The life of the agent's process that has it.
    pub(super) run: u64,
    pub(super) visibility: Visibility,
    pub(super) outcome: Outcome,
    pub(super) lack: Lack,
    /// Whether a send's stream is being recorded. A whole task could overlap its events.
    pub(super) is_streaming: bool,
    /// Whether the agent has stopped, and that stream may still hold the task's end.
    pub(super) has_outlived_agent: bool,
    /// Whether it may have changed or been lost with no poll to see that.
    pub(super) is_doubted: bool,
    /// Whether the agent has ever shown it to the broker.
    pub(super) was_shown: bool,
    /// Whether it has ever failed to.
    pub(super) was_missed: bool,
    /// Tells the answers to questions that were asked before the latest send.
    pub(super) turn: u64,
    /// A hash of the last whole task, so that a poll which finds nothing new writes nothing.
    pub(super) last_whole: u64,
    pub(super) is_due: bool,
    pub(super) failed_fetches: u32,
    /// The batch with its latest change. Absent until the journal is sure to hear who has sent it.
    pub(super) last_batch: Option<u64>,
    /// The batch that has first told the journal of it, or 0 if an earlier send or broker has.
    pub(super) first_batch: Option<u64>,
}

/// What the journal's record lacks, of all that the agent has said.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    Nothing,
    /// What only a whole task shows, such as its history.
    Details,
    /// Output or a state.
    Content,
}

/// What a reply has said since the last update.
#[derive(Default)]
pub(super) struct Update {
    pub(super) outcome: Outcome,
    pub(super) pieces: Vec<Piece>,
    /// Whether a message could not be copied.
    pub(super) has_gap: bool,
    pub(super) webhooks: Vec<WebhookChange>,
}

impl OpenTask {
    pub(super) fn new(query: Arc<TaskQuery>, sender: Sender, context: Bytes, run: u64) -> Self {
        Self {
            query,
            spare_query: None,
            sender,
            context,
            run,
            is_doubted: false,
            visibility: Visibility::Unchecked,
            outcome: Outcome::UnknownState,
            lack: Lack::Details,
            is_streaming: false,
            has_outlived_agent: false,
            was_shown: false,
            was_missed: false,
            turn: 0,
            last_whole: 0,
            is_due: false,
            failed_fetches: 0,
            last_batch: None,
            first_batch: None,
        }
    }

    /// Passes an update on to the journal, or notes that the record now lacks it.
    ///
    /// If it ends a task that the journal may know as unfinished, returns its batch. Were the broker to
    /// die before that is committed, the journal would call the task lost, so its caller waits.
    pub(super) fn write(&mut self, id: &Bytes, update: Update, outbox: &mut Outbox) -> Option<u64> {
        let (had_ended, before) = (self.outcome.has_ended(), self.outcome);
        let is_news = self.last_batch.is_none() || !update.webhooks.is_empty();
        self.send(id, update, outbox);
        if is_news || self.outcome != before || had_ended {
            outbox.note_news();
        }
        let batch = self.last_batch?;
        let is_known = *self.first_batch.get_or_insert(batch) < batch;
        let is_end = is_known && !had_ended && self.outcome.has_ended();
        is_end.then_some(batch).inspect(|batch| outbox.last_end = *batch)
    }

    fn send(&mut self, id: &Bytes, update: Update, outbox: &mut Outbox) {
        let Update { outcome, mut pieces, has_gap, webhooks } = update;
        let is_whole = pieces.last().is_some_and(|it| it.is_whole);
        if !matches!(outcome, Outcome::Unknown | Outcome::Error) && outcome != self.outcome {
            (self.outcome, self.failed_fetches) = (outcome, 0);
        }
        if has_gap || self.lack == Lack::Content && !is_whole {
            (self.lack, pieces) = (Lack::Content, Vec::new());
        }
        if pieces.is_empty() && webhooks.is_empty() {
            return;
        }
        let lack = match self.lack {
            _ if pieces.is_empty() => self.lack,
            _ if is_whole => Lack::Nothing,
            _ => Lack::Details,
        };
        let mut change = Change { pieces, webhooks, ..self.change(id) };
        if let Some(batch) = outbox.push_output(&mut change) {
            (self.last_batch, self.lack) = (Some(batch), lack);
            return;
        }
        self.lack = Lack::Content;
        // The agent can be asked for the task again, and not for its webhooks.
        if !change.webhooks.is_empty() {
            outbox.push(Change { pieces: Vec::new(), ..change });
        }
    }

    /// A change that says no more than what is known here.
    pub(super) fn change(&self, id: &Bytes) -> Change {
        let sender = self.last_batch.is_none().then(|| Sender {
            // Only for an unfinished task will a later broker have to ask.
            query: if self.outcome.has_ended() { Bytes::new() } else { self.query.to_stored() },
            ..self.sender.clone()
        });
        let (task, context, visibility) =
            (id.clone(), self.context.clone(), self.visibility.into());
        Change { task, context, sender, visibility, run: self.run, ..Change::default() }
    }

    /// Makes it the task of whoever `query` asks as.
    pub(super) fn hand_to(&mut self, query: Arc<TaskQuery>) {
        self.sender.scope = query.credentials.scope.clone();
        (self.query, self.last_batch, self.failed_fetches) = (query, None, 0);
        (self.visibility, self.lack, self.was_shown) =
            (Visibility::Unchecked, Lack::Content, false);
    }

    /// Whether a whole task that the agent gives now may replace the record.
    pub(super) fn takes_whole(&self, outcome: Outcome) -> bool {
        outcome.has_ended()
            || !self.outcome.has_ended() && (!self.is_streaming || self.lack == Lack::Content)
    }

    pub(super) fn needs_whole(&self) -> bool {
        match self.lack {
            _ if self.is_doubted => true,
            Lack::Nothing => false,
            // A task that runs is polled, and one that is hidden may not be there to fetch.
            Lack::Details => {
                let is_at_rest = self.outcome == Outcome::Interrupted && !self.is_streaming;
                (is_at_rest || self.outcome.has_ended()) && self.visibility != Visibility::Hidden
            }
            Lack::Content => true,
        }
    }

    pub(super) fn needs_fetcher(&self) -> bool {
        self.visibility == Visibility::Unchecked || self.needs_whole()
    }

    /// Whether "task not found" has to mean that the agent has lost it.
    pub(super) fn is_lost_if_not_found(&self) -> bool {
        // An agent may store a task just after it has named it, so one answer is not enough.
        self.was_shown || self.is_readable() && self.was_missed
    }

    pub(super) fn is_readable(&self) -> bool {
        matches!(self.visibility, Visibility::Readable | Visibility::Listed)
    }

    /// Whether there is little to learn of it but through its caller.
    pub(super) fn is_spare(&self) -> bool {
        let is_whole = self.lack < Lack::Content && self.visibility != Visibility::Unchecked;
        is_whole && !self.is_streaming && (!self.outcome.may_be_running() || self.was_missed)
    }
}

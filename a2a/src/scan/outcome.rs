//! How a call is turning out, from the JSON of its reply, on either binding and in either version.

use std::{mem, sync::LazyLock};

use memchr::memmem::Finder;

use super::json::{Field, JsonScanner, unquote};
use crate::{
    call_info::Ids,
    fields::{CONTEXT_ID, TASK_ID},
    operations::IdsInReply,
};

/// The last thing that a reply has said about its task or its call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    /// No task and no error so far. The reply may be a message.
    #[default]
    Unknown,
    /// There is a task, but its state is unspecified or not one of A2A's. It may still be running.
    UnknownState,
    /// The task is submitted or working.
    Running,
    /// The task waits for input or authorization from its caller.
    Interrupted,
    /// The task has completed.
    Done,
    /// The task was canceled.
    Canceled,
    /// The task has failed or was rejected.
    Failed,
    /// The call has failed, which says nothing of a task.
    Error,
}

impl Outcome {
    /// Each one, at the index of its number.
    pub const ALL: [Self; 8] = [
        Self::Unknown,
        Self::UnknownState,
        Self::Running,
        Self::Interrupted,
        Self::Done,
        Self::Canceled,
        Self::Failed,
        Self::Error,
    ];

    /// Its name in metrics and logs.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unknown | Self::UnknownState => "unknown",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Done => "completed",
            Self::Canceled => "canceled",
            Self::Failed => "failed",
            Self::Error => "error",
        }
    }

    /// Whether there is a task that has neither ended nor been interrupted, as far as is known.
    pub fn may_be_running(self) -> bool {
        matches!(self, Self::Running | Self::UnknownState)
    }

    /// Whether there is a task that has ended for good.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Canceled | Self::Failed)
    }

    /// Takes a state as 1.0 or 0.3 writes it. Protobuf's JSON allows a state's number for its name.
    pub(crate) fn of_state(state: &[u8]) -> Self {
        match state.strip_prefix(b"TASK_STATE_").unwrap_or(state) {
            b"SUBMITTED" | b"submitted" | b"1" | b"WORKING" | b"working" | b"2" => Self::Running,
            b"COMPLETED" | b"completed" | b"3" => Self::Done,
            b"FAILED" | b"failed" | b"4" | b"REJECTED" | b"rejected" | b"7" => Self::Failed,
            b"CANCELED" | b"CANCELLED" | b"canceled" | b"cancelled" | b"5" => Self::Canceled,
            b"INPUT_REQUIRED" | b"input-required" | b"6" => Self::Interrupted,
            b"AUTH_REQUIRED" | b"auth-required" | b"8" => Self::Interrupted,
            _ => Self::UnknownState,
        }
    }
}

/// What the body of a reply has said so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReplySummary {
    /// From the last state or error in it.
    pub outcome: Outcome,
    /// An update has said that the task waits for its caller. A snapshot of the task does not
    /// count, because the stream that answers an interrupted task begins with one.
    pub waits_for_caller: bool,
    /// Empty unless they were asked for.
    pub ids: Ids,
}

impl ReplySummary {
    /// A reply concerns one task, so the first of each id stands.
    pub(super) fn note_ids(&mut self, task: &[u8], context: &[u8]) {
        for (known, id) in [(&mut self.ids.task, task), (&mut self.ids.context, context)] {
            if known.is_empty() {
                known.extend_from_slice(id);
            }
        }
    }

    /// Protobuf leaves out a state that is unspecified, so a task may come with none.
    pub(super) fn note_task(&mut self) {
        if self.outcome == Outcome::Unknown {
            self.outcome = Outcome::UnknownState;
        }
    }

    pub(super) fn end_event(&mut self, is_update: bool) {
        self.waits_for_caller =
            self.outcome == Outcome::Interrupted && (is_update || self.waits_for_caller);
    }
}

/// A document that changes the outcome has one of these keys, or an escape that could spell one.
static OUTCOME_SIGNS: LazyLock<[Finder; 3]> =
    LazyLock::new(|| [r#""state""#, r#""code""#, r"\u"].map(Finder::new));

/// Scans one JSON document, or each document of a stream in turn.
#[derive(Default)]
pub(super) struct OutcomeScanner {
    json: JsonScanner<Place>,
    ids_in_reply: IdsInReply,
    /// Whether any of this document has been read, and whether an earlier one has.
    has_begun: bool,
    is_later: bool,
    /// Whether this document has a state, and whether it has the `id` of a whole task.
    has_state: bool,
    is_snapshot: bool,
    /// Whether it is JSON-RPC's "internal error".
    pub(super) is_internal_error: bool,
    pub(super) summary: ReplySummary,
}

#[derive(Clone, Copy)]
enum Place {
    Root,
    /// The task's id if the reply is a task. On JSON-RPC it is the id of the call.
    RootId,
    Payload,
    Id,
    TaskId,
    ContextId,
    Status,
    State,
    Error,
    Code,
    /// In a REST stream, the Rust SDK writes a JSON-RPC error with no `error` around it.
    RootCode,
}

impl Field for Place {
    const ROOT: Self = Self::Root;

    fn child(self, key: &[u8]) -> Option<Self> {
        match (self, key) {
            (Self::Root, b"id") => Some(Self::RootId),
            (Self::Root, b"error") => Some(Self::Error),
            (Self::Root, b"code") => Some(Self::RootCode),
            (Self::Root | Self::Payload, key) => match key {
                b"result" | b"task" | b"message" | b"msg" => Some(Self::Payload),
                b"statusUpdate" | b"status_update" | b"artifactUpdate" | b"artifact_update" => {
                    Some(Self::Payload)
                }
                b"id" => Some(Self::Id),
                b"status" => Some(Self::Status),
                _ if TASK_ID.is(key) => Some(Self::TaskId),
                _ if CONTEXT_ID.is(key) => Some(Self::ContextId),
                _ => None,
            },
            (Self::Status, b"state") => Some(Self::State),
            (Self::Error, b"code") => Some(Self::Code),
            _ => None,
        }
    }
}

impl OutcomeScanner {
    pub(super) fn new(ids_in_reply: IdsInReply) -> Self {
        Self { ids_in_reply, ..Self::default() }
    }

    /// Takes the last bytes of a document. Most events of a stream are pieces of an artifact, which
    /// tell nothing new. If such a one comes whole, it is not parsed.
    pub(super) fn feed_last(&mut self, bytes: &[u8]) {
        let Ids { task, context } = &self.summary.ids;
        let wants_ids =
            self.ids_in_reply != IdsInReply::NoIds && (task.is_empty() || context.is_empty());
        let may_skip = self.is_later && !self.has_begun && !wants_ids;
        if !may_skip || OUTCOME_SIGNS.iter().any(|sign| sign.find(bytes).is_some()) {
            self.feed(bytes);
        }
    }

    pub(super) fn feed(&mut self, bytes: &[u8]) {
        self.has_begun = true;
        let Self { json, ids_in_reply, has_state, is_snapshot, is_internal_error, summary, .. } =
            self;
        json.feed(bytes, |place, token| {
            if matches!(place, Place::Id) {
                *is_snapshot = true;
                // A stream that has a task begins with it.
                if !self.is_later {
                    summary.note_task();
                }
            }
            let text = || unquote(token).unwrap_or_default();
            match (place, *ids_in_reply) {
                (Place::State, _) => {
                    summary.outcome = Outcome::of_state(&unquote(token).unwrap_or(token.into()));
                    *has_state = true;
                }
                (Place::RootCode, _) if !token.starts_with(b"-32") => {}
                (Place::Code | Place::RootCode, _) => {
                    (summary.outcome, *is_internal_error) = (Outcome::Error, token == b"-32603")
                }
                (_, IdsInReply::NoIds) => {}
                // Each event of a stream repeats the ids.
                _ if !summary.ids.task.is_empty() && !summary.ids.context.is_empty() => {}
                (Place::Id | Place::TaskId, _) | (Place::RootId, IdsInReply::Task) => {
                    summary.note_ids(&text(), &[])
                }
                (Place::ContextId, _) => summary.note_ids(&[], &text()),
                _ => {}
            }
        });
    }

    /// Whether the bytes so far stop inside an object or an array.
    pub(super) fn is_mid_value(&self) -> bool {
        self.json.is_mid_value()
    }

    /// Begins the next document of a stream. The outcome stands until that says otherwise.
    pub(super) fn restart(&mut self) {
        self.json = JsonScanner::default();
        self.is_later |= mem::take(&mut self.has_begun);
        self.summary.end_event(mem::take(&mut self.has_state) & !mem::take(&mut self.is_snapshot));
    }
}

//! How a call is turning out, from the JSON of its reply, on either binding and in either version.

use std::mem;

use super::{
    Ids,
    json::{Field, JsonScanner, unquote},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// No task and no error so far: a message, say.
    #[default]
    Unknown,
    Running,
    /// The task waits for its caller.
    Interrupted,
    Done,
    Canceled,
    /// The task has ended in any other way.
    Failed,
    /// The call has failed, which says nothing of a task.
    Error,
}

impl Outcome {
    pub(crate) const ALL: [Self; 7] = [
        Self::Unknown,
        Self::Running,
        Self::Interrupted,
        Self::Done,
        Self::Canceled,
        Self::Failed,
        Self::Error,
    ];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Done => "completed",
            Self::Canceled => "canceled",
            Self::Failed => "failed",
            Self::Error => "error",
        }
    }
}

/// Where a reply has its ids.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Shape {
    /// Nobody wants them.
    #[default]
    Nameless,
    /// In a task, a message or an update, within the reply.
    Wrapped,
    /// The reply is a task itself.
    Task,
}

/// What has passed so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Sighting {
    pub(crate) outcome: Outcome,
    /// An update has interrupted the task. A snapshot does not count: the stream that answers an
    /// interrupted task begins with one.
    pub(crate) is_parked: bool,
    pub(crate) ids: Ids,
}

impl Sighting {
    /// A reply concerns one task, so the first of each id stands.
    pub(super) fn name(&mut self, task: &[u8], context: &[u8]) {
        for (known, id) in [(&mut self.ids.task, task), (&mut self.ids.context, context)] {
            if known.is_empty() {
                known.extend_from_slice(id);
            }
        }
    }

    pub(super) fn end_event(&mut self, is_update: bool) {
        self.is_parked = self.outcome == Outcome::Interrupted && (is_update || self.is_parked);
    }
}

#[derive(Default)]
pub(crate) struct OutcomeScanner {
    json: JsonScanner<Place>,
    shape: Shape,
    /// Whether this document has a state, and whether it has the `id` of a whole task.
    has_state: bool,
    is_snapshot: bool,
    pub(crate) sighting: Sighting,
}

#[derive(Clone, Copy)]
enum Place {
    Root,
    /// On JSON-RPC this is the call's.
    RootId,
    Payload,
    Id,
    TaskId,
    ContextId,
    Status,
    State,
    Error,
    Code,
}

impl Field for Place {
    const ROOT: Self = Self::Root;

    fn child(self, key: &[u8]) -> Option<Self> {
        match (self, key) {
            (Self::Root, b"id") => Some(Self::RootId),
            (Self::Root, b"error") => Some(Self::Error),
            (Self::Root | Self::Payload, key) => match key {
                b"result" | b"task" | b"message" | b"msg" => Some(Self::Payload),
                b"statusUpdate" | b"status_update" | b"artifactUpdate" | b"artifact_update" => {
                    Some(Self::Payload)
                }
                b"id" => Some(Self::Id),
                b"taskId" | b"task_id" => Some(Self::TaskId),
                b"contextId" | b"context_id" => Some(Self::ContextId),
                b"status" => Some(Self::Status),
                _ => None,
            },
            (Self::Status, b"state") => Some(Self::State),
            (Self::Error, b"code") => Some(Self::Code),
            _ => None,
        }
    }
}

impl OutcomeScanner {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { shape, ..Self::default() }
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        let Self { json, shape, has_state, is_snapshot, sighting } = self;
        json.feed(bytes, |place, token| {
            *is_snapshot |= matches!(place, Place::Id);
            let text = || unquote(token).unwrap_or_default();
            match (place, *shape) {
                (Place::State, _) => {
                    (sighting.outcome, *has_state) =
                        (of_state(&unquote(token).unwrap_or(token.into())), true);
                }
                (Place::Code, _) => sighting.outcome = Outcome::Error,
                (_, Shape::Nameless) => {}
                (Place::Id | Place::TaskId, _) | (Place::RootId, Shape::Task) => {
                    sighting.name(&text(), &[])
                }
                (Place::ContextId, _) => sighting.name(&[], &text()),
                _ => {}
            }
        });
    }

    /// Begins the next document of a stream. The outcome stands until that says otherwise.
    pub(super) fn restart(&mut self) {
        self.json = JsonScanner::default();
        self.sighting.end_event(mem::take(&mut self.has_state) & !mem::take(&mut self.is_snapshot));
    }
}

/// Protobuf's JSON allows a state's number for its name.
pub(super) fn of_state(state: &[u8]) -> Outcome {
    match state.strip_prefix(b"TASK_STATE_").unwrap_or(state) {
        b"SUBMITTED" | b"submitted" | b"1" | b"WORKING" | b"working" | b"2" => Outcome::Running,
        b"COMPLETED" | b"completed" | b"3" => Outcome::Done,
        b"INPUT_REQUIRED" | b"input-required" | b"6" => Outcome::Interrupted,
        b"AUTH_REQUIRED" | b"auth-required" | b"8" => Outcome::Interrupted,
        b"CANCELED" | b"CANCELLED" | b"canceled" | b"5" => Outcome::Canceled,
        _ => Outcome::Failed,
    }
}

//! The state that a piece gives its task, without reading the rest.

use super::piece::{Holds, Payload, Piece, RecordError};
use crate::translate::{
    field_error::{FieldError, Result},
    model::Value,
    protobuf_0_3::CANCELED,
    shallow::Shallow,
    to_0_3::STATES,
};

/// A task's state at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// The number of its `TaskState` in A2A 1.0.
    pub state: i32,
    /// Its timestamp, in microseconds since 1970.
    pub micros: Option<i64>,
}

impl Status {
    /// The state of a task that has succeeded.
    pub const COMPLETED: i32 = 3;
    /// The state of a task that has failed.
    pub const FAILED: i32 = 4;
    /// The state of a task that was canceled.
    pub const CANCELED: i32 = 5;
    const INPUT_REQUIRED: i32 = 6;
    const REJECTED: i32 = 7;
    const AUTH_REQUIRED: i32 = 8;

    /// Each state, with no time.
    pub fn each() -> impl Iterator<Item = Self> + Clone {
        (0..STATES.len() as i32).map(|state| Self { state, micros: None })
    }

    /// The state's name for people, such as `input-required`.
    pub fn name(self) -> &'static str {
        STATES.get(self.state as usize).unwrap_or(&STATES[0]).1
    }

    /// Its name in A2A 1.0, such as `TASK_STATE_INPUT_REQUIRED`.
    pub fn full_name(self) -> &'static str {
        STATES.get(self.state as usize).unwrap_or(&STATES[0]).0
    }

    /// The state that has either name.
    pub fn named(name: &str) -> Option<Self> {
        let name = if name == CANCELED.1 { CANCELED.0 } else { name };
        Self::each().find(|it| [it.name(), it.full_name()].contains(&name))
    }

    /// Whether the task will never change again.
    pub fn has_ended(self) -> bool {
        matches!(self.state, Self::COMPLETED | Self::FAILED | Self::CANCELED | Self::REJECTED)
    }

    /// Whether the task waits for input or authorization from its caller.
    pub fn is_waiting(self) -> bool {
        matches!(self.state, Self::INPUT_REQUIRED | Self::AUTH_REQUIRED)
    }

    /// That of a task or of a status update. A timestamp that cannot be read counts as none.
    pub(super) fn of(message: &Shallow) -> Result<Self> {
        if !message.has("status") {
            return Ok(Self::default());
        }
        let status = message.child("status")?;
        let state = state_in(&status, "state").map_err(|it| it.in_field("status"))?;
        Ok(Self { state, micros: status.micros("timestamp").ok().flatten() })
    }
}

/// Gives nothing for a message or an artifact update, and an error for a reply that is one.
pub fn read_status(piece: Piece) -> std::result::Result<Option<Status>, RecordError> {
    let payload = Payload::of(piece).map_err(RecordError::of_reading)?;
    match payload.holds {
        Holds::Message | Holds::ArtifactUpdate => Ok(None),
        Holds::Task | Holds::StatusUpdate => {
            Status::of(&payload.message).map(Some).map_err(RecordError::of_reading)
        }
    }
}

/// The number of the state in a field, which has that number or a name of either version.
pub(super) fn state_in(message: &Shallow, field: &str) -> Result<i32> {
    let name = message.fields.get(field).and_then(Value::as_text).unwrap_or_default();
    let number = match Status::named(&name) {
        Some(status) => Some(status.state),
        None => message.int(field).ok().map(Option::unwrap_or_default),
    };
    let number = number.filter(|it| (0..STATES.len() as i32).contains(it));
    number.ok_or_else(|| FieldError::of(field, "must be one that A2A defines"))
}

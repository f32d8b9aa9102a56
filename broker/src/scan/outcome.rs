//! How a call is turning out, from the JSON of its reply, on either binding and in either version.

use super::json::{Field, JsonScanner, unquote};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// No task and no error so far: a message, say.
    #[default]
    Unknown,
    Running,
    /// The task is complete, or waits for its caller.
    Done,
    Failed,
}

#[derive(Default)]
pub(crate) struct OutcomeScanner {
    json: JsonScanner<Place>,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Copy)]
enum Place {
    Reply,
    Status,
    State,
    Error,
    Code,
}

impl Field for Place {
    const ROOT: Self = Self::Reply;

    fn child(self, key: &[u8]) -> Option<Self> {
        match (self, key) {
            (Self::Reply, b"result" | b"task" | b"statusUpdate" | b"status_update") => {
                Some(Self::Reply)
            }
            (Self::Reply, b"status") => Some(Self::Status),
            (Self::Status, b"state") => Some(Self::State),
            (Self::Reply, b"error") => Some(Self::Error),
            (Self::Error, b"code") => Some(Self::Code),
            _ => None,
        }
    }
}

impl OutcomeScanner {
    pub(crate) fn feed(&mut self, bytes: &[u8]) {
        self.json.feed(bytes, |place, token| match place {
            Place::State => self.outcome = of_state(&unquote(token).unwrap_or(token.into())),
            Place::Code => self.outcome = Outcome::Failed,
            _ => {}
        });
    }

    /// Begins the next document of a stream. The outcome stands until that says otherwise.
    pub(super) fn restart(&mut self) {
        self.json = JsonScanner::default();
    }
}

/// Protobuf's JSON allows a state's number for its name.
fn of_state(state: &[u8]) -> Outcome {
    match state.strip_prefix(b"TASK_STATE_").unwrap_or(state) {
        b"SUBMITTED" | b"submitted" | b"1" | b"WORKING" | b"working" | b"2" => Outcome::Running,
        b"COMPLETED" | b"completed" | b"3" => Outcome::Done,
        b"INPUT_REQUIRED" | b"input-required" | b"6" => Outcome::Done,
        _ => Outcome::Failed,
    }
}

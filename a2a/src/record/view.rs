//! How much of a task a reader asks for.

use crate::{operations::Version, translate::Dialect};

/// The form in which a task is written for a reader.
#[derive(Clone, Copy, Debug)]
pub struct View {
    /// The reader's.
    pub dialect: Dialect,
    /// How many of the latest messages it wants. 0 asks for none in 1.0, and for all in 0.3.
    pub history_length: Option<i32>,
    /// Only a listing leaves them out.
    pub include_artifacts: bool,
}

impl View {
    /// How many of the earliest messages are left out of a history of this length.
    pub(super) fn skipped_messages(self, messages: usize) -> usize {
        let kept = self.history_length.filter(|it| shortens(*it, self.dialect.version()));
        kept.map_or(0, |kept| messages.saturating_sub(kept as usize))
    }
}

/// Whether stock agents take this `historyLength` for a limit.
pub(super) fn shortens(length: i32, version: Version) -> bool {
    length > 0 || length == 0 && version == Version::V1_0
}

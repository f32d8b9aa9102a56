//! What is kept of a task beside its pieces.

use bytes::Bytes;
use kynomesh_a2a::record::Status;
use kynomesh_proto::journal::{Change, Piece, Sender, Visibility, WebhookChange};
use prost::Message;

use super::work::Work;

/// What a task's row takes in the store beside its details, with its indexes.
const ROW_BYTES: i64 = 704;
/// The same for a piece.
const PIECE_BYTES: i64 = 96;

/// The encrypted part of a task's row. It is stored, so no tag may change.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Details {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) id: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) context: Bytes,
    #[prost(message, required, tag = "3")]
    pub(crate) sender: Sender,
    #[prost(enumeration = "Visibility", tag = "4")]
    pub(crate) visibility: i32,
    #[prost(message, repeated, tag = "5")]
    pub(crate) webhooks: Vec<WebhookChange>,
    /// For each replica that has written lately, the number of its last change.
    #[prost(message, repeated, tag = "6")]
    pub(crate) last_changes: Vec<LastChange>,
    #[prost(string, tag = "7")]
    pub(crate) replica: String,
    #[prost(uint64, tag = "8")]
    pub(crate) run: u64,
    #[prost(bool, tag = "9")]
    pub(crate) has_shared_store: bool,
    /// When the task ended, or else last changed. The retention counts from then.
    #[prost(int64, tag = "10")]
    pub(crate) kept_from: i64,
    #[prost(message, required, tag = "11")]
    pub(crate) progress: Progress,
    #[prost(message, required, tag = "12")]
    pub(crate) work: Work,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LastChange {
    #[prost(string, tag = "1")]
    pub(crate) replica: String,
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    /// Whether the record was started anew since. That replica then speaks of another task.
    #[prost(bool, tag = "3")]
    pub(crate) is_superseded: bool,
}

/// How far the task has come, and how much of that the pieces hold.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Progress {
    /// The last state that the agent gave, and its time.
    #[prost(int32, tag = "1")]
    pub(crate) state: i32,
    #[prost(int64, tag = "2")]
    pub(crate) status_micros: i64,
    /// Why the journal has ended the task, if it has, and when.
    #[prost(enumeration = "Cause", optional, tag = "3")]
    pub(crate) ending: Option<i32>,
    #[prost(int64, tag = "4")]
    pub(crate) ending_micros: i64,
    #[prost(int64, tag = "5")]
    pub(crate) piece_bytes: i64,
    /// Whether the last piece is a whole one.
    #[prost(bool, tag = "6")]
    pub(crate) is_whole: bool,
    /// Whether a piece found no room. Only a whole one can follow it.
    #[prost(bool, tag = "7")]
    pub(crate) has_gap: bool,
    /// Whether the task's end is lost. The row stays, so that no late change brings the task back.
    #[prost(bool, tag = "8")]
    pub(crate) is_removed: bool,
}

/// Why the journal ends a task.
#[derive(Clone, Copy, Debug, PartialEq, prost::Enumeration)]
pub(crate) enum Cause {
    /// Its replica is no longer heard. This alone can turn out to be wrong.
    Silence = 0,
    /// Its agent no longer has it.
    Lost = 1,
    /// Its replica's drain is over.
    HoldExpired = 2,
}

/// A task in memory, while a transaction changes it.
#[derive(Default)]
pub(crate) struct Task {
    pub(crate) details: Details,
    /// Pieces that are not stored yet.
    pub(crate) new_pieces: Vec<Piece>,
    /// Whether the pieces in the store are to be removed.
    pub(crate) discards_stored: bool,
}

impl Progress {
    pub(crate) fn status(&self) -> Status {
        match self.ending {
            Some(_) => Status { state: Status::FAILED, micros: Some(self.ending_micros) },
            None => Status { state: self.state, micros: Some(self.status_micros) },
        }
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.is_removed || self.status().has_ended()
    }

    /// Whether the end is the agent's own, and not one that the journal wrote.
    pub(crate) fn is_final(&self) -> bool {
        self.has_ended() && self.ending.is_none()
    }
}

impl Details {
    /// About what the task takes in the store, with its pieces.
    pub(crate) fn size(&self) -> i64 {
        ROW_BYTES + self.encoded_len() as i64 + self.progress.piece_bytes
    }

    /// The broker's finding, unless there is nothing to show.
    pub(crate) fn shown_as(&self) -> Visibility {
        let has_content = self.progress.piece_bytes > 0 || self.progress.ending.is_some();
        if has_content { self.visibility() } else { Visibility::Unchecked }
    }
}

impl Task {
    pub(crate) fn add_piece(&mut self, piece: &Piece) {
        if piece.is_whole {
            self.discard_pieces();
        }
        self.details.progress.piece_bytes += piece_size(piece);
        self.details.progress.is_whole = piece.is_whole;
        self.new_pieces.push(piece.clone());
    }

    /// Forgets all that the agent has said.
    pub(crate) fn start_anew(&mut self) {
        self.discard_pieces();
        self.details.progress = Progress::default();
    }

    pub(crate) fn remove(&mut self) {
        self.start_anew();
        self.details.progress.is_removed = true;
        self.details.webhooks.clear();
    }

    /// Ends the task as failed, unless it has ended or a shared store decides.
    pub(crate) fn end(&mut self, cause: Cause, now: i64) {
        let Details { progress, has_shared_store, kept_from, .. } = &mut self.details;
        if !progress.has_ended() && !*has_shared_store {
            progress.ending = Some(cause.into());
            progress.ending_micros = now.max(progress.status_micros);
            *kept_from = now;
        }
    }

    fn discard_pieces(&mut self) {
        self.new_pieces.clear();
        self.discards_stored = true;
        self.details.progress.piece_bytes = 0;
    }
}

pub(crate) fn piece_size(piece: &Piece) -> i64 {
    PIECE_BYTES + piece.message.len() as i64
}

/// The most that a change can add to the store.
pub(crate) fn change_size(change: &Change) -> i64 {
    ROW_BYTES + change.encoded_len() as i64 + PIECE_BYTES * (change.pieces.len() as i64 + 2)
}

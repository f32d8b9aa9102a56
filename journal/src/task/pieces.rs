//! Reads pieces, and writes a task from them, with the translator's codecs.

use bytes::Bytes;
use kynomesh_a2a::{
    record::{self, Ending, ModelCall, PieceKind, Record, Status, View},
    translate::Dialect,
};
use kynomesh_proto::journal::{self, Piece};

use super::record::{Cause, Details};

/// What a piece says of its task's status.
#[derive(Clone, Copy)]
pub(crate) enum Reading {
    Status(Status),
    NoStatus,
    Unreadable,
}

/// All that is known of a task.
pub(crate) struct WholeTask {
    pub(crate) details: Details,
    pub(crate) pieces: Vec<Piece>,
}

pub(crate) fn read(piece: &Piece) -> Reading {
    match borrow(piece).map(record::read_status) {
        Some(Ok(Some(status))) => Reading::Status(status),
        Some(Ok(None)) => Reading::NoStatus,
        Some(Err(_)) | None => Reading::Unreadable,
    }
}

pub(crate) fn model_calls(piece: &Piece) -> Vec<ModelCall> {
    borrow(piece).map(record::read_model_calls).unwrap_or_default()
}

pub(crate) fn dialect(number: i32) -> Option<Dialect> {
    Dialect::EACH.get(usize::try_from(number).ok()?).copied()
}

impl WholeTask {
    /// The task as a reader sees it.
    pub(crate) fn write(&self, view: View) -> Result<Bytes, record::RecordError> {
        self.with_record(|record| record.write(view)).map(Bytes::from)
    }

    pub(crate) fn with_record<T>(&self, work: impl FnOnce(Record) -> T) -> T {
        let Details { id, context, progress, .. } = &self.details;
        let (id, context) = (String::from_utf8_lossy(id), String::from_utf8_lossy(context));
        let pieces: Vec<_> = self.pieces.iter().filter_map(borrow).collect();
        let ending = progress.ending.map(|_| ending(progress.ending(), progress.ending_micros));
        work(Record { id: &id, context: &context, pieces: &pieces, ending })
    }
}

fn ending(cause: Cause, micros: i64) -> Ending<'static> {
    let (reason, message) = match cause {
        Cause::Silence | Cause::Lost => (
            "REPLICA_LOST",
            "The process that ran this task has gone. \
             The work may have been done in part or in whole.",
        ),
        Cause::HoldExpired => (
            "HOLD_EXPIRED",
            "The replica that ran this task was stopped before the task ended. \
             The work may have been done in part or in whole.",
        ),
    };
    Ending { reason, message, micros }
}

fn borrow(piece: &Piece) -> Option<record::Piece<'_>> {
    let kind = match journal::PieceKind::try_from(piece.kind).ok()? {
        journal::PieceKind::SendReply => PieceKind::SendReply,
        journal::PieceKind::Event => PieceKind::Event,
        journal::PieceKind::Task => PieceKind::Task,
    };
    let dialect = dialect(piece.dialect)?;
    Some(record::Piece { dialect, kind, is_whole: piece.is_whole, message: &piece.message })
}

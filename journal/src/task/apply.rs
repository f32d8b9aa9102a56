//! Decides what a broker's change does to a task.

use kynomesh_a2a::record::{ModelCall, Status};
use kynomesh_proto::journal::{Change, Piece, Sender, Visibility, WebhookChange, Writer};
use prost::Message;

use super::{
    pieces::{self, Reading},
    record::{Cause, Details, LastChange, Task, piece_size},
};

/// How many replicas' last changes a task remembers.
const MAX_WRITERS: usize = 8;
const MAX_WEBHOOKS: usize = 16;
const MAX_WEBHOOK_BYTES: usize = 16 << 10;

/// A change, with what each of its pieces says of the status.
pub(crate) struct ReadChange<'a> {
    pub(crate) writer: &'a Writer,
    pub(crate) change: &'a Change,
    readings: Vec<Reading>,
    model_calls: Vec<ModelCall>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    /// The task has had this change before.
    Skipped,
    Applied,
    /// Something in it could not be decoded or kept.
    Dropped,
}

impl<'a> ReadChange<'a> {
    pub(crate) fn new(writer: &'a Writer, change: &'a Change) -> Self {
        let readings = change.pieces.iter().map(pieces::read).collect();
        let model_calls = change.pieces.iter().flat_map(pieces::model_calls).collect();
        Self { writer, change, readings, model_calls }
    }

    fn run(&self) -> u64 {
        if self.change.run == 0 { self.writer.run } else { self.change.run }
    }

    /// Changes `task`, whose pieces and webhooks may bring it to a size of `max_bytes`.
    pub(crate) fn apply(&self, task: &mut Task, max_bytes: i64, now: i64) -> Outcome {
        let Self { writer, change, .. } = *self;
        let details = &mut task.details;
        let is_from_elsewhere = details.replica != writer.replica;
        let is_anothers =
            change.only_for_scope.as_ref().is_some_and(|it| *it != details.sender.scope);
        if is_anothers || !note_change(details, &writer.replica, change) {
            return Outcome::Skipped;
        }
        if let Some(sender) = &change.sender {
            self.take_sender(task, sender);
        }
        let had_ended = (task.details.progress.has_ended(), task.details.progress.is_final());
        self.take_facts(&mut task.details);

        let mut is_kept = true;
        for webhook in &change.webhooks {
            is_kept &= set_webhook(&mut task.details, webhook, max_bytes);
        }
        for (piece, reading) in change.pieces.iter().zip(&self.readings) {
            is_kept &= take_piece(task, piece, *reading, max_bytes, now);
        }
        if change.is_dropped && !task.details.progress.is_removed {
            task.remove();
            is_kept = false;
        }
        if change.is_lost && !is_from_elsewhere && !writer.has_shared_store {
            task.end(Cause::Lost, now);
        }
        let progress = task.details.progress;
        if !progress.has_ended() || had_ended != (true, progress.is_final()) {
            task.details.kept_from = now;
        }
        if is_kept { Outcome::Applied } else { Outcome::Dropped }
    }

    /// Starts the record anew if the send has another scope, or uses an ended task's id again.
    fn take_sender(&self, task: &mut Task, sender: &Sender) {
        let details = &mut task.details;
        let is_other_run = details.replica != self.writer.replica || details.run != self.run();
        let has_status = self.readings.iter().any(|it| matches!(it, Reading::Status(_)));
        let is_reused = details.progress.has_ended() && is_other_run && has_status;
        let is_taken_over = details.sender.scope != sender.scope;
        details.sender = sender.clone();
        details.work.begin_turn(sender.began_micros, details.sender.lineage.take());
        if is_reused || is_taken_over {
            if is_reused || details.context != self.change.context {
                details.webhooks.clear();
            }
            details.last_changes.iter_mut().skip(1).for_each(|it| it.is_superseded = true);
            details.context.clear();
            details.set_visibility(Visibility::Unchecked);
            task.start_anew();
        }
    }

    fn take_facts(&self, details: &mut Details) {
        let Self { writer, change, .. } = *self;
        details.id = change.task.clone();
        if !change.context.is_empty() {
            details.context = change.context.clone();
        }
        if change.visibility() != Visibility::Unchecked {
            details.visibility = change.visibility;
        }
        self.model_calls.iter().for_each(|call| details.work.note_model_call(*call));
        // A process that says that it lacks a task is not where the task last was.
        if !change.is_lost || change.sender.is_some() {
            details.replica.clone_from(&writer.replica);
            details.work.version.clone_from(&writer.version);
            details.run = self.run();
            details.has_shared_store = writer.has_shared_store;
        }
    }
}

/// Returns whether the change is new, and is of the task that the record now holds.
fn note_change(details: &mut Details, replica: &str, change: &Change) -> bool {
    let (known, number) = (&mut details.last_changes, change.number);
    if let Some(last) = known.iter().find(|last| last.replica == replica)
        && (last.number >= number || last.is_superseded && change.sender.is_none())
    {
        return false;
    }
    known.retain(|last| last.replica != replica);
    known.insert(0, LastChange { replica: replica.into(), number, is_superseded: false });
    known.truncate(MAX_WRITERS);
    true
}

/// Returns false if there is no room for it.
fn set_webhook(details: &mut Details, webhook: &WebhookChange, max_bytes: i64) -> bool {
    details.webhooks.retain(|it| it.id != webhook.id);
    if webhook.url.is_empty() {
        return true;
    }
    let bytes = webhook.encoded_len();
    let fits = details.webhooks.len() < MAX_WEBHOOKS
        && bytes <= MAX_WEBHOOK_BYTES
        && details.size() + bytes as i64 <= max_bytes;
    details.webhooks.extend(fits.then(|| webhook.clone()));
    fits
}

/// Returns false if something is lost by it.
fn take_piece(task: &mut Task, piece: &Piece, reading: Reading, max_bytes: i64, now: i64) -> bool {
    let progress = task.details.progress;
    let status = match reading {
        Reading::Status(status) => Some(status),
        // Such a reply is a message, which must not replace the task.
        Reading::NoStatus if piece.is_whole => return true,
        Reading::NoStatus => None,
        Reading::Unreadable if progress.is_final() => return progress.is_removed,
        // It may have been the task's end.
        Reading::Unreadable => {
            task.remove();
            return false;
        }
    };
    let ends = status.is_some_and(|status| status.has_ended());
    let adds_to_end = ends && (piece.is_whole || !(progress.is_whole || progress.is_removed));
    if progress.is_final() && !adds_to_end {
        return true;
    }
    let freed = if piece.is_whole { progress.piece_bytes } else { 0 };
    let growth = piece_size(piece) - freed;
    let fits = growth <= 0 || task.details.size() + growth <= max_bytes;
    if fits && (piece.is_whole || !progress.has_gap) {
        task.add_piece(piece);
        task.details.progress.has_gap = false;
        if let Some(status) = status {
            take_status(task, status, now);
        }
        return true;
    }
    if !ends {
        task.details.progress.has_gap = true;
        return progress.has_gap;
    }
    // Pieces that lack part of the result would read as other than the task was.
    if !(progress.is_final() && progress.is_whole) {
        task.remove();
    }
    progress.is_removed
}

fn take_status(task: &mut Task, status: Status, now: i64) {
    let progress = &mut task.details.progress;
    let unchanged = (progress.state == status.state).then_some(progress.status_micros);
    progress.status_micros = status.micros.or(unchanged).unwrap_or(now);
    progress.state = status.state;
    progress.is_removed = false;
    if status.has_ended() || progress.ending == Some(Cause::Silence.into()) {
        progress.ending = None;
    }
}

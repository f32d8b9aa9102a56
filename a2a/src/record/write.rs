//! Makes one task of a record's pieces, for a reader or for a webhook.

use jiff::Timestamp;

use super::{
    fold::Fold,
    pass_through::pass_through,
    piece::{Holds, Payload, Piece, RecordError},
    status::Status,
    view::View,
};
use crate::{
    operations::{Binding, Version},
    translate::{
        Dialect, codec,
        field_error::Result as FieldResult,
        json::time_value,
        model::{Object, Value},
        to_0_3::STATES,
    },
};

/// The key of a task's metadata that says why it was ended in its agent's place.
pub const REASON_KEY: &str = "kynomesh.kyno.sh/reason";

/// The failure of a task that its agent can no longer finish.
#[derive(Clone, Copy, Debug)]
pub struct Ending<'a> {
    /// For programs, under [`REASON_KEY`].
    pub reason: &'a str,
    /// For people, as the status message.
    pub message: &'a str,
    /// When, in microseconds since 1970.
    pub micros: i64,
}

/// All that is known of one task.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// The task's id.
    pub id: &'a str,
    /// Its context's id, for when no piece has one.
    pub context: &'a str,
    /// In the order in which the agent wrote them.
    pub pieces: &'a [Piece<'a>],
    /// It comes after all pieces.
    pub ending: Option<Ending<'a>>,
}

impl<'a> Record<'a> {
    /// The task in the view's dialect, with no envelope and no gRPC prefix.
    ///
    /// A piece that cannot be read is skipped, unless it is known to have ended the task. Without
    /// that piece the task would seem to run for ever, so this then fails.
    pub fn write(&self, view: View) -> Result<Vec<u8>, RecordError> {
        let last = self.pieces.last().filter(|_| self.ending.is_none());
        if let Some(task) = last.and_then(|piece| pass_through(*piece, view)) {
            return Ok(task);
        }
        let mut fold = self.fold().map_err(RecordError::of_reading)?;
        let context =
            if fold.context().is_empty() { self.context } else { fold.context() }.to_owned();
        if let Some(ending) = self.ending {
            fold.update_status(
                ending.to_update(self.id, &context).map_err(RecordError::of_writing)?,
            );
        }
        let task = fold.into_task(self.id, context, view);
        codec::write(task, "Task", view.dialect).map_err(RecordError::of_writing)
    }

    /// The body and the content type of a push notification that holds the task.
    pub fn notification(&self, version: Version) -> Result<(Vec<u8>, &'static str), RecordError> {
        let dialect = Dialect::new(Binding::JsonRpc, version);
        let task = self.write(View { dialect, history_length: None, include_artifacts: true })?;
        let body = match version {
            Version::V1_0 => [br#"{"task":"#, &task[..], b"}"].concat(),
            Version::V0_3 => task,
        };
        Ok((body, "application/json"))
    }

    fn fold(&self) -> FieldResult<Fold<'a>> {
        let (mut fold, mut unread_end) = (Fold::default(), None);
        for piece in self.pieces {
            let Ok(payload) = Payload::of(*piece) else { continue };
            match (payload.holds, payload.read()) {
                (Holds::Task, Ok(task)) => {
                    if piece.is_whole {
                        (fold, unread_end) = (Fold::default(), None);
                    }
                    fold.merge_task(task);
                }
                (Holds::StatusUpdate, Ok(update)) => fold.update_status(update),
                (Holds::ArtifactUpdate, Ok(update)) => fold.update_artifact(update),
                (_, Err(cause)) if Status::of(&payload.message).is_ok_and(Status::has_ended) => {
                    unread_end = Some(cause);
                }
                (Holds::Message, Ok(_)) | (_, Err(_)) => {}
            }
        }
        unread_end.map_or(Ok(fold), Err)
    }
}

impl<'a> Ending<'a> {
    /// The status update that the agent would have sent.
    fn to_update(self, task: &'a str, context: &str) -> FieldResult<Object<'a>> {
        let part = Value::Object(Object::of("text", Value::text(self.message)));
        let mut message = Object::of("messageId", Value::text(format!("{task}-ended")));
        if !context.is_empty() {
            message.add("contextId", Value::text(context.to_owned()))?;
        }
        message.add("taskId", Value::text(task))?;
        message.add("role", Value::text("ROLE_AGENT"))?;
        message.add("parts", Value::List(vec![part]))?;
        let mut status = Object::of("state", Value::text(STATES[Status::FAILED as usize].0));
        status.add("message", Value::Object(message))?;
        if let Some(time) = Timestamp::from_microsecond(self.micros).ok().and_then(time_value) {
            status.add("timestamp", time)?;
        }
        let mut update = Object::of("status", Value::Object(status));
        update.add("metadata", Object::of(REASON_KEY, Value::text(self.reason)).into_json()?)?;
        Ok(update)
    }
}

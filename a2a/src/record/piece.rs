//! One message of an agent's reply, and where in it the task or the update is.

use crate::{
    operations::Binding,
    translate::{
        Dialect,
        codec::{self, find_type},
        field_error::{FieldError, Result},
        from_0_3::field_for_result,
        model::Object,
        shallow::Shallow,
    },
};

/// The call that a piece answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PieceKind {
    /// The reply to `SendMessage`.
    SendReply,
    /// An event of `SendStreamingMessage`.
    Event,
    /// The reply to `GetTask` or `CancelTask`.
    Task,
}

/// One message of a reply, as the agent wrote it.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    /// The agent's.
    pub dialect: Dialect,
    /// The call that it answers.
    pub kind: PieceKind,
    /// Whether a task in it has nothing left out, and so replaces all earlier pieces.
    pub is_whole: bool,
    /// A body, an event's data, or a gRPC message without its prefix. JSON-RPC has its envelope.
    pub message: &'a [u8],
}

/// A piece cannot be read, or a task cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RecordError(String);

impl RecordError {
    pub(super) fn of_reading(cause: FieldError) -> Self {
        Self(format!("the agent's reply cannot be read: {cause}"))
    }

    pub(super) fn of_writing(cause: FieldError) -> Self {
        Self(format!("the task cannot be written in the reader's dialect: {cause}"))
    }
}

/// What a piece can hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    Task,
    Message,
    StatusUpdate,
    ArtifactUpdate,
}

/// In the order of [`Holds`], each with its field in a `StreamResponse` and the name of its type.
const FIELDS: [(Holds, &str, &str); 4] = [
    (Holds::Task, "task", "Task"),
    (Holds::Message, "message", "Message"),
    (Holds::StatusUpdate, "statusUpdate", "TaskStatusUpdateEvent"),
    (Holds::ArtifactUpdate, "artifactUpdate", "TaskArtifactUpdateEvent"),
];

/// What is inside a piece's envelope and wrapper.
pub(super) struct Payload<'a> {
    pub(super) holds: Holds,
    /// The one that it is really written in.
    pub(super) dialect: Dialect,
    pub(super) message: Shallow<'a>,
}

impl<'a> Payload<'a> {
    pub(super) fn of(Piece { dialect, kind, message, .. }: Piece<'a>) -> Result<Self> {
        let name = if kind == PieceKind::Task { "Task" } else { "StreamResponse" };
        let mut reply = open(message, name, dialect)?;
        reply.fields.refuse("error", "says that the call has failed")?;
        if dialect.binding() == Binding::JsonRpc {
            reply = reply.child("result")?;
        }
        if kind == PieceKind::Task {
            return Self::new(Holds::Task, dialect, reply);
        }
        if dialect != Dialect::JsonRpc0_3
            && let Some((holds, field, _)) = FIELDS.iter().find(|it| reply.has(it.1))
        {
            return Self::new(*holds, dialect, reply.child(field)?);
        }
        // LangGraph's server writes the updates in a stream of 1.0 as 0.3 does.
        let field = field_for_result(&reply.fields)?;
        let holds = FIELDS.iter().find(|it| it.1 == field).map_or(Holds::Message, |it| it.0);
        Self::new(holds, Dialect::JsonRpc0_3, reply)
    }

    fn new(holds: Holds, dialect: Dialect, message: Shallow<'a>) -> Result<Self> {
        match holds == Holds::Task && !message.has("id") && !message.has("status") {
            true => Err(FieldError::new("is no task")),
            false => Ok(Self { holds, dialect, message }),
        }
    }

    /// Reads all of it into the model.
    pub(super) fn read(&self) -> Result<Object<'a>> {
        codec::read(self.message.written.clone(), self.type_name(), self.dialect)
    }

    /// Its field in the reply to a send.
    pub(super) fn field_name(&self) -> &'static str {
        FIELDS[self.holds as usize].1
    }

    pub(super) fn type_name(&self) -> &'static str {
        FIELDS[self.holds as usize].2
    }
}

/// The top level of a message. `name` is that of its type.
pub(super) fn open<'a>(message: &'a [u8], name: &str, dialect: Dialect) -> Result<Shallow<'a>> {
    match dialect.binding() {
        Binding::Grpc => Shallow::of_protobuf(message, find_type(name, dialect.version())?),
        Binding::JsonRpc | Binding::Rest => Shallow::of_json(message),
    }
}

//! Collects the ids that a request names, wherever and however it spells them.

use super::ambiguity::Ambiguity;
use crate::limits::REFERENCED_TASKS;

#[derive(Default)]
pub(super) struct NamedIds {
    pub(super) task: Vec<u8>,
    pub(super) context: Vec<u8>,
    /// A field that is just called `id`. The operation decides whether that is the task's.
    pub(super) plain_id: Vec<u8>,
    pub(super) references: Vec<Vec<u8>>,
    pub(super) tenant: Vec<u8>,
}

/// What a field means, by its name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    Task,
    /// A resource name of A2A 0.3, which begins `tasks/{id}`.
    TaskName,
    PlainId,
    Context,
    Reference,
    Tenant,
    Method,
    Params,
    /// The caller's own content, or a list of words. Nothing in it names a task.
    Content,
    Other,
}

impl Meaning {
    /// Only the letters count, in any case, since parsers differ on `taskId`, `task_id` and `TaskID`.
    pub(super) fn of(name: &str) -> Result<Self, Ambiguity> {
        // Go takes some other letters for ASCII ones, such as the Kelvin sign for a k.
        if !name.is_ascii() {
            return Err(Ambiguity::Body);
        }
        let (mut letters, mut length) = ([0; 24], 0);
        for (letter, place) in name.bytes().filter(u8::is_ascii_alphabetic).zip(&mut letters) {
            (*place, length) = (letter.to_ascii_lowercase(), length + 1);
        }
        Ok(match &letters[..length] {
            b"taskid" => Self::Task,
            b"name" | b"parent" => Self::TaskName,
            b"id" => Self::PlainId,
            b"contextid" | b"sessionid" => Self::Context,
            b"referencetaskids" => Self::Reference,
            b"tenant" => Self::Tenant,
            b"method" => Self::Method,
            b"params" => Self::Params,
            b"parts" | b"content" | b"metadata" | b"authentication" => Self::Content,
            b"extensions" | b"acceptedoutputmodes" => Self::Content,
            _ => Self::Other,
        })
    }
}

impl NamedIds {
    /// An empty value names nothing.
    pub(super) fn add(&mut self, meaning: Meaning, value: &[u8]) -> Result<(), Ambiguity> {
        match meaning {
            _ if value.is_empty() => {}
            Meaning::Task => set_once(&mut self.task, value)?,
            Meaning::TaskName => set_once(&mut self.task, task_in_name(value))?,
            Meaning::PlainId => set_once(&mut self.plain_id, value)?,
            Meaning::Context => set_once(&mut self.context, value)?,
            Meaning::Reference if self.references.len() == REFERENCED_TASKS => {
                return Err(Ambiguity::TooManyReferences);
            }
            Meaning::Reference => self.references.push(value.into()),
            Meaning::Tenant => self.tenant = value.into(),
            Meaning::Method | Meaning::Params | Meaning::Content | Meaning::Other => {}
        }
        Ok(())
    }
}

fn set_once(known: &mut Vec<u8>, id: &[u8]) -> Result<(), Ambiguity> {
    if known.is_empty() {
        known.extend_from_slice(id);
    }
    if known == id { Ok(()) } else { Err(Ambiguity::TwoIds) }
}

/// A name of any other form is taken for an id as it is, which no task has.
fn task_in_name(name: &[u8]) -> &[u8] {
    match name.split(|byte| *byte == b'/').collect::<Vec<_>>()[..] {
        [b"tasks", id @ [_, ..]]
        | [b"tasks", id @ [_, ..], b"pushNotificationConfigs"]
        | [b"tasks", id @ [_, ..], b"pushNotificationConfigs", _] => id,
        _ => name,
    }
}

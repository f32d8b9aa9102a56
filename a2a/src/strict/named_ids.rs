//! Collects the ids that a request names, wherever and however it spells them.

use super::ambiguity::Ambiguity;
use crate::{
    fields::{CONTEXT_ID, REFERENCE_TASK_IDS, TASK_ID},
    limits::REFERENCED_TASKS,
};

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
        let letters = letters_of(name);
        Ok(NAMES.iter().find(|(known, _)| *known == letters).map_or(Self::Other, |it| it.1))
    }
}

const NAMES: [(u128, Meaning); 16] = [
    (letters_of("id"), Meaning::PlainId),
    (letters_of("method"), Meaning::Method),
    (letters_of("params"), Meaning::Params),
    (letters_of("parts"), Meaning::Content),
    (letters_of(TASK_ID.names[0]), Meaning::Task),
    (letters_of("name"), Meaning::TaskName),
    (letters_of("parent"), Meaning::TaskName),
    (letters_of(CONTEXT_ID.names[0]), Meaning::Context),
    (letters_of("sessionId"), Meaning::Context),
    (letters_of(REFERENCE_TASK_IDS.names[0]), Meaning::Reference),
    (letters_of("tenant"), Meaning::Tenant),
    (letters_of("content"), Meaning::Content),
    (letters_of("metadata"), Meaning::Content),
    (letters_of("authentication"), Meaning::Content),
    (letters_of("extensions"), Meaning::Content),
    (letters_of("acceptedOutputModes"), Meaning::Content),
];

/// The last 25 letters of a name as one number, with five bits for each, which are the same in both
/// cases. No letter is zero, so a longer name never equals one of [`NAMES`].
const fn letters_of(name: &str) -> u128 {
    let (mut rest, mut letters) = (name.as_bytes(), 0);
    while let [byte, after @ ..] = rest {
        if byte.is_ascii_alphabetic() {
            letters = letters << 5 | (*byte & 31) as u128;
        }
        rest = after;
    }
    letters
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

//! Gives a whole task to a reader of its own dialect as the agent wrote it, less what the reader
//! does not want.

use super::{
    piece::{Holds, Payload, Piece},
    view::View,
};
use crate::{
    protobuf::next_field,
    translate::{
        Dialect, json,
        model::{Object, Value},
    },
};

/// The fields of a `Task` in protobuf, in both versions.
const ARTIFACTS: u32 = 4;
const HISTORY: u32 = 5;

/// Returns nothing unless `piece` is such a task.
pub(super) fn pass_through(piece: Piece, view: View) -> Option<Vec<u8>> {
    let payload = piece.is_whole.then(|| Payload::of(piece).ok())??;
    // In 1.0 a task is the same JSON on both bindings.
    let encoding = |dialect| if dialect == Dialect::Rest { Dialect::JsonRpc } else { dialect };
    if payload.holds != Holds::Task || encoding(payload.dialect) != encoding(view.dialect) {
        return None;
    }
    match payload.message.written {
        Value::Bytes(task) => Some(shorten_protobuf(&task, view)),
        task => shorten_json(task.into_object().ok()?, view),
    }
}

fn shorten_json(mut task: Object, view: View) -> Option<Vec<u8>> {
    if !view.include_artifacts {
        task.take("artifacts");
    }
    if let Some(history) = task.get_mut("history").filter(|_| view.history_length.is_some()) {
        let mut messages = history.clone().into_list().ok()?;
        let skipped = messages.drain(..view.skipped_messages(messages.len())).count();
        match skipped > 0 && messages.is_empty() {
            true => drop(task.take("history")),
            false => *history = Value::List(messages),
        }
    }
    let mut out = Vec::new();
    json::append(&Value::Object(task), &mut out).ok().map(|()| out)
}

fn shorten_protobuf(task: &[u8], view: View) -> Vec<u8> {
    let messages = whole_fields(task).filter(|(number, _)| *number == HISTORY).count();
    let (mut to_skip, mut out) = (view.skipped_messages(messages), Vec::with_capacity(task.len()));
    for (number, bytes) in whole_fields(task) {
        match number {
            HISTORY if to_skip > 0 => to_skip -= 1,
            ARTIFACTS if !view.include_artifacts => {}
            _ => out.extend_from_slice(bytes),
        }
    }
    out
}

/// Each field's number, and its bytes with its key.
fn whole_fields(mut message: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
    std::iter::from_fn(move || {
        let before = message;
        let number = next_field(&mut message)?.number;
        Some((number, &before[..before.len() - message.len()]))
    })
}

//! What brokers send in these tests.

use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use kynomesh_proto::journal::{list_query::Of, *};
use serde_json::{Value, json};

pub(crate) const AGENT: &str = "worker";

pub(crate) fn bytes(text: &str) -> Bytes {
    text.to_owned().into()
}

pub(crate) fn writer(replica: &str) -> Writer {
    Writer { agent: AGENT.into(), replica: replica.into(), run: 1, ..Default::default() }
}

pub(crate) fn batch(writer: &Writer, changes: impl IntoIterator<Item = Change>) -> Batch {
    Batch {
        writer: Some(writer.clone()),
        changes: changes.into_iter().collect(),
        ..Batch::default()
    }
}

/// A change with a new number, and no sender.
pub(crate) fn change(task: &str, pieces: Vec<Piece>) -> Change {
    static NUMBER: AtomicU64 = AtomicU64::new(1);
    let number = NUMBER.fetch_add(1, Ordering::Relaxed);
    Change { number, task: bytes(task), pieces, ..Default::default() }
}

/// A send by `caller`, whose name is also its scope.
pub(crate) fn sent(caller: &str, task: &str, pieces: Vec<Piece>) -> Change {
    Change {
        context: bytes("talk"),
        sender: Some(Sender { scope: bytes(caller), caller: caller.into(), ..Default::default() }),
        visibility: Visibility::Listed.into(),
        ..change(task, pieces)
    }
}

/// A send by ann, with its whole task.
pub(crate) fn simple(id: &str, state: &str) -> Change {
    sent("ann", id, vec![whole(&task(id, state, 0, "text"))])
}

pub(crate) fn status(state: &str, second: u32) -> Value {
    let time =
        format!("2026-01-01T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60);
    json!({"state": format!("TASK_STATE_{state}"), "timestamp": time})
}

pub(crate) fn task(id: &str, state: &str, second: u32, text: &str) -> Value {
    let artifacts = json!([{"artifactId": "a", "parts": [{"text": text}]}]);
    json!({"id": id, "contextId": "talk", "status": status(state, second), "artifacts": artifacts})
}

pub(crate) fn whole(task: &Value) -> Piece {
    let (dialect, kind) = (Dialect::Rest.into(), PieceKind::Task.into());
    Piece { dialect, kind, is_whole: true, message: task.to_string().into() }
}

pub(crate) fn event(event: &Value) -> Piece {
    Piece { kind: PieceKind::Event.into(), is_whole: false, ..whole(event) }
}

pub(crate) fn chunk(text: &str) -> Piece {
    let artifact = json!({"artifactId": "a", "parts": [{"text": text}]});
    event(&json!({"artifactUpdate": {"artifact": artifact, "append": true}}))
}

pub(crate) fn update(state: &str) -> Piece {
    event(&json!({"statusUpdate": {"status": status(state, 1)}}))
}

pub(crate) fn lost(task: &str) -> Change {
    Change { is_lost: true, ..change(task, vec![]) }
}

pub(crate) fn reader(scope: &str) -> Reader {
    let dialect = Dialect::Rest.into();
    Reader { agent: AGENT.into(), scope: bytes(scope), dialect, ..Default::default() }
}

pub(crate) fn all_of(scope: &str) -> ListQuery {
    ListQuery { reader: Some(reader(scope)), of: Some(Of::All(true)), ..Default::default() }
}

pub(crate) fn webhook(id: &str, url: &str) -> WebhookChange {
    WebhookChange { id: id.into(), url: url.into(), ..Default::default() }
}

/// A finished private task in a context of its own name.
pub(crate) fn private(caller: &str, id: &str) -> Change {
    let mut change = sent(caller, id, vec![whole(&task(id, "COMPLETED", 0, "text"))]);
    change.sender.as_mut().unwrap().private_context = Some(bytes(id));
    change
}

pub(crate) fn owners_of(caller: &str, id: &str) -> OwnersQuery {
    let (agent, caller) = (AGENT.into(), caller.into());
    OwnersQuery { agent, caller, tasks: vec![bytes(id)], context: bytes(id), claims_context: false }
}

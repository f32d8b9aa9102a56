//! The agent's streams. Each is a task of its own, and begins with that task.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::agent_tasks::{
    BODY_BYTES, CONTEXT_ID, LONG_TEXT_BYTES, State, TASK_ID, Task, id, tasks,
};

pub(crate) const EVENT_PERIOD: Duration = Duration::from_secs(1);
pub(crate) const TOKEN_PERIOD: Duration = Duration::from_millis(50);
pub(crate) const CHUNK_PERIOD: Duration = Duration::from_millis(25);
pub(crate) const CHUNKS: u16 = 40;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Events {
    /// Status updates of [`BODY_BYTES`], with no end.
    Statuses,
    /// Small pieces of an artifact, as of a model's tokens, with no end.
    Tokens,
    /// An artifact in [`CHUNKS`] pieces, and then the task's end.
    Chunks,
}

/// Cancels the task if its caller leaves first.
struct Running(usize);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(task) = tasks().get(self.0).filter(|it| it.state == State::Working) {
            task.state = State::Canceled;
        }
    }
}

pub(crate) fn of_new_task(events: Events) -> impl Stream<Item = Bytes> {
    let number = tasks().add(Task { state: State::Working, text_bytes: 0 });
    let (period, text_bytes) = match events {
        Events::Statuses => (EVENT_PERIOD, 0),
        Events::Tokens => (TOKEN_PERIOD, 5),
        Events::Chunks => (CHUNK_PERIOD, LONG_TEXT_BYTES / CHUNKS),
    };
    let update = |kind: &str, mut fields: Value| {
        fields["taskId"] = id(TASK_ID, number).into();
        fields["contextId"] = id(CONTEXT_ID, number).into();
        event(json!({kind: fields}))
    };
    let status = |text_bytes| {
        let parts = json!([{"text": "x".repeat(text_bytes)}]);
        let message = json!({"messageId": "1", "role": "ROLE_AGENT", "parts": parts});
        let status = json!({"state": "TASK_STATE_WORKING", "message": message});
        update("statusUpdate", json!({"status": status}))
    };
    let [first, later] = [false, true].map(|append| {
        if events == Events::Statuses {
            return status(BODY_BYTES - status(0).len());
        }
        let artifact =
            json!({"artifactId": "a", "parts": [{"text": "x".repeat(text_bytes.into())}]});
        update("artifactUpdate", json!({"artifact": artifact, "append": append}))
    });
    let task = event(json!({"task": tasks().json(number)}));
    let end = update("statusUpdate", json!({"status": {"state": "TASK_STATE_COMPLETED"}}));
    stream::unfold((0, Running(number)), move |(sent, running)| {
        let is_end = events == Events::Chunks && sent > u32::from(CHUNKS);
        let next = match sent {
            0 => &task,
            1 => &first,
            _ if is_end => &end,
            _ => &later,
        };
        let next = next.clone();
        async move {
            if sent > 0 && !is_end {
                sleep(period).await;
            }
            let mut tasks = tasks();
            let task = tasks.get(number).filter(|it| it.state == State::Working)?;
            if is_end {
                task.state = State::Completed;
            } else if sent > 0 {
                task.text_bytes = task.text_bytes.saturating_add(text_bytes);
            }
            Some((next, (sent + 1, running)))
        }
    })
}

fn event(result: Value) -> Bytes {
    format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": 1, "result": result})).into()
}

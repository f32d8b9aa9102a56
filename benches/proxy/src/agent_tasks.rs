//! What the agent remembers of its tasks, so that it can answer `GetTask` and `ListTasks`.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

/// In a template, a task's number takes the place of each of these.
const NUMBER: &[u8; 12] = b"############";
pub(crate) const TASK_ID: &str = "3f6c1e0a-5b1d-4c55-9d0e-############";
pub(crate) const CONTEXT_ID: &str = "8d1f4a52-0c7e-4d0b-b6a3-############";
/// The size of each request, reply and event.
pub(crate) const BODY_BYTES: usize = 500;
/// With this much text, a task has about 2 KB.
pub(crate) const LONG_TEXT_BYTES: u16 = 1600;
pub(crate) const PAGE_SIZE: usize = 50;

static TASKS: Mutex<Tasks> = Mutex::new(Tasks { forgotten: 0, lists: 0, known: Vec::new() });

/// The values are those of A2A's `TaskState`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Working = 2,
    Completed = 3,
    Canceled = 5,
}

#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub(crate) state: State,
    /// The length of the text in its one artifact.
    pub(crate) text_bytes: u16,
}

/// Tasks are numbered in the order in which they begin.
pub(crate) struct Tasks {
    forgotten: usize,
    /// How many have been asked for with `is_apart`.
    lists: usize,
    known: Vec<Task>,
}

pub(crate) fn tasks() -> MutexGuard<'static, Tasks> {
    TASKS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tasks {
    /// Returns its number.
    pub(crate) fn add(&mut self, task: Task) -> usize {
        self.known.push(task);
        self.forgotten + self.known.len() - 1
    }

    pub(crate) fn get(&mut self, number: usize) -> Option<&mut Task> {
        self.known.get_mut(number.checked_sub(self.forgotten)?)
    }

    /// As a restart would.
    pub(crate) fn forget_all(&mut self) {
        self.forgotten += self.known.drain(..).len();
    }

    /// The JSON-RPC reply to a `GetTask`, or to a `ListTasks` for its first page.
    ///
    /// Lists that are `is_apart` take the pages in turn, as if each replica had tasks of its own.
    pub(crate) fn answer(&mut self, request: &Value, is_apart: bool) -> Value {
        let (id, params) = (&request["id"], &request["params"]);
        let result = if request["method"] == "ListTasks" {
            let numbers = match params["contextId"].as_str().map(number_in) {
                Some(number) => number.map_or(0..0, |it| it..it + 1),
                None => self.forgotten..self.forgotten + self.known.len(),
            };
            let total = numbers.len();
            self.lists += usize::from(is_apart);
            let skipped = if is_apart { self.lists % (total / PAGE_SIZE) * PAGE_SIZE } else { 0 };
            let page: Vec<_> = numbers
                .rev()
                .skip(skipped)
                .take(PAGE_SIZE)
                .filter_map(|it| self.json(it))
                .collect();
            let total = if page.is_empty() { 0 } else { total };
            Some(json!({"tasks": page, "totalSize": total, "nextPageToken": ""}))
        } else {
            params["id"].as_str().and_then(number_in).and_then(|it| self.json(it))
        };
        let not_found = json!({"code": -32001, "message": "Task not found"});
        match result {
            Some(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            None => json!({"jsonrpc": "2.0", "id": id, "error": not_found}),
        }
    }

    pub(crate) fn json(&mut self, number: usize) -> Option<Value> {
        let Task { state, text_bytes } = *self.get(number)?;
        let state = match state {
            State::Working => "TASK_STATE_WORKING",
            State::Completed => "TASK_STATE_COMPLETED",
            State::Canceled => "TASK_STATE_CANCELED",
        };
        let artifact =
            json!({"artifactId": "a", "parts": [{"text": "x".repeat(text_bytes.into())}]});
        Some(json!({
            "id": id(TASK_ID, number),
            "contextId": id(CONTEXT_ID, number),
            "status": {"state": state},
            "artifacts": Vec::from_iter((text_bytes > 0).then_some(artifact)),
        }))
    }
}

/// The lowest digit comes first, so that ids are no more in order than a real agent's.
pub(crate) fn with_number(template: &[u8], number: usize) -> Vec<u8> {
    let mut bytes = template.to_vec();
    for id in bytes.split_mut(|byte| *byte != b'#').filter(|run| run == NUMBER) {
        for (at, byte) in id.iter_mut().enumerate() {
            *byte = b"0123456789abcdef"[number >> (4 * at) & 15];
        }
    }
    bytes
}

/// `template` is [`TASK_ID`] or [`CONTEXT_ID`].
pub(crate) fn id(template: &str, number: usize) -> String {
    String::from_utf8_lossy(&with_number(template.as_bytes(), number)).into_owned()
}

pub(crate) fn number_in(id: &str) -> Option<usize> {
    usize::from_str_radix(&id.chars().rev().take(NUMBER.len()).collect::<String>(), 16).ok()
}

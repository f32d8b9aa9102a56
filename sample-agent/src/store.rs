//! The sample agent's tasks, their changes of state, and their subscribers.
//!
//! A turn is the work on one message. It ends when the task finishes or needs input. A task
//! without a turn in progress is idle.

use std::collections::{BTreeMap, HashMap};

use a2a::{A2AError, Message, StreamResponse, Task, TaskId, TaskState};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::broadcast;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{events, validate::invalid_field, work::Outcome};

/// Beyond this many idle tasks, the one that has been idle longest is forgotten.
const MAX_IDLE_TASKS: usize = 10_000;
/// Beyond this many running tasks, messages are refused.
const MAX_RUNNING_TASKS: usize = 50_000;
/// A task keeps this many of its latest messages.
const MAX_HISTORY: usize = 100;
/// A turn publishes events as it begins and as it ends. With room for both, no subscriber can lag.
const BATCHES_PER_TURN: usize = 2;

#[derive(Default)]
pub(crate) struct TaskStore {
    tasks: HashMap<TaskId, Entry>,
    /// The idle tasks, by revision.
    idle: BTreeMap<u64, TaskId>,
    last_revision: u64,
}

struct Entry {
    task: Task,
    /// Higher for a task that changed later. Timestamps alone can tie.
    revision: u64,
    /// Dropped at the end of a turn, which ends the subscribers' streams.
    subscribers: Option<broadcast::Sender<Vec<StreamResponse>>>,
    /// Present while the task runs. Dropping it stops the work.
    running: Option<DropGuard>,
}

/// A task as it is now, and every change to it until its present or next turn ends.
pub(crate) struct Subscription {
    pub(crate) task: Task,
    pub(crate) updates: BoxStream<'static, StreamResponse>,
}

impl TaskStore {
    pub(crate) fn get(&self, id: &str) -> Result<&Task, A2AError> {
        self.tasks.get(id).map(|entry| &entry.task).ok_or_else(|| A2AError::task_not_found(id))
    }

    /// Every task with its revision, in no order.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&Task, u64)> {
        self.tasks.values().map(|entry| (&entry.task, entry.revision))
    }

    /// Makes a task for `message`, or continues the one that it names.
    /// The token is cancelled when the turn ends, so that a cancel stops the work.
    pub(crate) fn begin_turn(
        &mut self,
        mut message: Message,
    ) -> Result<(Subscription, CancellationToken), A2AError> {
        if let Some(id) = &message.task_id {
            check_follow_up(self.get(id)?, &message)?;
        }
        if self.tasks.len() - self.idle.len() >= MAX_RUNNING_TASKS {
            return Err(A2AError::internal(format!(
                "the agent is running its limit of {MAX_RUNNING_TASKS} tasks; try again later"
            )));
        }
        let id = message.task_id.get_or_insert_with(a2a::new_task_id).clone();
        let entry = self.tasks.entry(id.clone()).or_insert_with(|| {
            Entry::new(id, message.context_id.clone().unwrap_or_else(a2a::new_context_id))
        });
        self.idle.remove(&entry.revision);
        entry.submit(message);

        let (subscription, turn_ended) = (entry.subscribe(), CancellationToken::new());
        entry.running = Some(turn_ended.clone().drop_guard());
        self.last_revision += 1;
        entry.publish(vec![events::working(&entry.task)], self.last_revision);
        Ok((subscription, turn_ended))
    }

    /// Does nothing to a task that has finished, as one does that is canceled during its turn.
    pub(crate) fn end_turn(&mut self, id: &str, outcome: Outcome) {
        let Some(entry) = self.tasks.get_mut(id).filter(|it| !it.task.status.state.is_terminal())
        else {
            return;
        };
        self.idle.remove(&entry.revision);
        self.last_revision += 1;
        entry.publish(events::of_outcome(&entry.task, outcome), self.last_revision);
        (entry.subscribers, entry.running) = (None, None);

        self.idle.insert(entry.revision, id.to_owned());
        if self.idle.len() > MAX_IDLE_TASKS
            && let Some((_, oldest)) = self.idle.pop_first()
        {
            self.tasks.remove(&oldest);
        }
    }

    /// A second cancel succeeds and changes nothing (§3.3.1).
    pub(crate) fn cancel(&mut self, id: &str) -> Result<&Task, A2AError> {
        self.end_turn(id, Outcome::Canceled);
        match self.get(id)? {
            task if task.status.state == TaskState::Canceled => Ok(task),
            _ => Err(A2AError::task_not_cancelable(id)),
        }
    }

    pub(crate) fn subscribe(&mut self, id: &str) -> Result<Subscription, A2AError> {
        let entry = self.tasks.get_mut(id).ok_or_else(|| A2AError::task_not_found(id))?;
        if entry.task.status.state.is_terminal() {
            let text = format!("task {id} has finished; read it with GetTask");
            return Err(A2AError::unsupported_operation(text));
        }
        Ok(entry.subscribe())
    }
}

/// Only a task that waits for input takes another message, and only in its own context (§3.4.3).
fn check_follow_up(task: &Task, message: &Message) -> Result<(), A2AError> {
    let Task { id, context_id, status, .. } = task;
    if message.context_id.as_ref().is_some_and(|given| given != context_id) {
        let problem = format!("must be {context_id}, the context of task {id}");
        return Err(invalid_field("message.contextId", &problem));
    }
    let problem = match &status.state {
        TaskState::InputRequired => return Ok(()),
        state if state.is_terminal() => "has finished; leave out taskId to start another",
        _ => "is still running, and takes a message only when it asks for input",
    };
    Err(A2AError::unsupported_operation(format!("task {id} {problem}")))
}

impl Entry {
    fn new(id: TaskId, context_id: String) -> Self {
        let status = events::status_now(TaskState::Submitted, None);
        let task = Task { id, context_id, status, artifacts: None, history: None, metadata: None };
        Self { task, revision: 0, subscribers: None, running: None }
    }

    /// Adds `message` to the history, after the question that it answers.
    fn submit(&mut self, message: Message) {
        let task = &mut self.task;
        let history = task.history.get_or_insert_default();
        history.extend(task.status.message.take());
        history.push(Message { context_id: Some(task.context_id.clone()), ..message });
        history.drain(..history.len().saturating_sub(MAX_HISTORY));
        // Most tasks have one message, and thousands of them are kept.
        history.shrink_to_fit();
        task.status = events::status_now(TaskState::Submitted, None);
    }

    fn subscribe(&mut self) -> Subscription {
        let sender =
            self.subscribers.get_or_insert_with(|| broadcast::Sender::new(BATCHES_PER_TURN));
        let batches = stream::unfold(sender.subscribe(), |mut receiver| async move {
            Some((receiver.recv().await.ok()?, receiver))
        });
        Subscription { task: self.task.clone(), updates: batches.flat_map(stream::iter).boxed() }
    }

    fn publish(&mut self, batch: Vec<StreamResponse>, revision: u64) {
        if let Some(subscribers) = &self.subscribers {
            // This fails when every subscriber has left, and the task goes on without them.
            let _ = subscribers.send(batch.clone());
        }
        for event in batch {
            events::apply(&mut self.task, event);
        }
        self.revision = revision;
    }
}

#[cfg(test)]
mod tests {
    use a2a::{Part, Role, error_code};

    use super::*;

    fn message(task_id: Option<&TaskId>) -> Message {
        Message { task_id: task_id.cloned(), ..Message::new(Role::User, vec![Part::text("a")]) }
    }

    fn begin(store: &mut TaskStore) -> TaskId {
        store.begin_turn(message(None)).unwrap().0.task.id
    }

    #[test]
    fn the_task_idle_longest_is_forgotten_and_a_running_one_never() {
        let mut store = TaskStore::default();
        let resumed = begin(&mut store);
        store.end_turn(&resumed, Outcome::InputRequired("?".into()));
        store.begin_turn(message(Some(&resumed))).unwrap();
        let ids: Vec<_> = (0..=MAX_IDLE_TASKS).map(|_| begin(&mut store)).collect();
        for id in &ids {
            store.end_turn(id, Outcome::Completed(Vec::new()));
        }
        assert!(store.get(&ids[0]).is_err());
        assert!(store.get(&ids[1]).is_ok() && store.get(&resumed).is_ok());
    }

    #[test]
    fn at_the_limit_of_running_tasks_a_message_is_refused_until_one_ends() {
        let mut store = TaskStore::default();
        let ids: Vec<_> = (0..MAX_RUNNING_TASKS).map(|_| begin(&mut store)).collect();
        let error = store.begin_turn(message(None)).err().unwrap();
        assert_eq!(error.code, error_code::INTERNAL_ERROR);
        store.cancel(&ids[0]).unwrap();
        assert!(store.begin_turn(message(None)).is_ok());
    }

    #[test]
    fn a_long_conversation_keeps_its_latest_messages() {
        let mut store = TaskStore::default();
        let id = begin(&mut store);
        for turn in 0..MAX_HISTORY {
            store.end_turn(&id, Outcome::InputRequired(turn.to_string()));
            store.begin_turn(message(Some(&id))).unwrap();
        }
        let history = store.get(&id).unwrap().history.as_ref().unwrap();
        assert_eq!(history.len(), MAX_HISTORY);
        assert_eq!(history[0].text(), Some(&*(MAX_HISTORY / 2).to_string()));
    }

    #[test]
    fn a_cancel_stops_the_work_and_a_late_outcome_is_ignored() {
        let mut store = TaskStore::default();
        let (Subscription { task, .. }, turn_ended) = store.begin_turn(message(None)).unwrap();
        assert!(!turn_ended.is_cancelled());
        store.cancel(&task.id).unwrap();
        assert!(turn_ended.is_cancelled());
        store.end_turn(&task.id, Outcome::Completed(Vec::new()));
        assert_eq!(store.get(&task.id).unwrap().status.state, TaskState::Canceled);
    }
}

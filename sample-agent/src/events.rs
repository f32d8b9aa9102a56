//! The events that report a change to a task.

use std::time::{Duration, SystemTime};

use a2a::{
    Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskState,
    TaskStatus, TaskStatusUpdateEvent,
};

use crate::work::Outcome;

/// A status with the present time, in whole milliseconds as §5.6.1 recommends.
pub(crate) fn status_now(state: TaskState, message: Option<Message>) -> TaskStatus {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let elapsed = Duration::new(elapsed.as_secs(), elapsed.subsec_millis() * 1_000_000);
    TaskStatus { state, message, timestamp: Some((SystemTime::UNIX_EPOCH + elapsed).into()) }
}

pub(crate) fn working(task: &Task) -> StreamResponse {
    status_update(task, TaskState::Working, None)
}

/// The last event is always a status update.
pub(crate) fn of_outcome(task: &Task, outcome: Outcome) -> Vec<StreamResponse> {
    let (artifacts, state, text) = match outcome {
        Outcome::Completed(artifacts) => (artifacts, TaskState::Completed, None),
        Outcome::InputRequired(question) => (Vec::new(), TaskState::InputRequired, Some(question)),
        Outcome::Failed(reason) => (Vec::new(), TaskState::Failed, Some(reason)),
        Outcome::Canceled => (Vec::new(), TaskState::Canceled, None),
    };
    let updates = artifacts.into_iter().map(|artifact| artifact_update(task, artifact));
    updates.chain([status_update(task, state, text)]).collect()
}

/// Makes the change that `event` reports.
pub(crate) fn apply(task: &mut Task, event: StreamResponse) {
    match event {
        StreamResponse::StatusUpdate(update) => task.status = update.status,
        StreamResponse::ArtifactUpdate(update) => {
            task.artifacts.get_or_insert_default().push(update.artifact);
        }
        StreamResponse::Task(_) | StreamResponse::Message(_) => {}
    }
}

fn status_update(task: &Task, state: TaskState, text: Option<String>) -> StreamResponse {
    let message = text.map(|text| Message {
        task_id: Some(task.id.clone()),
        context_id: Some(task.context_id.clone()),
        ..Message::new(Role::Agent, vec![Part::text(text)])
    });
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        status: status_now(state, message),
        metadata: None,
    })
}

fn artifact_update(task: &Task, artifact: Artifact) -> StreamResponse {
    StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id: task.id.clone(),
        context_id: task.context_id.clone(),
        artifact,
        append: None,
        last_chunk: Some(true),
        metadata: None,
    })
}

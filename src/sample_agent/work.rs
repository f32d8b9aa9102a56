//! What the sample agent does with a message.

use std::{collections::HashMap, sync::Arc, time::Duration};

use a2a::{
    A2AError, Artifact, Message, Part, Role, StreamResponse, Task, TaskArtifactUpdateEvent, TaskId,
    TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use a2a_server::{AgentExecutor, ExecutorContext};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::Semaphore, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{Peers, Settings};

/// The message that makes the agent ask for more.
const ASK: &str = "ask";

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

#[derive(Clone)]
pub(super) struct Echo(Arc<Bench>);

struct Bench {
    name: String,
    peers: Option<Peers>,
    work_time: Duration,
    /// Tasks beyond the capacity wait, so throughput levels off there, as a real agent's does.
    seats: Semaphore,
    running: Mutex<HashMap<TaskId, CancellationToken>>,
}

impl Echo {
    pub(super) fn new(settings: &Settings, peers: Option<Peers>) -> Self {
        let Settings { name, work_time, capacity, .. } = settings;
        let seats =
            Semaphore::new(capacity.map_or(Semaphore::MAX_PERMITS, |tasks| tasks.get().into()));
        Self(Arc::new(Bench {
            name: name.clone(),
            peers,
            work_time: *work_time,
            seats,
            running: Mutex::default(),
        }))
    }

    fn running(&self) -> MutexGuard<'_, HashMap<TaskId, CancellationToken>> {
        self.0.running.lock()
    }

    /// Its own echo, and then those of its peers.
    async fn work(&self, message: &Message) -> anyhow::Result<Vec<Artifact>> {
        let seat = self.0.seats.acquire().await;
        if !self.0.work_time.is_zero() {
            sleep(self.0.work_time).await;
        }
        drop(seat);
        let mut artifacts = vec![Artifact {
            artifact_id: a2a::new_artifact_id(),
            name: Some(self.0.name.clone()),
            description: None,
            parts: vec![Part::text(message.text().unwrap_or_default())],
            metadata: None,
            extensions: None,
        }];
        if let Some(peers) = &self.0.peers {
            artifacts.extend(peers.forward(message).await?);
        }
        Ok(artifacts)
    }
}

/// A task that can be cancelled, until this is dropped.
struct Running {
    echo: Echo,
    id: TaskId,
    cancel: CancellationToken,
}

impl Running {
    fn new(echo: &Echo, id: &TaskId) -> Self {
        let cancel = echo.running().entry(id.clone()).or_default().clone();
        Self { echo: echo.clone(), id: id.clone(), cancel }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.echo.running().remove(&self.id);
    }
}

impl AgentExecutor for Echo {
    fn execute(&self, context: ExecutorContext) -> Events {
        let message =
            context.message.clone().unwrap_or_else(|| Message::new(Role::User, Vec::new()));
        debug!(id = message.message_id, "working");
        let begun = [snapshot(&context), status(&context, TaskState::Working, None)];
        let running = Running::new(self, &context.task_id);
        let rest = async move {
            if message.text().map(str::trim) == Some(ASK) {
                return vec![status(
                    &context,
                    TaskState::InputRequired,
                    Some("What shall I echo?"),
                )];
            }
            match running.cancel.run_until_cancelled(running.echo.work(&message)).await {
                Some(Ok(artifacts)) => {
                    let updates = artifacts.into_iter().map(|each| artifact(&context, each));
                    updates.chain([status(&context, TaskState::Completed, None)]).collect()
                }
                Some(Err(error)) => {
                    vec![status(&context, TaskState::Failed, Some(&format!("{error:#}")))]
                }
                None => vec![status(&context, TaskState::Canceled, None)],
            }
        };
        stream::iter(begun).chain(rest.map(stream::iter).flatten_stream()).map(Ok).boxed()
    }

    fn cancel(&self, context: ExecutorContext) -> Events {
        if let Some(cancel) = self.running().get(&context.task_id) {
            cancel.cancel();
        }
        stream::iter([Ok(status(&context, TaskState::Canceled, None))]).boxed()
    }
}

/// A stream begins with its task.
fn snapshot(context: &ExecutorContext) -> StreamResponse {
    let status = TaskStatus { state: TaskState::Submitted, message: None, timestamp: None };
    let mut history =
        context.stored_task.as_ref().and_then(|task| task.history.clone()).unwrap_or_default();
    // The server has recorded the message already on some paths, and not on others.
    history.extend(context.message.clone().filter(|message| history.last() != Some(message)));
    StreamResponse::Task(Task {
        id: context.task_id.clone(),
        context_id: context.context_id.clone(),
        status,
        artifacts: None,
        history: Some(history),
        metadata: None,
    })
}

fn status(context: &ExecutorContext, state: TaskState, text: Option<&str>) -> StreamResponse {
    let (task_id, context_id) = context.task_info();
    let message = text.map(|text| Message {
        task_id: Some(task_id.clone()),
        context_id: Some(context_id.clone()),
        ..Message::new(Role::Agent, vec![Part::text(text)])
    });
    let status = TaskStatus { state, message, timestamp: None };
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status,
        metadata: None,
    })
}

fn artifact(context: &ExecutorContext, artifact: Artifact) -> StreamResponse {
    let (task_id, context_id) = context.task_info();
    StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
        task_id,
        context_id,
        artifact,
        append: None,
        last_chunk: Some(true),
        metadata: None,
    })
}

//! Asks the agent about a task that has outlived its request, until the task ends.

use std::{rc::Rc, sync::Arc, time::Duration};

use http::StatusCode;
use http_body_util::BodyExt;
use kynomesh_a2a::{
    GetTask, IdsInReply,
    headers::is_grpc,
    scan::{Outcome, ReplyScanner},
};
use tokio::{
    sync::watch,
    task,
    time::{Instant, timeout},
};

use super::{background_tasks::BackgroundTasks, owners::IdHash, work_meter::WorkTimer};
use crate::{
    admission::Cap,
    config::limits,
    discovery::Discovery,
    net::Fault,
    telemetry::OutcomeCounter,
    upstream::{AgentClient, own_request},
};

/// The agent is asked again after a twentieth of the task's age, but within these.
const MIN_PERIOD: Duration = Duration::from_millis(25);
const MAX_PERIOD: Duration = Duration::from_secs(2);

/// A task whose send has ended. It counts as load until it ends too.
pub(super) struct RunningTask {
    pub(super) hash: IdHash,
    pub(super) id: Vec<u8>,
    pub(super) query: GetTask,
    pub(super) timer: WorkTimer,
    pub(super) counter: OutcomeCounter,
}

/// Each worker has one.
pub(crate) struct TaskPoller {
    pub(crate) tasks: Arc<BackgroundTasks>,
    pub(crate) cap: Arc<Cap>,
    pub(crate) agent: Rc<AgentClient>,
    pub(crate) discovery: Arc<Discovery>,
    /// How long the agent may take to answer.
    pub(crate) timeout: Duration,
}

impl TaskPoller {
    /// Keeps the task in the table until it has ended and its caller has had time to fetch it.
    pub(super) fn spawn(self: Rc<Self>, task: RunningTask) {
        // When tasks keep their slots, the cap bounds their number.
        if self.tasks.count() >= limits::BACKGROUND_TASKS && !self.cap.counts_tasks() {
            return;
        }
        let (hash, mut seen) = (task.hash, self.tasks.insert(task.hash));
        task::spawn_local(async move {
            let has_result = self.wait_for_end(task, &mut seen).await;
            // Once the channel is closed, the entry belongs to a later send for the same task.
            if has_result && seen.has_changed().is_ok() {
                self.tasks.release_permit(hash);
                let _ =
                    timeout(limits::FETCH_TIME, seen.wait_for(|it| *it != Outcome::Running)).await;
            }
            if seen.has_changed().is_ok() {
                self.tasks.remove(hash);
            }
        });
    }

    /// Returns whether the task has a result that its caller may yet fetch.
    async fn wait_for_end(
        &self,
        mut task: RunningTask,
        seen: &mut watch::Receiver<Outcome>,
    ) -> bool {
        let began = Instant::now();
        let (mut last_seen_running, mut is_confirmed) = (began, true);
        let outcome = loop {
            let period = if is_confirmed { began.elapsed() / 20 } else { MAX_PERIOD };
            let outcome = match timeout(period.clamp(MIN_PERIOD, MAX_PERIOD), seen.changed()).await
            {
                Ok(Ok(())) => Some(*seen.borrow()),
                Ok(Err(_)) => return false,
                Err(_) => {
                    let _turn = self.tasks.polls.acquire().await;
                    timeout(self.timeout, self.ask(&task)).await.unwrap_or(Some(Outcome::Error))
                }
            };
            match outcome {
                Some(Outcome::Running) => {
                    (last_seen_running, is_confirmed) = (Instant::now(), true)
                }
                Some(Outcome::Error | Outcome::Unknown | Outcome::UnknownState) => {
                    if last_seen_running.elapsed() >= limits::UNCONFIRMED_TASK_TIME {
                        return false;
                    }
                    is_confirmed = false;
                }
                // An agent that has gone has taken its tasks with it.
                None => return false,
                Some(outcome) => break outcome,
            }
        };
        self.tasks.note_state(task.hash, outcome);
        task.counter.outcome = outcome;
        // Without a recent answer, the time at which it ended is not known.
        task.timer.has_succeeded =
            matches!(outcome, Outcome::Done | Outcome::Interrupted) && is_confirmed;
        true
    }

    /// The task's state; [`Outcome::Error`] if the agent will not say; nothing if the agent is gone.
    async fn ask(&self, task: &RunningTask) -> Option<Outcome> {
        let Some(request) = task.query.request(&task.id).map(own_request) else {
            return Some(Outcome::Error);
        };
        let reply = match is_grpc(request.headers()) {
            true => self.agent.grpc.send(&self.discovery.view().grpc, request).await,
            false => self.agent.http.send(request).await,
        };
        let (head, mut body) = match reply {
            Ok(reply) if reply.status() == StatusCode::OK => reply.into_parts(),
            Err(error) if error.fault == Fault::AgentUnreachable => return None,
            _ => return Some(Outcome::Error),
        };
        let mut scanner = ReplyScanner::new(head.status, &head.headers, IdsInReply::Task);
        while let Some(Ok(frame)) = body.frame().await {
            scanner.feed(frame.data_ref().map_or(&[], |data| data));
        }
        Some(scanner.summary().outcome)
    }
}

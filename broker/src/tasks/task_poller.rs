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

use super::{id_hash::IdHash, replica_tasks::ReplicaTasks};
use crate::{
    admission::Cap,
    config::limits,
    discovery::Discovery,
    load::{FailureBackoff, WorkMeter, WorkTimer},
    net::Fault,
    telemetry::OutcomeCounter,
    upstream::{AgentClient, own_request},
};

/// The agent is asked again after a twentieth of the task's age, but within these.
const MIN_PERIOD: Duration = Duration::from_millis(25);
const MAX_PERIOD: Duration = Duration::from_secs(2);
/// `GetTask` cannot leave out a task's artifacts. After a reply of this size the period is the
/// task's whole age, within the limit, so that they are fetched only a few times.
const LARGE_REPLY_BYTES: usize = 256 * 1024;
const MAX_PERIOD_IF_LARGE: Duration = Duration::from_secs(30);

/// A task whose send has ended. It counts as load until it ends too.
pub(super) struct RunningTask {
    pub(super) hash: IdHash,
    pub(super) context: Option<IdHash>,
    pub(super) id: Vec<u8>,
    /// The size of the agent's last reply about it.
    pub(super) reply_bytes: usize,
    pub(super) query: GetTask,
    pub(super) timer: WorkTimer,
    pub(super) counter: OutcomeCounter,
}

/// Each worker has one.
pub(crate) struct TaskPoller {
    pub(crate) tasks: Arc<ReplicaTasks>,
    pub(crate) meter: Arc<WorkMeter>,
    pub(crate) failures: Arc<FailureBackoff>,
    pub(crate) cap: Arc<Cap>,
    pub(crate) agent: Rc<AgentClient>,
    pub(crate) discovery: Arc<Discovery>,
    /// How long the agent may take to answer.
    pub(crate) timeout: Duration,
}

impl TaskPoller {
    /// Keeps the task in the table as running, until it ends or waits for input.
    pub(super) fn spawn(self: Rc<Self>, mut task: RunningTask) {
        // When tasks keep their slots, the cap bounds their number.
        if self.tasks.table.running_tasks() >= limits::BACKGROUND_TASKS && !self.cap.counts_tasks()
        {
            return;
        }
        if let Some(offer) = &self.discovery.view().offer {
            task.query.follow_translation(offer);
        }
        let (hash, mut seen) = (task.hash, self.tasks.table.add_running(task.hash, task.context));
        task::spawn_local(async move {
            let outcome = self.wait_for_end(task, &mut seen).await;
            match outcome {
                // Once the channel is closed, the entry belongs to a later send for the same task.
                _ if seen.has_changed().is_err() => {}
                Some(outcome) => self.tasks.table.stop_running(hash, outcome),
                None => _ = self.tasks.table.remove_running(hash),
            }
        });
    }

    /// Returns the state in which the task has stopped running, if that becomes known.
    async fn wait_for_end(
        &self,
        mut task: RunningTask,
        seen: &mut watch::Receiver<Outcome>,
    ) -> Option<Outcome> {
        let began = Instant::now();
        let (mut last_seen_running, mut is_confirmed) = (began, true);
        let outcome = loop {
            let period = next_period(began.elapsed(), is_confirmed, task.reply_bytes);
            let outcome = match timeout(period, seen.changed()).await {
                Ok(Ok(())) => Some(*seen.borrow()),
                Ok(Err(_)) => return None,
                Err(_) => {
                    let _turn = self.tasks.polls.acquire().await;
                    timeout(self.timeout, self.ask(&mut task)).await.unwrap_or(Some(Outcome::Error))
                }
            };
            match outcome {
                Some(Outcome::Running) => {
                    (last_seen_running, is_confirmed) = (Instant::now(), true)
                }
                Some(Outcome::Error | Outcome::Unknown | Outcome::UnknownState) => {
                    if last_seen_running.elapsed() >= limits::UNCONFIRMED_TASK_TIME {
                        // The agent has accepted the send, and that is all that will be known.
                        self.failures.record_success();
                        return None;
                    }
                    is_confirmed = false;
                }
                // An agent that has gone has taken its tasks with it.
                None => {
                    task.timer.has_failed = true;
                    self.discovery.refresh_card().await;
                    if self.discovery.view().is_absent {
                        self.tasks.count_crash();
                    }
                    return None;
                }
                Some(outcome) => break outcome,
            }
        };
        task.counter.outcome = outcome;
        task.timer.has_failed = outcome == Outcome::Failed;
        match outcome {
            Outcome::Failed => self.failures.record_failure(),
            Outcome::Done | Outcome::Interrupted => self.failures.record_success(),
            _ => {}
        }
        // Without a recent answer, the time at which it ended is not known.
        task.timer.has_succeeded = matches!(outcome, Outcome::Done | Outcome::Interrupted)
            && is_confirmed
            && task.reply_bytes < LARGE_REPLY_BYTES;
        Some(outcome)
    }

    /// The task's state; [`Outcome::Error`] if the agent will not say; nothing if the agent is gone.
    async fn ask(&self, task: &mut RunningTask) -> Option<Outcome> {
        let Some(request) = task.query.request(&task.id).map(own_request) else {
            return Some(Outcome::Error);
        };
        let reply = match is_grpc(request.headers()) {
            true => self.agent.grpc.send(&self.discovery.grpc_address(), request).await,
            false => self.agent.http.send(request).await,
        };
        let (head, mut body) = match reply {
            Ok(reply) if reply.status() == StatusCode::OK => reply.into_parts(),
            Err(error) if error.fault == Fault::AgentUnreachable => return None,
            _ => return Some(Outcome::Error),
        };
        let mut scanner = ReplyScanner::new(head.status, &head.headers, IdsInReply::Task);
        task.reply_bytes = 0;
        while let Some(Ok(frame)) = body.frame().await {
            let data = frame.data_ref().map_or(&[][..], |data| data);
            scanner.feed(data);
            task.reply_bytes += data.len();
        }
        Some(scanner.summary().outcome)
    }
}

/// `is_confirmed` says whether the agent has answered the last question.
fn next_period(age: Duration, is_confirmed: bool, reply_bytes: usize) -> Duration {
    match is_confirmed {
        _ if reply_bytes >= LARGE_REPLY_BYTES => age.clamp(MAX_PERIOD, MAX_PERIOD_IF_LARGE),
        true => (age / 20).clamp(MIN_PERIOD, MAX_PERIOD),
        false => MAX_PERIOD,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_of_ten_seconds_with_a_large_artifact_is_fetched_a_few_times() {
        let polls = |reply_bytes| {
            let next = |age: &Duration| Some(*age + next_period(*age, true, reply_bytes));
            let ages = std::iter::successors(Some(Duration::ZERO), next);
            ages.take_while(|age| age.as_secs() < 10).count()
        };
        assert_eq!(polls(5 << 20), 4);
        assert!(polls(1000) > 50);
    }
}

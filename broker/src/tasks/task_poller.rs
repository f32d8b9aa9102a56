//! Asks the agent about a task that has outlived its request, until the task ends.
//!
//! It never subscribes: with some SDKs a subscriber changes what the agent stores.

use std::{
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use kynomesh_a2a::{Ids, scan::Outcome};
use tokio::{
    sync::watch,
    task,
    time::{Instant, timeout},
};

use super::{id_hash::IdHash, replica_tasks::ReplicaTasks, trial::TrialCall};
use crate::{
    admission::Cap,
    config::limits,
    lineage::RunningSend,
    load::{FailureBackoff, WorkMeter, WorkTimer},
    queries::{Answer, Asker, Detail, Replay, TaskQuery},
    telemetry::{OutcomeCounter, log_task_end},
};

/// The agent is asked again after half of the task's age, but within these.
const MIN_PERIOD: Duration = Duration::from_millis(200);
const MAX_PERIOD: Duration = Duration::from_secs(6);
/// The most while the replica is cordoned, and so goes once the end is known.
const MAX_PERIOD_IF_CORDONED: Duration = Duration::from_secs(2);
/// While calls wait for the slots that tasks keep, it is a twentieth, within these.
const URGENT_PERIODS: [Duration; 2] = [Duration::from_millis(25), Duration::from_secs(2)];

/// `GetTask` cannot leave out a task's artifacts. After a reply of this size the period is the
/// task's whole age, within these, so that they are fetched only a few times.
const LARGE_REPLY_BYTES: usize = 256 * 1024;
const PERIODS_IF_LARGE: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];

/// A task whose send has ended. It counts as load until it ends too.
pub(super) struct RunningTask {
    pub(super) ids: Ids,
    pub(super) query: Arc<TaskQuery>,
    /// Absent once the agent has not said for long whether it runs.
    pub(super) timer: Option<WorkTimer>,
    /// Absent if an earlier broker has had the send.
    pub(super) counter: Option<OutcomeCounter>,
    /// Present if its send is evidence in a rollout.
    pub(super) trial_call: Option<TrialCall>,
    /// While it is held, the task may be the cause of the agent's calls to peers.
    pub(super) _send: Option<Arc<RunningSend>>,
}

/// Each worker has one.
pub(crate) struct TaskPoller {
    pub(crate) tasks: Arc<ReplicaTasks>,
    pub(crate) meter: Arc<WorkMeter>,
    pub(crate) failures: Arc<FailureBackoff>,
    pub(crate) cap: Arc<Cap>,
    pub(crate) asker: Rc<Asker>,
    pub(crate) has_access_log: bool,
}

/// Why a task is no longer followed.
#[derive(Clone, Copy)]
enum End {
    /// It has ended or waits for input. This says whether the time of that is known closely.
    Stopped(Outcome, bool),
    Lost,
    /// The agent would not say for all of the hold.
    Unknown,
    /// A later send has it, or its replica has ended.
    TakenOver,
}

/// What the polls of one task have found so far.
#[derive(Default)]
struct Polls {
    reply_bytes: usize,
    was_shown: bool,
    has_last_failed: bool,
}

impl TaskPoller {
    /// Keeps the task in the table as running, until it ends or waits for input.
    pub(super) fn spawn(self: Rc<Self>, mut task: RunningTask) {
        // When tasks keep their slots, the cap bounds their number.
        let is_full = self.tasks.table.running_tasks() >= limits::BACKGROUND_TASKS
            && !self.cap.counts_tasks();
        let Some(hash) = IdHash::of_task(&task.ids.task).filter(|_| !is_full) else { return };
        let mut seen =
            self.tasks.table.add_running(hash, self.tasks.hash_context(&task.ids.context));
        task::spawn_local(async move {
            let began = Instant::now();
            let end = self.wait_for_end(&mut task, hash, &mut seen).await;
            match end {
                // Once the channel is closed, the entry belongs to a later send for the same task.
                _ if seen.has_changed().is_err() => {}
                End::Stopped(outcome, _) => self.tasks.table.stop_running(hash, outcome),
                _ => _ = self.tasks.table.remove_running(hash),
            }
            self.count(task, end, began.elapsed());
        });
    }

    async fn wait_for_end(
        &self,
        task: &mut RunningTask,
        hash: IdHash,
        seen: &mut watch::Receiver<Outcome>,
    ) -> End {
        let (began, mut polls) = (Instant::now(), Polls::default());
        let (mut last_seen_running, mut is_confirmed) = (began, true);
        loop {
            let is_urgent = self.cap.counts_tasks() && self.cap.is_full() && !polls.has_last_failed;
            let is_cordoned = self.tasks.is_cordoned.load(Relaxed);
            let period = next_period(began.elapsed(), is_urgent, is_cordoned, polls.reply_bytes);
            let outcome = match timeout(period, seen.changed()).await {
                Ok(Ok(())) => *seen.borrow(),
                Ok(Err(_)) if self.asker.discovery.view().is_absent => return End::Lost,
                Ok(Err(_)) => return End::TakenOver,
                Err(_) => match self.poll(task, &mut polls).await {
                    Some(outcome) => outcome,
                    None => return End::Lost,
                },
            };
            match outcome {
                Outcome::Running => (last_seen_running, is_confirmed) = (Instant::now(), true),
                Outcome::Error | Outcome::Unknown | Outcome::UnknownState => is_confirmed = false,
                _ => {
                    return End::Stopped(
                        outcome,
                        is_confirmed && polls.reply_bytes < LARGE_REPLY_BYTES,
                    );
                }
            }
            // It still keeps its replica, but it would starve other calls if it kept its slot too.
            let unconfirmed = last_seen_running.elapsed();
            if unconfirmed >= limits::UNCONFIRMED_TASK_TIME && task.timer.take().is_some() {
                self.tasks.table.release_permit(hash);
                task.trial_call = None;
                // The agent has accepted the send, and that is all that is known.
                self.failures.record_success();
            }
            if unconfirmed >= limits::UNCONFIRMED_TASK_TIME.max(self.tasks.table.hold) {
                return End::Unknown;
            }
        }
    }

    /// The task's state; [`Outcome::Error`] if the agent will not say; nothing if the task is lost.
    async fn poll(&self, task: &RunningTask, polls: &mut Polls) -> Option<Outcome> {
        let _turn = self.tasks.polls.acquire().await;
        let journal = self.tasks.journal.as_deref();
        let recorded = journal.and_then(|it| Some((it, it.inquiry(&task.ids.task)?)));
        let (query, detail) = match &recorded {
            Some((_, asked)) => (&asked.query, Detail::WholeTask),
            None => (&task.query, Detail::State),
        };
        let answer = self.asker.get_task(query, &task.ids.task, detail, Replay::All).await;
        let is_lost = match &recorded {
            Some((journal, asked)) => journal.add_answer(asked, &answer),
            None => matches!(answer, Answer::NotFound) && polls.was_shown,
        };
        polls.has_last_failed = !matches!(answer, Answer::Shown { .. });
        match answer {
            Answer::Shown { outcome, reply_bytes, .. } => {
                (polls.reply_bytes, polls.was_shown) = (reply_bytes, true);
                Some(outcome)
            }
            _ if is_lost => {
                self.tasks.count_lost_task();
                if let Some(journal) = journal {
                    journal.has_agent_restarted(journal.run(), &self.asker).await;
                }
                None
            }
            // An agent that has gone has taken its tasks with it.
            Answer::Unreachable if self.tasks.check_for_crash(&self.asker.discovery).await => None,
            _ => Some(Outcome::Error),
        }
    }

    fn count(
        &self,
        RunningTask { ids, mut timer, mut counter, trial_call, .. }: RunningTask,
        end: End,
        took: Duration,
    ) {
        let (outcome, label, is_timed) = match end {
            End::Stopped(outcome, is_timed) => (outcome, outcome.label(), is_timed),
            End::Lost => (Outcome::Failed, "lost", false),
            End::Unknown => (Outcome::Unknown, Outcome::Unknown.label(), false),
            End::TakenOver => return,
        };
        let has_succeeded = matches!(outcome, Outcome::Done | Outcome::Interrupted);
        match end {
            End::Stopped(Outcome::Failed, _) => self.failures.record_failure(),
            _ if has_succeeded => self.failures.record_success(),
            _ => {}
        }
        if let Some(timer) = &mut timer {
            // The start of a task that an earlier broker has had is not known.
            let is_timed = is_timed && counter.is_some();
            (timer.has_failed, timer.has_succeeded) =
                (outcome == Outcome::Failed, has_succeeded && is_timed);
        }
        if let Some(mut call) = trial_call {
            call.set_served((outcome != Outcome::Unknown).then_some(has_succeeded));
        }
        counter.iter_mut().for_each(|it| it.outcome = outcome);
        if self.has_access_log {
            log_task_end(&ids, label, took);
        }
    }
}

fn next_period(age: Duration, is_urgent: bool, is_cordoned: bool, reply_bytes: usize) -> Duration {
    let (period, [least, most]) = match is_urgent {
        _ if reply_bytes >= LARGE_REPLY_BYTES => (age, PERIODS_IF_LARGE),
        true => (age / 20, URGENT_PERIODS),
        false if is_cordoned => (age / 2, [MIN_PERIOD, MAX_PERIOD_IF_CORDONED]),
        false => (age / 2, [MIN_PERIOD, MAX_PERIOD]),
    };
    period.clamp(least, most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_of_30_seconds_is_polled_at_most_14_times() {
        let ages = std::iter::successors(Some(Duration::ZERO), |age| {
            Some(*age + next_period(*age, false, false, 0))
        });
        assert_eq!(ages.take_while(|age| age.as_secs() < 30).count(), 14);
    }
}

//! What the rest of the broker holds of the journal. All threads share it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use kynomesh_proto::{
    daemon::JournalReport,
    journal::{WebhookChange, Writer},
};
use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tracing::info;

use super::{
    link::JournalLink,
    recorder::{Inquiry, Recorder},
};
use crate::{
    config::{Config, limits},
    queries::{Answer, Credentials},
};

/// What the journal calls the replica of a broker that runs alone.
const LONE_REPLICA: &str = "alone";
/// The least time after which the journal takes a silent replica for gone: three idle heartbeats.
const LEAST_SILENCE: Duration = Duration::from_secs(90);
/// With a change this old, the journal is not waited for.
const STALLED: Duration = Duration::from_secs(1);
const SETTLE_PERIOD: Duration = Duration::from_millis(10);

pub(crate) struct Journal {
    pub(crate) link: JournalLink,
    /// All of it but the run.
    writer: Writer,
    recorder: Mutex<Recorder>,
    /// The outbox has a new time at which to send, and one of its batches should go at once.
    pub(super) has_changes: Notify,
    pub(super) is_urgent: Notify,
    pub(super) has_reservation: Notify,
    pub(super) has_due_task: Notify,
    pub(super) has_due_cancel: Notify,
    has_guarded_task: Notify,
    /// Whether a task here may have a cause elsewhere, and so be canceled with it.
    pub(super) counts_hops: bool,
    /// The number of the last batch that has been committed.
    pub(super) committed: watch::Sender<u64>,
}

/// What the writer, the fetchers, the canceller and the prober wait for.
struct Signs {
    has_batch: bool,
    has_news: bool,
    has_closed_batch: bool,
    has_reservation: bool,
    has_due_task: bool,
    has_due_cancel: bool,
    has_guarded_task: bool,
}

impl Signs {
    fn of(recorder: &Recorder) -> Self {
        Self {
            has_batch: recorder.outbox.newest().is_some(),
            has_news: recorder.outbox.has_news(),
            has_closed_batch: recorder.outbox.has_closed_batch(),
            has_reservation: !recorder.reservations.is_empty(),
            has_due_task: recorder.has_due_task(),
            has_due_cancel: !recorder.cancels.due.is_empty(),
            has_guarded_task: recorder.has_guarded_task,
        }
    }
}

impl Journal {
    pub(crate) fn new(config: &Config, dropped: IntCounter) -> Option<Self> {
        let own = config.membership.as_ref();
        let link = JournalLink::new(config.frontend.journal.as_ref()?, own);
        let silence = own.map(|it| LEAST_SILENCE.max(it.hold + config.grace)).unwrap_or_default();
        Some(Self {
            writer: Writer {
                agent: link.agent.clone(),
                replica: own.map_or(LONE_REPLICA, |it| &it.replica).to_owned(),
                run: 0,
                version: own.map(|it| it.version.clone()).unwrap_or_default(),
                has_shared_store: link.has_shared_store,
                silence_seconds: silence.as_secs().try_into().unwrap_or(u32::MAX),
                broker: fastrand::u64(..),
            },
            recorder: Recorder::new(link.has_shared_store, own.is_none(), dropped).into(),
            link,
            has_changes: Notify::new(),
            is_urgent: Notify::new(),
            has_reservation: Notify::new(),
            has_due_task: Notify::new(),
            has_due_cancel: Notify::new(),
            has_guarded_task: Notify::new(),
            counts_hops: own.is_some_and(|it| it.max_hops.is_some()),
            committed: watch::Sender::default(),
        })
    }

    /// Runs `change` on the recorder, and wakes those who have work because of it.
    pub(super) fn with_recorder<T>(&self, change: impl FnOnce(&mut Recorder) -> T) -> T {
        let mut recorder = self.recorder.lock();
        let before = Signs::of(&recorder);
        let result = change(&mut recorder);
        let after = Signs::of(&recorder);
        let wake_if = |sign: fn(&Signs) -> bool, waiter: &Notify| {
            if sign(&after) && !sign(&before) {
                waiter.notify_one();
            }
        };
        wake_if(|it| it.has_batch, &self.has_changes);
        wake_if(|it| it.has_news, &self.has_changes);
        wake_if(|it| it.has_closed_batch, &self.is_urgent);
        wake_if(|it| it.has_reservation, &self.has_reservation);
        wake_if(|it| it.has_due_task, &self.has_due_task);
        wake_if(|it| it.has_due_cancel, &self.has_due_cancel);
        wake_if(|it| it.has_guarded_task, &self.has_guarded_task);
        result
    }

    /// Names the agent's process as it is now.
    pub(crate) fn run(&self) -> u64 {
        self.recorder.lock().outbox.run
    }

    /// This replica, and the first of its runs that has not gone.
    pub(crate) fn writer(&self) -> Writer {
        Writer { run: self.recorder.lock().outbox.first_live_run, ..self.writer.clone() }
    }

    /// Says whether the agent may have outlived an earlier broker of this replica.
    pub(crate) fn set_continues_earlier_runs(&self, continues: bool) {
        self.with_recorder(|it| {
            it.outbox.set_first_live_run(if continues { 1 } else { it.outbox.run })
        });
    }

    /// Has these tasks fetched if they are open, since a list shows that they have ended. Returns
    /// the wait for the commit of that.
    pub(super) fn add_listed_ends(
        self: &Arc<Self>,
        mut tasks: Vec<Bytes>,
        credentials: &Credentials,
    ) -> Option<impl Future<Output = ()> + use<>> {
        self.with_recorder(|it| tasks.retain(|task| it.add_listed_end(task, credentials)));
        let this = (!tasks.is_empty() || self.pending_end().is_some()).then(|| self.clone())?;
        let committing = async move {
            while tasks.iter().any(|task| this.recorder.lock().is_doubted(task)) {
                sleep(SETTLE_PERIOD).await;
            }
            this.flush().await;
        };
        Some(async { _ = timeout(limits::COMMIT_TIME, committing).await })
    }

    /// The batch with an end that no caller should see before it is committed, if there is one.
    pub(crate) fn pending_end(&self) -> Option<u64> {
        self.recorder.lock().outbox.pending_end()
    }

    pub(crate) fn is_open(&self, task: &[u8]) -> bool {
        self.recorder.lock().open.contains_key(task)
    }

    pub(crate) fn has_open_task(&self) -> bool {
        self.recorder.lock().has_open_task()
    }

    /// Sends a batch at once, and waits briefly for its commit.
    pub(super) async fn commit(&self, batch: u64) {
        if self.link.is_down() || self.lag() > STALLED {
            return;
        }
        self.is_urgent.notify_one();
        let mut committed = self.committed.subscribe();
        let _ = timeout(limits::COMMIT_TIME, committed.wait_for(|it| *it >= batch)).await;
    }

    /// The same for all changes so far, so that a read finds them.
    pub(crate) async fn flush(&self) {
        let newest = self.recorder.lock().outbox.newest();
        if let Some(batch) = newest {
            self.commit(batch).await;
        }
    }

    /// Returns when the journal has all that the agent can say. A drain waits for this.
    pub(crate) async fn settle(&self) {
        self.with_recorder(Recorder::doubt_open_tasks);
        let mut tell_at = Some(Instant::now() + STALLED);
        while !self.recorder.lock().is_settled() {
            if tell_at.take_if(|at| *at < Instant::now()).is_some() {
                info!("waiting for the journal to get the last tasks");
            }
            self.is_urgent.notify_one();
            sleep(SETTLE_PERIOD).await;
        }
    }

    /// How to ask about a task now, if the journal needs more of it.
    pub(crate) fn inquiry(&self, task: &[u8]) -> Option<Inquiry> {
        self.recorder.lock().inquiry(task)
    }

    /// Returns whether the answer shows the task to be lost.
    pub(crate) fn add_answer(&self, asked: &Inquiry, answer: &Answer) -> bool {
        self.with_recorder(|it| it.add_answer(asked, answer))
    }

    pub(crate) fn add_webhook(&self, task: Bytes, scope: Bytes, webhook: WebhookChange) {
        self.with_recorder(|it| it.add_webhook(task, scope, webhook));
    }

    /// Call it when nothing listens at the agent's address any more.
    pub(crate) fn note_agent_gone(&self) {
        self.with_recorder(Recorder::lose_all);
    }

    /// Returns when the agent's process has had a task for which only its sender can ask.
    pub(crate) async fn until_a_task_is_guarded(&self) {
        while !self.recorder.lock().has_guarded_task {
            self.has_guarded_task.notified().await;
        }
    }

    pub(crate) fn lag(&self) -> Duration {
        self.recorder.lock().outbox.lag().unwrap_or_default()
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.recorder.lock().outbox.bytes()
    }

    pub(crate) fn report(&self) -> JournalReport {
        let dropped = self.recorder.lock().dropped.get();
        JournalReport {
            lag_seconds: self.lag().as_secs_f64(),
            dropped,
            is_unreachable: self.link.is_down(),
        }
    }

    /// Call it every few seconds.
    pub(crate) fn expire(&self) {
        self.recorder.lock().expire();
    }
}

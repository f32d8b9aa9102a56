//! Sends the outbox to the journal, one batch at a time, and tells it that the replica is there.

use std::{sync::Arc, time::Duration};

use kynomesh_proto::journal::{Batch, UnfinishedTask, Writer};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::{
    batch_stream::BatchStream, encoded_changes::EncodedChanges, handle::Journal, link::is_final,
    recorder::Inquiry,
};

/// The most time between batches: while tasks are open, and at rest.
const HEARTBEAT: Duration = Duration::from_secs(2);
const IDLE_HEARTBEAT: Duration = Duration::from_secs(30);
/// While tasks are open that may be canceled with their cause, of which the reply to a batch tells.
const QUICK_HEARTBEAT: Duration = Duration::from_millis(500);
const WRITE_TIME: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A journal that restarts within so many tries is worth no warning.
const QUIET_FAILURES: u32 = 60;
const LAST_BATCH_TIME: Duration = Duration::from_millis(500);

#[derive(PartialEq)]
enum Due {
    Outbox,
    /// As a heartbeat, or to carry reservations.
    EmptyBatch,
}

impl Journal {
    /// Runs for the life of the broker.
    pub(crate) async fn write_batches(self: Arc<Self>) {
        let (mut written_at, stream) = (Instant::now(), &mut None);
        loop {
            if self.until_due(written_at).await == Due::Outbox {
                self.write_oldest(stream).await;
            } else if self.write_with_reservations(stream, EncodedChanges::default()).await.is_err()
            {
                sleep(RETRY_PAUSE).await;
            }
            written_at = Instant::now();
        }
    }

    async fn until_due(&self, written_at: Instant) -> Due {
        loop {
            let heartbeat = match self.has_open_task() {
                true if self.counts_hops => QUICK_HEARTBEAT,
                true => HEARTBEAT,
                false => IDLE_HEARTBEAT,
            };
            let (due, has_closed_batch, has_news) = self.with_recorder(|it| {
                (it.outbox.due(), it.outbox.has_closed_batch(), it.outbox.has_news())
            });
            let (at, what) = match due {
                _ if has_closed_batch => return Due::Outbox,
                // Output waits for longer than a quick heartbeat.
                Some(due) if self.counts_hops && !has_news => {
                    (due.min(written_at + heartbeat), Due::Outbox)
                }
                Some(due) => (due, Due::Outbox),
                None => (written_at + heartbeat, Due::EmptyBatch),
            };
            tokio::select! {
                biased;
                () = sleep_until(at) => return what,
                () = self.is_urgent.notified(), if due.is_some() => return Due::Outbox,
                () = self.has_changes.notified() => {}
                () = self.until_reservation() => return Due::EmptyBatch,
            }
        }
    }

    async fn until_reservation(&self) {
        while self.with_recorder(|it| it.reservations.is_empty()) {
            self.has_reservation.notified().await;
        }
    }

    async fn write_oldest(&self, stream: &mut Option<BatchStream>) {
        for failures in 1.. {
            let oldest =
                self.with_recorder(|it| it.outbox.close_oldest().map(|it| it.changes.clone()));
            let Some(changes) = oldest else { return };
            let count = changes.count();
            match self.write_with_reservations(stream, changes).await {
                Ok(()) if failures > QUIET_FAILURES => info!("the journal takes changes again"),
                Ok(()) => {}
                Err(status) if is_final(&status) => {
                    warn!(cause = status.message(), count, "the journal has refused some changes");
                    self.with_recorder(|it| it.dropped.inc_by(count));
                }
                Err(status) => {
                    if failures == QUIET_FAILURES {
                        let cause = status.message();
                        warn!(
                            cause,
                            "cannot write to the journal; calls are served, and their tasks are recorded later"
                        );
                    }
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            }
            // It is freed here, outside the lock.
            if let Some(batch) = self.with_recorder(|it| it.outbox.remove_oldest()) {
                self.committed.send_replace(batch.number);
            }
            return;
        }
    }

    fn empty_batch(&self) -> Batch {
        let heard_cancel = self.with_recorder(|it| it.cancels.heard);
        Batch { writer: Some(self.writer()), heard_cancel, ..Batch::default() }
    }

    async fn write_with_reservations(
        &self,
        stream: &mut Option<BatchStream>,
        changes: EncodedChanges,
    ) -> tonic::Result<()> {
        let reservations = self.with_recorder(|it| it.reservations.oldest());
        let count = reservations.len();
        let batch = Batch { changes: reservations, ..self.empty_batch() };
        let result = self.link.write(WRITE_TIME, stream, (batch, changes)).await;
        self.with_recorder(|recorder| {
            let committed = match result {
                Ok(committed) => committed,
                Err(status) if is_final(&status) => {
                    recorder.reservations.remove_oldest(count, &Default::default());
                    return Err(status);
                }
                Err(status) => return Err(status),
            };
            recorder.reservations.remove_oldest(count, &committed.reserved);
            recorder.cancels.add(committed, &recorder.open);
            Ok(())
        })
    }

    /// Notes that the agent still has the tasks of this run, and of those after it.
    pub(super) async fn revive(&self, run: u64) {
        self.with_recorder(|it| it.outbox.first_live_run = it.outbox.first_live_run.min(run));
        let batch = Batch { revives_run: true, ..self.empty_batch() };
        self.write_alone(self.link.patience(), batch).await;
    }

    /// Call it when the drain is over. If `is_agent_leaving`, the journal ends what is unfinished.
    pub(crate) async fn close(&self, is_agent_leaving: bool) {
        self.flush().await;
        self.with_recorder(|it| it.count_unsent());
        if is_agent_leaving && !self.link.is_down() {
            let writer = Some(Writer { run: self.run(), ..self.writer() });
            let last = Batch { writer, is_last: true, ..self.empty_batch() };
            self.write_alone(LAST_BATCH_TIME, last).await;
        }
    }

    /// Tries once, beside the batches of the outbox.
    async fn write_alone(&self, time: Duration, batch: Batch) {
        let _ = self.link.write(time, &mut None, (batch, EncodedChanges::default())).await;
    }

    /// Takes over what an earlier broker of this replica has left unfinished, and returns each task
    /// with whether it waits for its caller. It tries until the journal answers.
    pub(crate) async fn resume(&self) -> Vec<(Inquiry, bool)> {
        loop {
            let asking =
                self.link.call(WRITE_TIME, async |it| it.list_unfinished(self.writer()).await);
            if let Ok(unfinished) = asking.await {
                let resume = |task: UnfinishedTask| {
                    let is_waiting = task.is_waiting;
                    Some((self.with_recorder(|it| it.resume(task))?, is_waiting))
                };
                return unfinished.tasks.into_iter().filter_map(resume).collect();
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

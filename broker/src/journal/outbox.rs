//! The changes that the journal has yet to commit, in batches and within a bound.

use std::{
    collections::VecDeque,
    time::{Duration, SystemTime},
};

use kynomesh_proto::journal::{Change, KeyChange, SendResult, key_change::Step};
use prost::Message;
use tokio::time::Instant;

use super::encoded_changes::EncodedChanges;
use crate::config::limits::{BATCH_TIME, JOURNAL_BUFFER_BYTES, OUTPUT_BATCH_TIME};

/// A batch of this size goes at once.
const BATCH_BYTES: usize = 1024 * 1024;
/// Changes with no pieces may take this much more, so that a loss is recorded even then.
const RESERVE_BYTES: usize = JOURNAL_BUFFER_BYTES / 4;

pub(super) struct Outbox {
    batches: VecDeque<PendingBatch>,
    bytes: usize,
    /// The room with which a batch begins, so that it is seldom copied as it grows.
    usual_bytes: usize,
    last_batch: u64,
    last_change: u64,
    /// The latest batch with the end of a task that the journal may know as unfinished.
    pub(super) last_end: u64,
    /// Names the life of the agent's process.
    pub(super) run: u64,
    /// It is an earlier one if the agent has outlived a broker, or keeps its tasks when it restarts.
    pub(super) first_live_run: u64,
}

pub(super) struct PendingBatch {
    pub(super) number: u64,
    pub(super) changes: EncodedChanges,
    /// When it is to be sent, and whether that is because it has more than a running task's output.
    due: Instant,
    has_news: bool,
    /// It may have been sent, or is to go at once, so nothing can be added.
    is_closed: bool,
}

/// Since 1970. Numbers that begin with it rise from one broker to the next.
pub(crate) fn micros_now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(1, |it| it.as_micros() as u64)
}

/// Whether it only says that a send with a key has ended.
fn is_bare(change: &KeyChange) -> bool {
    matches!(change.step, Some(Step::Result(SendResult { message: None, .. })))
}

impl Outbox {
    pub(super) fn new() -> Self {
        let now = micros_now();
        Self {
            batches: VecDeque::new(),
            bytes: 0,
            usual_bytes: 0,
            last_batch: 0,
            last_change: now,
            last_end: 0,
            run: now,
            first_live_run: now,
        }
    }

    /// Returns the number of the change's batch, or nothing if there is no room. One that is larger
    /// than the whole bound gets in while less than a batch is waiting.
    pub(super) fn push(&mut self, mut change: Change) -> Option<u64> {
        self.push_output(&mut change).inspect(|_| self.note_news())
    }

    /// The same for more output of a task whose state is as it was. That can wait longer.
    pub(super) fn push_output(&mut self, change: &mut Change) -> Option<u64> {
        let is_small = change.pieces.is_empty() && change.key.as_ref().is_none_or(|it| is_bare(it));
        let reserve = if is_small { RESERVE_BYTES } else { 0 };
        if self.bytes > BATCH_BYTES
            && self.bytes + change.encoded_len() > JOURNAL_BUFFER_BYTES + reserve
        {
            return None;
        }
        self.last_change += 1;
        change.number = self.last_change;
        let mut batch =
            self.batches.pop_back_if(|it| !it.is_closed).unwrap_or_else(|| self.begin());
        let before = batch.changes.size();
        batch.changes.push(change);
        self.bytes += batch.changes.size() - before;
        batch.is_closed = batch.changes.size() >= BATCH_BYTES;
        self.batches.push_back(batch);
        self.newest()
    }

    /// Has the latest change sent soon.
    pub(super) fn note_news(&mut self) {
        if let Some(batch) = self.batches.back_mut().filter(|it| !it.has_news) {
            (batch.due, batch.has_news) = (batch.due.min(Instant::now() + BATCH_TIME), true);
        }
    }

    fn begin(&mut self) -> PendingBatch {
        self.last_batch += 1;
        let (number, due) = (self.last_batch, Instant::now() + OUTPUT_BATCH_TIME);
        PendingBatch {
            number,
            changes: EncodedChanges::with_capacity(self.usual_bytes),
            due,
            has_news: false,
            is_closed: false,
        }
    }

    /// Notes that the agent has a new process.
    pub(super) fn begin_run(&mut self) {
        self.run = micros_now().max(self.run + 1);
        self.set_first_live_run(self.run);
    }

    /// A batch tells the journal so, even with no change.
    pub(super) fn set_first_live_run(&mut self, run: u64) {
        self.first_live_run = run;
        if self.batches.back().is_none_or(|it| it.is_closed) {
            let batch = self.begin();
            self.batches.push_back(batch);
        }
        self.note_news();
    }

    /// The oldest batch, which from now on is as the journal may have it.
    pub(super) fn close_oldest(&mut self) -> Option<&PendingBatch> {
        self.batches.front_mut()?.is_closed = true;
        self.batches.front()
    }

    pub(super) fn remove_oldest(&mut self) -> Option<PendingBatch> {
        let batch = self.batches.pop_front()?;
        self.bytes -= batch.changes.size();
        self.usual_bytes = batch.changes.size().min(BATCH_BYTES) * 5 / 4;
        Some(batch)
    }

    /// The number of the batch that has the latest change, unless all are committed.
    pub(super) fn newest(&self) -> Option<u64> {
        self.batches.back().map(|it| it.number)
    }

    /// That batch, until it is committed.
    pub(super) fn pending_end(&self) -> Option<u64> {
        self.batches.front().filter(|it| it.number <= self.last_end).map(|_| self.last_end)
    }

    pub(super) fn has_closed_batch(&self) -> bool {
        self.batches.front().is_some_and(|it| it.is_closed)
    }

    pub(super) fn has_news(&self) -> bool {
        self.batches.front().is_some_and(|it| it.has_news)
    }

    /// When the oldest batch is to be sent.
    pub(super) fn due(&self) -> Option<Instant> {
        self.batches.front().map(|it| it.due)
    }

    /// The age of the oldest change, apart from the longer time for which output may wait.
    pub(super) fn lag(&self) -> Option<Duration> {
        self.due().map(|due| (Instant::now() + BATCH_TIME).saturating_duration_since(due))
    }

    /// Whether only small changes get in.
    pub(super) fn is_full(&self) -> bool {
        self.bytes >= JOURNAL_BUFFER_BYTES
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = Change> {
        self.batches.iter().flat_map(|it| it.changes.decode())
    }
}

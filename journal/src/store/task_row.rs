//! The columns by which tasks are found and counted. They follow from a task's details.

use crate::{
    error::Result,
    keys::{Hash, Keys},
    sql::connection::{Row, Value, values, wrong_type},
    task::record::Details,
};

/// In the order of [`TaskRow::read`] and [`TaskRow::values`].
pub(crate) const COLUMNS: &str = "serial, id, agent, scope, context, holder, replica, run, phase, \
    state, status_time, visibility, kept_from, chunks, bytes";
/// A task's size bound leaves it fewer chunks than this many bits can count.
const CHUNK_BITS: u32 = 20;

/// The schema's indexes name these numbers.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Unfinished = 0,
    /// Unfinished, in a store that replicas share. It is never ended, and so it expires.
    Shared = 1,
    Ended = 2,
    Removed = 3,
}

#[derive(Clone)]
pub(crate) struct TaskRow {
    /// Rises from one new task to the next, so that new rows are stored side by side.
    pub(crate) serial: i64,
    pub(crate) id: Hash,
    pub(crate) agent: String,
    pub(crate) scope: Hash,
    pub(crate) context: Hash,
    /// See `Keys::holder`.
    pub(crate) holder: Hash,
    pub(crate) replica: i64,
    pub(crate) run: i64,
    pub(crate) phase: Phase,
    pub(crate) state: i64,
    pub(crate) status_time: i64,
    pub(crate) visibility: i64,
    pub(crate) kept_from: i64,
    /// How many rows of `chunks` it has.
    pub(crate) chunks: i64,
    pub(crate) bytes: i64,
}

impl TaskRow {
    pub(crate) fn new(
        keys: &Keys,
        agent: &str,
        details: &Details,
        serial: i64,
        chunks: i64,
    ) -> Self {
        let Details { sender, progress, .. } = details;
        let (scope, status) = (keys.scope(agent, &sender.scope), progress.status());
        let phase = match (progress.is_removed, progress.has_ended(), details.has_shared_store) {
            (true, ..) => Phase::Removed,
            (_, true, _) => Phase::Ended,
            (.., true) => Phase::Shared,
            _ => Phase::Unfinished,
        };
        Self {
            serial,
            id: keys.task(agent, &details.id),
            agent: agent.into(),
            scope,
            context: keys.context(&scope, &details.context),
            holder: keys.holder(agent, &sender.scope, &sender.caller),
            replica: keys.replica(agent, &details.replica),
            run: details.run.cast_signed(),
            phase,
            state: status.state.into(),
            status_time: status.micros.unwrap_or_default(),
            visibility: details.shown_as() as i64,
            // While it has no use it stays the same, so that a new piece changes no index.
            kept_from: if phase == Phase::Unfinished { 0 } else { details.kept_from },
            chunks,
            bytes: details.size(),
        }
    }

    pub(crate) fn read(row: &mut Row) -> Result<Self> {
        let phases = [Phase::Unfinished, Phase::Shared, Phase::Ended, Phase::Removed];
        let phase = |number| phases.into_iter().find(|phase| *phase as i64 == number);
        Ok(Self {
            serial: row.int()?,
            id: row.hash()?,
            agent: row.text()?,
            scope: row.hash()?,
            context: row.hash()?,
            holder: row.hash()?,
            replica: row.int()?,
            run: row.int()?,
            phase: phase(row.int()?).ok_or_else(wrong_type)?,
            state: row.int()?,
            status_time: row.int()?,
            visibility: row.int()?,
            kept_from: row.int()?,
            chunks: row.int()?.min(1 << CHUNK_BITS),
            bytes: row.int()?,
        })
    }

    #[rustfmt::skip]
    pub(crate) fn values(&self, sealed: Vec<u8>) -> Vec<Value> {
        values![
            self.serial, self.id, &*self.agent, self.scope, self.context, self.holder, self.replica,
            self.run, self.phase as i64, self.state, self.status_time, self.visibility,
            self.kept_from, self.chunks, self.bytes, sealed,
        ]
    }

    pub(crate) fn chunk_ids(&self) -> std::ops::Range<i64> {
        let first = self.serial << CHUNK_BITS;
        first..first + self.chunks
    }

    /// What the details are bound to, so that they open in no other row and for no other scope.
    pub(crate) fn details_place(&self) -> Vec<u8> {
        [&b"details"[..], &self.serial.to_be_bytes(), &self.id, &self.scope].concat()
    }

    pub(crate) fn chunk_place(&self, chunk: i64) -> Vec<u8> {
        [&b"chunk"[..], &chunk.to_be_bytes(), &self.id, &self.scope].concat()
    }
}

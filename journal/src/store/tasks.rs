//! Loads, saves and deletes tasks, and keeps the counters in step.

use std::collections::{BTreeSet, HashMap};

use kynomesh_a2a::record::Status;
use kynomesh_proto::journal::{Lineage, Piece};
use prost::Message;

use super::{
    cancels::{self, Cancel},
    counters::Count,
    task_row::{COLUMNS, TaskRow},
    transaction::Transaction,
    usage::{Amounts, NewUsage},
};
use crate::{
    error::{Result, StoreError},
    keys::{Hash, Keys},
    sql::connection::{Value, values},
    task::{
        pieces::WholeTask,
        record::{Cause, Details, Task},
    },
};

const OR_UPDATE: &str = "ON CONFLICT (serial) DO UPDATE SET scope = excluded.scope,
    context = excluded.context, holder = excluded.holder, replica = excluded.replica,
    run = excluded.run, phase = excluded.phase, state = excluded.state,
    status_time = excluded.status_time, visibility = excluded.visibility,
    kept_from = excluded.kept_from, chunks = excluded.chunks, bytes = excluded.bytes,
    sealed = excluded.sealed";
const ADD_DELIVERIES: &str = "INSERT INTO deliveries (id, task, agent, attempts, due) $rows
    ON CONFLICT (id) DO UPDATE SET attempts = excluded.attempts, due = excluded.due";

/// A task as it is in the store.
pub(crate) struct Stored {
    pub(crate) row: TaskRow,
    pub(crate) details: Details,
}

/// A task that a transaction changes.
pub(crate) struct Edit {
    pub(crate) task: Task,
    agent: String,
    /// Its row so far, unless it is new.
    before: Option<TaskRow>,
    had_ending: bool,
    counted_for: Amounts,
    /// The id of its latest send so far.
    last_send: Option<u64>,
}

/// The encrypted part of a row of `chunks`.
#[derive(Message)]
struct Chunk {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
}

impl Edit {
    pub(crate) fn new(agent: &str) -> Self {
        Self {
            task: Task::default(),
            agent: agent.into(),
            before: None,
            had_ending: false,
            counted_for: Amounts::default(),
            last_send: None,
        }
    }
}

impl From<Stored> for Edit {
    fn from(Stored { row, details }: Stored) -> Self {
        let (agent, had_ending) = (row.agent.clone(), details.progress.ending.is_some());
        let (counted_for, last_send) = (Amounts::of(&details), last_send(&details));
        let (task, before) = (Task { details, ..Task::default() }, Some(row));
        Self { task, agent, before, had_ending, counted_for, last_send }
    }
}

fn last_send(details: &Details) -> Option<u64> {
    details.work.sends.last()?.own()
}

/// The tasks that meet a `condition`, for each of `rows`.
pub(crate) fn load(
    tx: &mut Transaction,
    condition: &str,
    rows: Vec<Vec<Value>>,
) -> Result<Vec<Stored>> {
    let query = format!("SELECT {COLUMNS}, sealed FROM tasks WHERE {condition}");
    let found = tx.sql.query(&query, rows)?.into_iter().map(|mut columns| {
        let row = TaskRow::read(&mut columns)?;
        Ok(Stored { details: tx.keys.open_message(&row.details_place(), columns.bytes()?)?, row })
    });
    found.collect()
}

pub(crate) fn load_by_id(
    tx: &mut Transaction,
    ids: impl IntoIterator<Item = Hash>,
) -> Result<HashMap<Hash, Stored>> {
    let found = load(tx, "id $any", ids.into_iter().map(|id| values![id]).collect())?;
    Ok(found.into_iter().map(|task| (task.row.id, task)).collect())
}

/// The same as [`load`] for one row of values, with nothing decrypted.
pub(crate) fn load_rows(
    tx: &mut Transaction,
    condition: &str,
    values: Vec<Value>,
) -> Result<Vec<TaskRow>> {
    tx.select(&format!("SELECT {COLUMNS} FROM tasks WHERE {condition}"), values, TaskRow::read)
}

pub(crate) fn with_pieces(tx: &mut Transaction, tasks: Vec<Stored>) -> Result<Vec<WholeTask>> {
    let ids = tasks.iter().flat_map(|task| task.row.chunk_ids()).map(|id| values![id]).collect();
    let mut rows = tx.sql.query("SELECT id, sealed FROM chunks WHERE id $any", ids)?;
    let chunks = rows.iter_mut().map(|row| Ok((row.int()?, row.bytes()?)));
    let mut chunks = chunks.collect::<Result<HashMap<_, _>>>()?;
    let complete = |Stored { row, details }| {
        let mut pieces = Vec::new();
        for id in row.chunk_ids() {
            let missing = || StoreError::Damaged("a part of a task is missing".into());
            let sealed = chunks.remove(&id).ok_or_else(missing)?;
            pieces.extend(tx.keys.open_message::<Chunk>(&row.chunk_place(id), sealed)?.pieces);
        }
        Ok(WholeTask { details, pieces })
    };
    tasks.into_iter().map(complete).collect()
}

pub(crate) fn save(tx: &mut Transaction, edits: impl IntoIterator<Item = Edit>) -> Result<()> {
    let [mut inserted, mut updated, mut discarded, mut chunks, mut deliveries] = Default::default();
    let push = Vec::<Vec<Value>>::push;
    let (mut usage, mut requests, mut canceled) = (NewUsage::default(), Vec::new(), Vec::new());
    for Edit { task, agent, before, had_ending, counted_for, last_send: known_send } in edits {
        let Task { mut details, new_pieces: pieces, discards_stored } = task;
        details.work.note_status(details.progress.status(), tx.now);
        usage.add(&agent, &details, counted_for);
        let serial = before.as_ref().map_or_else(|| tx.next_serial(), |row| row.serial);
        let kept = before.as_ref().filter(|_| !discards_stored).map_or(0, |row| row.chunks);
        let chunk_count = kept + i64::from(!pieces.is_empty());
        let row = TaskRow::new(tx.keys, &agent, &details, serial, chunk_count);
        if let Some(before) = &before {
            count(tx, before, -1);
            before.chunk_ids().skip(kept as usize).for_each(|id| push(&mut discarded, values![id]));
        }
        count(tx, &row, 1);
        let sends = details.work.sends.iter();
        if last_send(&details) != known_send {
            let ids: BTreeSet<_> = sends.clone().filter_map(Lineage::request).collect();
            requests.extend(ids.into_iter().map(|id| values![serial, id.cast_signed()]));
        }
        if is_canceled(&row) && !before.as_ref().is_some_and(is_canceled) {
            canceled.extend(sends.filter_map(Lineage::own).map(Cancel::OfSend));
        }
        if !pieces.is_empty() {
            let id = row.chunk_ids().end - 1;
            let sealed = tx.keys.seal(&row.chunk_place(id), Chunk { pieces }.encode_to_vec())?;
            push(&mut chunks, values![id, sealed]);
        }
        if details.progress.ending.is_some() && !had_ending {
            let is_hold = details.progress.ending() == Cause::HoldExpired;
            tx.counters.add(
                &agent,
                if is_hold { Count::HoldExpired } else { Count::ReplicaLost },
                1,
            );
            for webhook in &details.webhooks {
                let id = delivery_id(tx.keys, &row.id, &webhook.id);
                push(&mut deliveries, values![id, row.id, &*agent, 0, tx.now]);
            }
        }
        let sealed = tx.keys.seal(&row.details_place(), details.encode_to_vec())?;
        push(if before.is_some() { &mut updated } else { &mut inserted }, row.values(sealed));
    }
    let insert = format!("INSERT INTO tasks ({COLUMNS}, sealed) $rows");
    tx.sql.execute("DELETE FROM chunks WHERE id $any", discarded)?;
    tx.sql.execute(&format!("{insert} {OR_UPDATE}"), updated)?;
    tx.sql.execute(&insert, inserted)?;
    tx.sql.execute("INSERT INTO chunks (id, sealed) $rows", chunks)?;
    tx.sql
        .execute("INSERT INTO requests (serial, request) $rows ON CONFLICT DO NOTHING", requests)?;
    tx.sql.execute(ADD_DELIVERIES, deliveries)?;
    cancels::add(tx, &canceled)?;
    usage.save(tx)
}

fn is_canceled(row: &TaskRow) -> bool {
    row.state == i64::from(Status::CANCELED)
}

pub(crate) fn delete(tx: &mut Transaction, rows: &[TaskRow]) -> Result<()> {
    rows.iter().for_each(|row| count(tx, row, -1));
    let chunks = rows.iter().flat_map(TaskRow::chunk_ids).map(|id| values![id]);
    tx.sql.execute("DELETE FROM chunks WHERE id $any", chunks.collect())?;
    let serials = rows.iter().map(|row| values![row.serial]);
    tx.sql.execute("DELETE FROM requests WHERE serial $any", serials.clone().collect())?;
    tx.sql.execute("DELETE FROM tasks WHERE serial $any", serials.collect())
}

pub(crate) fn delivery_id(keys: &Keys, task: &Hash, webhook: &str) -> Hash {
    keys.hash("delivery", &[task, webhook.as_bytes()])
}

fn count(tx: &mut Transaction, row: &TaskRow, sign: i64) {
    tx.counters.add_task(row, sign);
    tx.totals.task_bytes += sign * row.bytes;
}

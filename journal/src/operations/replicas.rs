//! Keeps track of which replicas exist, and ends the tasks of those that have gone.
//!
//! A replica has a row from when it is heard until its tasks are ended. One with no row has gone.

use std::collections::{BTreeMap, HashMap, HashSet};

use kynomesh_proto::journal::{SetReplicas, Writer};

use crate::{
    error::Result,
    sql::connection::values,
    store::{
        session::SECOND,
        tasks::{self, Edit},
        transaction::Transaction,
    },
    task::record::Cause,
};

/// A replica that the daemon does not know has gone after this long with no batch.
const MISSING_SILENCE: i64 = 6 * SECOND;
/// The time that brokers get to reach a journal that could not hear them.
const RECONNECT_TIME: i64 = 15 * SECOND;

/// A row that is under a quarter of a second old stays as it is, so most commits write a page less.
const NOTE_HEARD: &str =
    "INSERT INTO replicas (id, agent, run, heard, silence, deadline, broker) $rows
    ON CONFLICT (id) DO UPDATE SET heard = excluded.heard, silence = excluded.silence,
        deadline = excluded.deadline, broker = excluded.broker,
        run = CASE WHEN excluded.run > replicas.run THEN excluded.run ELSE replicas.run END
    WHERE abs(excluded.heard - replicas.heard) >= 250000 OR excluded.run > replicas.run
        OR excluded.broker <> replicas.broker OR excluded.silence <> replicas.silence";

pub(crate) fn note_heard<'a>(
    tx: &mut Transaction,
    writers: impl Iterator<Item = &'a Writer>,
) -> Result<()> {
    let mut latest = BTreeMap::<i64, &Writer>::new();
    for writer in writers {
        let known = latest.entry(tx.keys.replica(&writer.agent, &writer.replica)).or_insert(writer);
        if writer.run >= known.run {
            *known = writer;
        }
    }
    let rows = latest.into_iter().map(|(id, writer)| {
        let (run, silence) = (writer.run.cast_signed(), i64::from(writer.silence_seconds) * SECOND);
        let (deadline, broker) = (deadline(tx.now, silence, false), writer.broker.cast_signed());
        values![id, &*writer.agent, run, tx.now, silence, deadline, broker]
    });
    tx.sql.execute(NOTE_HEARD, rows.collect())
}

/// Otherwise a replica's run only rises, since a batch of a broker that has been killed may be late.
pub(crate) fn revive_run(tx: &mut Transaction, writer: &Writer) -> Result<()> {
    let row = values![tx.keys.replica(&writer.agent, &writer.replica), writer.run.cast_signed()];
    tx.sql.execute("UPDATE replicas SET run = $2 WHERE id = $1", vec![row])
}

/// Takes the daemon's word for which replicas exist.
pub(crate) fn note_existing(tx: &mut Transaction, set: &SetReplicas) -> Result<()> {
    let existing = set.agents.iter().flat_map(|(agent, replicas)| {
        replicas.names.iter().map(|name| tx.keys.replica(agent, name))
    });
    let existing: HashSet<_> = existing.collect();
    let query = "SELECT id, agent, heard, silence, deadline FROM replicas";
    let changes = tx.select(query, vec![], |row| {
        let (id, agent, heard, silence) = (row.int()?, row.text()?, row.int()?, row.int()?);
        let deadline = deadline(heard, silence, !existing.contains(&id));
        let is_changed = set.agents.contains_key(&agent) && deadline != row.int()?;
        Ok(is_changed.then(|| values![id, deadline]))
    })?;
    let update = "UPDATE replicas SET deadline = $2 WHERE id = $1";
    tx.sql.execute(update, changes.into_iter().flatten().collect())
}

/// The latest run of each of an agent's replicas that have not gone.
pub(crate) fn current_runs(tx: &mut Transaction, agent: &str) -> Result<HashMap<i64, i64>> {
    let query = "SELECT id, run FROM replicas WHERE agent = $1";
    let runs = tx.select(query, values![agent], |row| Ok((row.int()?, row.int()?)))?;
    Ok(runs.into_iter().collect())
}

/// Whether the replica exists, and its broker has not been started again.
pub(crate) fn has_broker(tx: &mut Transaction, replica: i64, broker: u64) -> Result<bool> {
    let query = "SELECT id FROM replicas WHERE id = $1 AND broker = $2";
    Ok(!tx.select(query, values![replica, broker.cast_signed()], |row| row.int())?.is_empty())
}

/// A replica that has gone by `now`, for a journal that could hear since `hearing_since`.
pub(crate) fn find_gone(tx: &mut Transaction, now: i64, hearing_since: i64) -> Result<Option<i64>> {
    let heard_since = if now - hearing_since < RECONNECT_TIME { hearing_since } else { 0 };
    let query = "SELECT id FROM replicas WHERE deadline <= $1 AND heard >= $2 LIMIT 1";
    Ok(tx.select(query, values![now, heard_since], |row| row.int())?.pop())
}

/// Ends a replica's tasks up to `last_run`, as many as one transaction may. Returns whether that
/// was all.
pub(crate) fn end_some_tasks(
    tx: &mut Transaction,
    replica: i64,
    last_run: i64,
    cause: Cause,
) -> Result<bool> {
    // The first test of the phase is the one that the index has.
    let unfinished =
        "replica = $1 AND phase < 2 AND phase = 0 AND run <= $2 ORDER BY serial LIMIT $3";
    let limit = tx.limits.rows;
    let found = tasks::load(tx, unfinished, vec![values![replica, last_run, limit]])?;
    let is_all = (found.len() as i64) < limit;
    let mut edits: Vec<Edit> = found.into_iter().map(Edit::from).collect();
    edits.iter_mut().for_each(|edit| edit.task.end(cause, tx.now));
    tasks::save(tx, edits)?;
    if is_all {
        let forget = "DELETE FROM replicas WHERE id = $1 AND run <= $2";
        tx.sql.execute(forget, vec![values![replica, last_run]])?;
    }
    Ok(is_all)
}

/// When a replica counts as gone, unless it is heard again. A `silence` of zero is never.
fn deadline(heard: i64, silence: i64, is_missing: bool) -> i64 {
    let limits = [(silence > 0).then_some(silence), is_missing.then_some(MISSING_SILENCE)];
    limits.into_iter().flatten().min().map_or(i64::MAX, |limit| heard.saturating_add(limit))
}

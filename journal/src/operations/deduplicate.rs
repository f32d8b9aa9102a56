//! Gives each idempotency key to one send, and tells a repeat what has come of that one.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use kynomesh_a2a::{record::View, translate::Dialect};
use kynomesh_proto::journal::{
    self, KeyChange, Piece, PieceKind, Reader, RepeatQuery, SendResult, first_send::State,
    key_change::Step,
};
use prost::Message;

use super::{fair_share, read, replicas};
use crate::{
    error::Result,
    keys::{Hash, Keys},
    sql::connection::values,
    store::{
        counters::Pool,
        first_sends::{self, FirstSend, Record},
        task_row::Phase,
        tasks,
        transaction::Transaction,
    },
    task::{apply::ReadChange, record::Details},
};

/// The keys take at most this part of the room for records.
const SHARE_OF_STORE: i64 = 4;
/// An answer that is a message is stored with its key, up to this size.
const MAX_MESSAGE_BYTES: i64 = 1 << 20;

/// By its attempt, whether each reservation has got its key.
pub(crate) type Reserved = HashMap<u64, bool>;

fn id_of(keys: &Keys, agent: &str, key: &[u8]) -> Hash {
    keys.hash("idempotency key", &[agent.as_bytes(), key])
}

pub(super) fn apply(tx: &mut Transaction, changes: &[ReadChange]) -> Result<Reserved> {
    let with_ids = changes.iter().filter_map(|ReadChange { writer, change, .. }| {
        let change = change.key.as_deref()?;
        Some((id_of(tx.keys, &writer.agent, &change.key), *writer, change))
    });
    let (changes, mut reserved): (Vec<_>, _) = (with_ids.collect(), Reserved::new());
    if changes.is_empty() {
        return Ok(reserved);
    }
    let before = first_sends::load_by_id(tx, BTreeSet::from_iter(changes.iter().map(|it| it.0)))?;
    let mut after = before.clone();
    for (id, writer, KeyChange { attempt, step, .. }) in changes {
        let own = after.get_mut(&id).filter(|it| it.record.attempt == *attempt);
        match (step, own) {
            (Some(Step::Reserve(wanted)), _) => {
                let first = after.entry(id).or_insert_with(|| FirstSend {
                    id,
                    holder: tx.keys.holder(&writer.agent, &wanted.scope, &wanted.caller),
                    made: tx.now,
                    record: Record {
                        attempt: *attempt,
                        fingerprint: wanted.fingerprint.clone(),
                        replica: tx.keys.replica(&writer.agent, &writer.replica),
                        broker: writer.broker,
                        result: None,
                    },
                });
                reserved.insert(*attempt, first.record.attempt == *attempt);
            }
            (Some(Step::Release(_)), Some(_)) => _ = after.remove(&id),
            (Some(Step::Result(result)), Some(own)) => {
                let fits = result.encoded_len() as i64 <= MAX_MESSAGE_BYTES.min(tx.limits.task);
                own.record.result = Some(if fits { result.clone() } else { SendResult::default() });
            }
            _ => {}
        }
    }
    let is_kept = |id: &Hash, stored: &FirstSend| {
        after.get(id).is_some_and(|it| (it.holder, it.made) == (stored.holder, stored.made))
    };
    let (kept, released): (HashMap<_, _>, HashMap<_, _>) =
        before.into_iter().partition(|(id, stored)| is_kept(id, stored));
    first_sends::delete(tx, released.values())?;
    let with_stored = after.values().map(|it| (it, kept.get(&it.id)));
    first_sends::save(tx, with_stored.filter(|(it, stored)| *stored != Some(it)))?;
    trim(tx).map(|()| reserved)
}

/// Forgets the oldest keys of those who hold the most, so that no caller can push out another's.
fn trim(tx: &mut Transaction) -> Result<()> {
    let excess = tx.totals.key_bytes - tx.limits.records / SHARE_OF_STORE;
    if excess <= 0 {
        return Ok(());
    }
    tx.counters.flush(tx.sql)?;
    let largest = fair_share::largest(tx, Pool::KeyBytes)?;
    for (holder, mut cut) in fair_share::cuts(&largest, excess, i64::MAX) {
        while let oldest @ [_, ..] = &oldest_of(tx, holder, if cut > 0 { 8 } else { 0 })?[..] {
            let is_needed = |it: &&FirstSend| {
                cut -= it.bytes();
                cut + it.bytes() > 0
            };
            first_sends::delete(tx, oldest.iter().take_while(is_needed))?;
        }
    }
    Ok(())
}

/// Only those that have a result. Without its key, a send that still runs could run again.
pub(super) fn oldest_of(tx: &mut Transaction, holder: Hash, count: i64) -> Result<Vec<FirstSend>> {
    first_sends::load(
        tx,
        "holder = $1 AND has_result = 1 ORDER BY made LIMIT $2",
        vec![values![holder, count]],
    )
}

pub(super) fn expired(tx: &mut Transaction, count: i64) -> Result<Vec<FirstSend>> {
    let oldest_kept = tx.now.saturating_sub(tx.limits.retention_micros);
    first_sends::load(tx, "made < $1 ORDER BY made LIMIT $2", vec![values![oldest_kept, count]])
}

/// `FindFirstSend`.
pub(crate) fn find(
    tx: &mut Transaction,
    reader: &Reader,
    query: &RepeatQuery,
) -> Result<journal::FirstSend> {
    let id = id_of(tx.keys, &reader.agent, &query.key);
    let (state, answer) = match first_sends::load_by_id(tx, [id])?.remove(&id).map(|it| it.record) {
        None => (State::NotRun, None),
        Some(first) if first.fingerprint != query.fingerprint => (State::OtherMessage, None),
        Some(Record { result: None, replica, broker, .. }) => (
            if replicas::has_broker(tx, replica, broker)? {
                State::Running
            } else {
                State::Unknown
            },
            None,
        ),
        Some(Record { result: Some(SendResult { message: Some(message), .. }), .. }) => {
            (State::Answered, Some(message))
        }
        Some(Record { result: Some(result), .. }) => {
            find_task(tx, reader, &result, query.takes_running_task)?
        }
    };
    Ok(journal::FirstSend { state: state.into(), answer })
}

/// The key and the message show that the reader is the task's sender, so no check of the agent's is needed.
fn find_task(
    tx: &mut Transaction,
    reader: &Reader,
    result: &SendResult,
    takes_running: bool,
) -> Result<(State, Option<Piece>)> {
    let id = tx.keys.task(&reader.agent, &result.task);
    let task = tasks::load_by_id(tx, [id])?.remove(&id);
    let Some(task) =
        task.filter(|it| it.details.sender.scope == reader.scope && it.row.phase != Phase::Removed)
    else {
        return Ok((State::Unknown, None));
    };
    let Details { progress, work, .. } = &task.details;
    let is_behind = progress.has_gap || work.turn_began_micros < result.began_micros;
    let runs = result.follows_task && !progress.has_ended() && !progress.status().is_waiting();
    if is_behind || runs && !takes_running {
        return Ok((if takes_running { State::Unknown } else { State::Running }, None));
    }
    let view = View {
        dialect: Dialect::Rest,
        history_length: reader.history_length,
        include_artifacts: true,
    };
    let written = tasks::with_pieces(tx, vec![task])?
        .pop()
        .and_then(|it| read::write(&it, &reader.agent, view));
    let to_piece = |message: Bytes| Piece {
        dialect: view.dialect as i32,
        kind: PieceKind::Task.into(),
        is_whole: true,
        message,
    };
    Ok(written.map_or((State::Unknown, None), |it| (State::Answered, Some(to_piece(it)))))
}

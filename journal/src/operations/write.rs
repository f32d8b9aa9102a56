//! `Write`: applies brokers' batches.

use std::collections::{HashMap, HashSet};

use kynomesh_proto::journal::{Change, Writer};
use prost::Message;

use super::{
    deduplicate::{self, Reserved},
    eviction, owners, replicas, telling_headers,
};
use crate::{
    error::Result,
    keys::Hash,
    settings::LOG_BYTES_PER_TASK,
    store::{
        counters::Count,
        session::{Problem, Session},
        tasks::{self, Edit},
        transaction::Transaction,
    },
    task::{
        apply::{Outcome, ReadChange},
        record::{Cause, change_size},
    },
};

/// The bound on a task's id, its context and its sender together.
const MAX_NAMES_BYTES: usize = 64 << 10;

/// A batch whose writer is known.
pub(crate) struct Batch {
    pub(crate) writer: Writer,
    pub(crate) changes: Vec<Change>,
    pub(crate) is_last: bool,
    pub(crate) revives_run: bool,
}

/// What the brokers are told of a commit.
#[derive(Default)]
pub(crate) struct Written {
    /// The number of the latest cancellation.
    pub(crate) last_cancel: u64,
    pub(crate) reserved: Reserved,
}

/// Commits `batches`, in as few transactions as the size bound allows.
///
/// After a failure some of them may be committed. That is safe, since they are skipped next time.
pub(crate) fn write(session: &mut Session, batches: &[Batch]) -> Result<Written, Problem> {
    let limit = session.store.limits.task;
    let changes = batches.iter().flat_map(|batch| {
        batch.changes.iter().map(|change| ReadChange::new(&batch.writer, change))
    });
    let changes: Vec<_> = changes.collect();
    let (mut rest, mut written) = (&changes[..], Written::default());
    loop {
        let (part, later) = rest.split_at(fitting(rest, limit));
        let needed: i64 = part.iter().map(|it| change_size(it.change).min(limit)).sum();
        let is_written = session.write(|tx| {
            let free = tx.free_bytes()?;
            if needed > free.max(0) && eviction::evict(tx, needed - free)? {
                return Ok(false);
            }
            apply(tx, part, free)?;
            // With each part, so that no task is ever stored without its replica.
            replicas::note_heard(tx, batches.iter().map(|batch| &batch.writer))?;
            written.reserved.extend(deduplicate::apply(tx, part)?);
            written.last_cancel = tx.totals.last_cancel.cast_unsigned();
            Ok(true)
        })?;
        if is_written {
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
    }
    for Batch { writer, .. } in batches.iter().filter(|batch| batch.revives_run) {
        session.write(|tx| replicas::revive_run(tx, writer))?;
    }
    for Batch { writer, .. } in batches.iter().filter(|batch| batch.is_last) {
        while !session.write(|tx| {
            let replica = tx.keys.replica(&writer.agent, &writer.replica);
            replicas::end_some_tasks(tx, replica, writer.run.cast_signed(), Cause::HoldExpired)
        })? {}
    }
    Ok(written)
}

/// How many of `changes` go into one transaction. The first always does.
fn fitting(changes: &[ReadChange], limit: i64) -> usize {
    let mut total = 0;
    let fitting = changes.iter().take_while(|it| {
        total += change_size(it.change) + LOG_BYTES_PER_TASK;
        total <= limit
    });
    fitting.count().max(1).min(changes.len())
}

fn apply(tx: &mut Transaction, changes: &[ReadChange], mut free: i64) -> Result<()> {
    let ids = changes.iter().map(|it| tx.keys.task(&it.writer.agent, &it.change.task));
    let ids: Vec<_> = ids.collect();
    let stored = tasks::load_by_id(tx, ids.iter().copied().collect::<HashSet<_>>())?;
    let mut edits: HashMap<Hash, Edit> =
        stored.into_iter().map(|(id, it)| (id, it.into())).collect();
    let (mut changed, mut claims) = (Vec::new(), Vec::new());
    for (read, id) in changes.iter().zip(ids) {
        let ReadChange { writer, change, .. } = *read;
        if change.task.is_empty() {
            claims.extend(owners::claims_of(tx.keys, &writer.agent, change));
            continue;
        }
        let outcome = apply_one(tx, read, id, &mut edits, &mut free);
        if outcome == Outcome::Skipped {
            continue;
        }
        if outcome == Outcome::Dropped {
            tx.counters.add(&writer.agent, Count::Dropped, 1);
        }
        claims.extend(owners::claims_of(tx.keys, &writer.agent, change));
        changed.push(id);
    }
    telling_headers::note(tx, changes)?;
    tasks::save(tx, changed.iter().filter_map(|id| edits.remove(id)))?;
    owners::claim(tx, &claims)
}

fn apply_one(
    tx: &Transaction,
    read: &ReadChange,
    id: Hash,
    edits: &mut HashMap<Hash, Edit>,
    free: &mut i64,
) -> Outcome {
    let ReadChange { writer, change, .. } = *read;
    let known = edits.remove(&id);
    if known.is_none() && change.sender.is_none() {
        return Outcome::Skipped;
    }
    let size = known.as_ref().map_or(0, |edit| edit.task.details.size());
    let max_bytes = (size + (*free).max(0)).min(tx.limits.task);
    let mut edit = known.unwrap_or_else(|| Edit::new(&writer.agent));
    let mut outcome = read.apply(&mut edit.task, max_bytes, tx.now);
    let details = &mut edit.task.details;
    if details.id.len() + details.context.len() + details.sender.encoded_len() > MAX_NAMES_BYTES {
        (details.context, details.sender.query, details.sender.private_context) =
            Default::default();
        edit.task.remove();
        outcome = Outcome::Dropped;
    }
    let new_size = edit.task.details.size();
    if size == 0 && (new_size > max_bytes || change.task.len() > MAX_NAMES_BYTES) {
        return Outcome::Dropped;
    }
    *free -= new_size - size;
    edits.insert(id, edit);
    outcome
}

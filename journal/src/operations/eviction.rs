//! Makes room, by removing the oldest ended tasks of those who hold the most.

use super::fair_share;
use crate::{
    error::Result,
    sql::connection::values,
    store::{
        counters::{Count, Pool},
        task_row::Phase,
        tasks,
        transaction::Transaction,
    },
};

/// A task takes at least this much, which tells how many rows a cut can need.
const MIN_TASK_BYTES: i64 = 512;

/// Removes tasks to free `wanted` bytes, or as many as one transaction may. Returns whether it
/// found any.
pub(crate) fn evict(tx: &mut Transaction, wanted: i64) -> Result<bool> {
    // A little more, so that not every write has to evict.
    let wanted = wanted + (tx.limits.records / 256).min(1 << 20);
    let largest = fair_share::largest(tx, Pool::EndedTaskBytes)?;
    let (mut evicted, mut freed) = (Vec::new(), 0);
    for (holder, mut cut) in fair_share::cuts(&largest, wanted, i64::MAX) {
        let limit = (cut / MIN_TASK_BYTES + 1).min(tx.limits.rows - evicted.len() as i64);
        if limit == 0 || freed >= wanted {
            break;
        }
        let oldest = "holder = $1 AND phase > 1 ORDER BY kept_from, serial LIMIT $2";
        for row in tasks::load_rows(tx, oldest, values![holder, limit])? {
            if cut <= 0 {
                break;
            }
            (cut, freed) = (cut - row.bytes, freed + row.bytes);
            tx.counters.add(&row.agent, Count::Evicted, i64::from(row.phase == Phase::Ended));
            evicted.push(row);
        }
    }
    tasks::delete(tx, &evicted)?;
    Ok(!evicted.is_empty())
}

//! The log of the latest cancellations, of which each broker hears when it writes.

use super::transaction::Transaction;
use crate::{error::Result, sql::connection::values};

/// A broker that has a task writes every two seconds, and this allows for a restart.
const KEPT_MICROS: i64 = 60_000_000;
const MAX_READ: i64 = 10_000;

#[derive(Clone, Copy)]
pub(crate) enum Cancel {
    /// The task of this send was canceled.
    OfSend(u64),
    /// An operator wants the task that has this serial canceled.
    Order(i64),
}

pub(crate) fn add(tx: &mut Transaction, cancels: &[Cancel]) -> Result<()> {
    if cancels.is_empty() {
        return Ok(());
    }
    let oldest_kept = "SELECT number FROM cancels WHERE made >= $1 ORDER BY number LIMIT 1";
    let expire = format!("DELETE FROM cancels WHERE number < coalesce(({oldest_kept}), $2 + 1)");
    tx.sql.execute(&expire, vec![values![tx.now - KEPT_MICROS, tx.totals.last_cancel]])?;
    let rows = cancels.iter().map(|cancel| {
        let (send, task) = match *cancel {
            Cancel::OfSend(send) => (send.cast_signed(), 0),
            Cancel::Order(task) => (0, task),
        };
        tx.totals.last_cancel += 1;
        values![tx.totals.last_cancel, tx.now, send, task]
    });
    let rows = rows.collect();
    tx.sql.execute("INSERT INTO cancels (number, made, send, task) $rows", rows)
}

/// The next few after the one that has this number, and the number to go on from.
pub(crate) fn after(tx: &mut Transaction, heard: i64) -> Result<(Vec<Cancel>, i64)> {
    // A higher number is of a store that has been replaced.
    let heard = if heard > tx.totals.last_cancel { 0 } else { heard };
    let query = "SELECT number, send, task FROM cancels WHERE number > $1 AND made >= $2
        ORDER BY number LIMIT $3";
    let found = tx.select(query, values![heard, tx.now - KEPT_MICROS, MAX_READ], |row| {
        let (number, send, task) = (row.int()?, row.int()?, row.int()?);
        Ok((
            number,
            if task == 0 { Cancel::OfSend(send.cast_unsigned()) } else { Cancel::Order(task) },
        ))
    })?;
    let last = found.last().map_or(tx.totals.last_cancel, |(number, _)| *number);
    Ok((found.into_iter().map(|(_, cancel)| cancel).collect(), last))
}

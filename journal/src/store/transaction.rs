//! One transaction, and the totals that it keeps right.

use super::{counters::Counters, location::OpenStore, schema};
use crate::{
    error::Result,
    keys::Keys,
    settings::{Limits, OWNER_BYTES},
    sql::connection::{Access, Connection, Row, Value, values},
};

/// The store's totals.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Totals {
    last_serial: i64,
    pub(crate) task_bytes: i64,
    pub(crate) owners: i64,
    /// The number of the latest row of `cancels`.
    pub(crate) last_cancel: i64,
    /// What the rows of `first_sends` take that have a result.
    pub(crate) key_bytes: i64,
}

pub(crate) struct Transaction<'a> {
    pub(crate) sql: &'a mut dyn Connection,
    pub(crate) keys: &'a Keys,
    pub(crate) limits: Limits,
    pub(crate) now: i64,
    /// These two are written at the commit.
    pub(crate) totals: Totals,
    pub(crate) counters: Counters,
    stored_totals: Totals,
}

impl Totals {
    /// Begins a transaction. A newer journal may have migrated the store since the last one.
    pub(crate) fn begin(sql: &mut dyn Connection, access: Access) -> Result<Self> {
        sql.begin(access)?;
        let query =
            "SELECT version, last_serial, task_bytes, owners, last_cancel, key_bytes FROM meta";
        let mut row = schema::read_meta(sql, query)?;
        schema::check_version(row.int()?)?;
        Ok(Self {
            last_serial: row.int()?,
            task_bytes: row.int()?,
            owners: row.int()?,
            last_cancel: row.int()?,
            key_bytes: row.int()?,
        })
    }
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(store: &'a mut OpenStore, limits: Limits, totals: Totals, now: i64) -> Self {
        let (sql, keys, counters) = (&mut *store.sql, &store.keys, Counters::default());
        Self { sql, keys, limits, now, totals, counters, stored_totals: totals }
    }

    /// Runs a query once, and reads each row of its result.
    pub(crate) fn select<T>(
        &mut self,
        query: &str,
        values: Vec<Value>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.sql.query(query, vec![values])?.iter_mut().map(read).collect()
    }

    /// A number above all that were given out before.
    pub(crate) fn next_serial(&mut self) -> i64 {
        self.totals.last_serial += 1;
        self.totals.last_serial
    }

    pub(crate) fn used_bytes(&mut self) -> Result<i64> {
        let estimate =
            self.totals.task_bytes + self.totals.key_bytes + self.totals.owners * OWNER_BYTES;
        Ok(self.sql.used_bytes()?.unwrap_or(estimate))
    }

    /// The room for tasks, which is negative while the store is over its bound. Once there are
    /// owners, no task may take their room.
    pub(crate) fn free_bytes(&mut self) -> Result<i64> {
        let unused = (self.limits.owners - self.totals.owners).max(0);
        let reserved = if self.totals.owners > 0 { unused * OWNER_BYTES } else { 0 };
        Ok(self.limits.records - reserved - self.used_bytes()?)
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        self.counters.flush(self.sql)?;
        if self.totals != self.stored_totals {
            let Totals { last_serial, task_bytes, owners, last_cancel, key_bytes } = self.totals;
            let update = "UPDATE meta SET last_serial = $1, task_bytes = $2, owners = $3,
                last_cancel = $4, key_bytes = $5";
            let totals = values![last_serial, task_bytes, owners, last_cancel, key_bytes];
            self.sql.execute(update, vec![totals])?;
        }
        self.sql.commit()
    }
}

//! The embedded store: one SQLite file and its write-ahead log.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    ErrorCode, OpenFlags, ToSql,
    config::DbConfig,
    params_from_iter,
    types::{Assign, ValueRef},
};

use super::connection::{Access, Connection, Row, Value, wrong_type};
use crate::{
    error::{Result, StoreError},
    settings::Limits,
};

const PAGE_BYTES: i64 = 4096;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// More than the journal has statements.
const STATEMENT_CACHE: usize = 96;

pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    log: PathBuf,
    limits: Limits,
    access: Access,
    /// Whether the file may be larger than the bound, which was then higher before.
    may_be_oversized: bool,
}

impl Sqlite {
    /// Opens a file that exists, and changes nothing in it.
    pub(crate) fn open(path: &Path, limits: Limits) -> Result<Self> {
        let connection = open_untouched(path)?;
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
        let (log, access) = (path.with_extension("db-wal"), Access::Read);
        Ok(Self { connection, log, limits, access, may_be_oversized: true })
    }

    fn number(&mut self, sql: &str) -> Result<i64> {
        Ok(self.connection.prepare_cached(sql)?.query_row([], |row| row.get(0))?)
    }

    fn max_pages(&self) -> i64 {
        ((self.limits.total - self.limits.log) / PAGE_BYTES).min(u32::MAX.into()) - 1
    }

    /// Returns the limit that holds, which is never below the file's size.
    fn limit_pages(&mut self) -> Result<i64> {
        self.number(&format!("PRAGMA max_page_count = {}", self.max_pages()))
    }

    /// SQLite's own checkpoints give way to readers, so they alone do not bound the log.
    fn bound_log(&mut self) -> Result<()> {
        if self.log.metadata().is_ok_and(|log| log.len() > self.limits.log as u64 / 3) {
            self.number("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        Ok(())
    }
}

/// Copies a store, also one that is in use, to an empty file.
pub(crate) fn copy(store: &Path, to: &str) -> Result<()> {
    open_untouched(store)?.execute("VACUUM INTO ?1", [to])?;
    Ok(())
}

fn open_untouched(path: &Path) -> Result<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = rusqlite::Connection::open_with_flags(path, flags)?;
    // Closing would otherwise write the log into the file, even into one that was refused.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Or a statement with a `LIMIT` would be planned anew for each value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

impl Connection for Sqlite {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.access = access;
        let sql = if access == Access::Write { "BEGIN IMMEDIATE" } else { "BEGIN" };
        self.execute(sql, vec![vec![]])
    }

    fn commit(&mut self) -> Result<()> {
        self.execute("COMMIT", vec![vec![]])?;
        if self.access == Access::Write { self.bound_log() } else { Ok(()) }
    }

    fn query(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        let Some(first) = rows.first() else { return Ok(vec![]) };
        let mut statement = self.connection.prepare_cached(&for_one_row(sql, first.len()))?;
        let (columns, mut found) = (statement.column_count(), Vec::new());
        for values in rows {
            let mut results = statement.query(params_from_iter(&values))?;
            while let Some(result) = results.next()? {
                let values = (0..columns).map(|at| read(result.get_ref(at)?));
                found.push(Row(values.collect::<Result<Vec<_>>>()?.into_iter()));
            }
        }
        Ok(found)
    }

    fn execute(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        self.query(sql, rows).map(drop)
    }

    fn tables(&mut self) -> Result<Vec<Row>> {
        self.query("SELECT name FROM sqlite_schema WHERE type = 'table'", vec![vec![]])
    }

    fn migrate(&mut self, script: &str) -> Result<()> {
        let script = script.replace("$key", "INTEGER PRIMARY KEY");
        let script = script.replace("$narrow", "WITHOUT ROWID").replace("$wide", "");
        Ok(self.connection.execute_batch(&script)?)
    }

    /// With `synchronous = NORMAL` a commit survives the process, and the store a loss of power.
    fn adopt(&mut self) -> Result<()> {
        if self.number("PRAGMA page_count")? == 0 {
            let layout =
                format!("PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL");
            self.connection.execute_batch(&layout)?;
        }
        let checkpoint_pages = (self.limits.log / 8).min(16 << 20) / PAGE_BYTES;
        self.connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;
             PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = {checkpoint_pages}"
        ))?;
        self.limit_pages().map(drop)
    }

    fn check(&mut self) -> Result<()> {
        let verdict: String =
            self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        if verdict == "ok" { Ok(()) } else { Err(StoreError::Damaged(verdict.replace('\n', " "))) }
    }

    fn used_bytes(&mut self) -> Result<Option<i64>> {
        let pages = self.number("PRAGMA page_count")? - self.number("PRAGMA freelist_count")?;
        Ok(Some(pages * PAGE_BYTES))
    }

    fn shrink(&mut self) -> Result<bool> {
        self.may_be_oversized = self.may_be_oversized && self.limit_pages()? > self.max_pages();
        if !self.may_be_oversized {
            return Ok(false);
        }
        let before = self.number("PRAGMA page_count")?;
        self.execute(&format!("PRAGMA incremental_vacuum({})", self.limits.rows), vec![vec![]])?;
        self.number("PRAGMA wal_checkpoint(TRUNCATE)")?;
        Ok(self.number("PRAGMA page_count")? < before)
    }
}

/// A call costs little here, so each statement takes one row at a time.
fn for_one_row(sql: &str, columns: usize) -> String {
    let row = format!("VALUES (?{})", ", ?".repeat(columns.saturating_sub(1)));
    sql.replace("$rows", &row).replace("$any", "= ?").replace('$', "?")
}

fn read(value: ValueRef) -> Result<Value> {
    match value {
        ValueRef::Integer(number) => Ok(Value::Int(number)),
        ValueRef::Blob(bytes) => Ok(Value::Bytes(bytes.into())),
        ValueRef::Text(text) => Ok(Value::Text(String::from_utf8_lossy(text).into())),
        ValueRef::Null | ValueRef::Real(_) => Err(wrong_type()),
    }
}

impl ToSql for Value {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Int(number) => number.to_sql(to),
            Self::Bytes(bytes) => bytes.to_sql(to),
            Self::Text(text) => text.to_sql(to),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full(error.to_string()),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

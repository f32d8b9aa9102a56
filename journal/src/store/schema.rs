//! Checks a store's version and key, and brings its tables up to date.

use crate::{
    error::{Result, StoreError},
    keys::{Hash, Keys},
    sql::connection::{Access, Connection, Row, values},
};

/// The script at index N takes a store from version N to the next. A released one never changes.
const MIGRATIONS: [&str; 1] = [include_str!("schema_1.sql")];
pub(crate) const VERSION: i64 = MIGRATIONS.len() as i64;

/// Makes the store ready for use. One that is refused is left as it was.
pub(crate) fn prepare(sql: &mut dyn Connection, keys: &Keys) -> Result<()> {
    let key_check = keys.hash("key check", &[]);
    let version = usable_version(sql, key_check)?;
    sql.adopt()?;
    if version == VERSION {
        return Ok(());
    }
    sql.begin(Access::Write)?;
    // Another journal may have come first.
    let version = usable_version(sql, key_check)?;
    for script in MIGRATIONS.iter().skip(version as usize) {
        sql.migrate(script)?;
    }
    if version == 0 {
        let first = "INSERT INTO meta (version, key_check, last_serial, task_bytes, owners,
            last_cancel, key_bytes) VALUES (0, $1, 0, 0, 0, 0, 0)";
        sql.execute(first, vec![values![key_check]])?;
    }
    sql.execute("UPDATE meta SET version = $1", vec![values![VERSION]])?;
    sql.commit()
}

/// Zero for an empty store.
fn usable_version(sql: &mut dyn Connection, key_check: Hash) -> Result<i64> {
    let tables = sql.tables()?.iter_mut().map(Row::text).collect::<Result<Vec<_>>>()?;
    if tables.is_empty() {
        return Ok(0);
    }
    if !tables.iter().any(|name| name == "meta") {
        return Err(StoreError::Damaged("its tables are not those of a journal".into()));
    }
    let version = check_version(read_meta(sql, "SELECT version FROM meta")?.int()?)?;
    if read_meta(sql, "SELECT key_check FROM meta")?.hash()? != key_check {
        return Err(StoreError::OtherKey);
    }
    Ok(version)
}

pub(crate) fn check_version(found: i64) -> Result<i64> {
    match found {
        1..=VERSION => Ok(found),
        ..1 => Err(StoreError::Damaged(format!("its version is {found}"))),
        _ => Err(StoreError::Newer { found, known: VERSION }),
    }
}

pub(crate) fn read_meta(sql: &mut dyn Connection, query: &str) -> Result<Row> {
    let row = sql.query(query, vec![vec![]])?.pop();
    row.ok_or_else(|| StoreError::Damaged("it has no version".into()))
}

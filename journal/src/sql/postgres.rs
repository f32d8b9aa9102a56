//! The store in PostgreSQL: one schema for each set.

use std::{collections::HashMap, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use futures::future::maybe_done;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{
    Client, Statement,
    error::SqlState,
    types::{ToSql, Type},
};

use super::{
    connection::{Access, Connection, Row, Value, values, wrong_type},
    postgres_url::Server,
};
use crate::error::{Result, StoreError, with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
/// PostgreSQL cuts longer names short.
const MAX_NAME_BYTES: usize = 63;
/// A frozen journal must not keep the lock. Every statement has an index made for it, and a plan
/// that was chosen while a table was small must stay good when it is large.
const SESSION: &str = "SET idle_in_transaction_session_timeout = '5s';
    SET statement_timeout = '15s'; SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off";
/// Ciphertext does not compress, so it stays in its row. Space is reclaimed early.
const WIDE_TABLE: &str = "WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02)";

type Parameter = Box<dyn ToSql + Send + Sync>;

pub(crate) struct Postgres {
    runtime: Runtime,
    client: Client,
    schema: String,
    statements: HashMap<String, Statement>,
    /// Sent together, in one round trip.
    unsent: Vec<(Statement, Vec<Parameter>)>,
}

/// The schema of a set. A name that is long or unusual gets a digest, so that it stays distinct.
pub(crate) fn schema_of(namespace: &str, set: &str) -> String {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    let name = format!("kynomesh_{namespace}_{set}");
    if name.len() <= MAX_NAME_BYTES && namespace.chars().chain(set.chars()).all(is_plain) {
        return name;
    }
    let start: String = set.chars().filter(|it| is_plain(*it)).take(20).collect();
    let digest = digest(&SHA256, format!("{}/{namespace}/{set}", namespace.len()).as_bytes());
    format!("kynomesh_{start}__{}", hex::encode(&digest.as_ref()[..12]))
}

impl Postgres {
    pub(crate) fn connect(server: &Server, schema: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| StoreError::Failed(cause.to_string()))?;
        let tls = server.tls()?;
        let (client, connection) = wait(&runtime, CONNECT_TIMEOUT, server.config.connect(tls))?;
        runtime.spawn(connection);
        let (schema, statements) = (schema.to_owned(), HashMap::new());
        let postgres = Self { runtime, client, schema, statements, unsent: vec![] };
        postgres.run_script(&format!("{SESSION}; SET search_path = \"{}\"", postgres.schema))?;
        Ok(postgres)
    }

    fn run_script(&self, script: &str) -> Result<()> {
        wait(&self.runtime, REPLY_TIMEOUT, self.client.batch_execute(script))
    }

    fn prepare(&mut self, sql: &str, row: &[Value]) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let types: Vec<_> = row.iter().map(|value| type_of(value, takes_all_rows(sql))).collect();
        let columns: Vec<_> = (1..=row.len()).map(|number| format!("${number}")).collect();
        let table = format!("SELECT * FROM unnest({})", columns.join(", "));
        let text = sql.replace("$rows", &table).replace("$any", "= ANY($1)");
        let statement =
            wait(&self.runtime, REPLY_TIMEOUT, self.client.prepare_typed(&text, &types))?;
        self.statements.insert(sql.into(), statement.clone());
        Ok(statement)
    }

    /// Sends what is unsent, and returns the rows of all of it.
    fn send(&mut self) -> Result<Vec<Row>> {
        let (unsent, client) = (std::mem::take(&mut self.unsent), &self.client);
        // A request is sent when it is first polled, which has to happen in order.
        let mut requests: Vec<_> = (unsent.iter())
            .map(|(statement, parameters)| async move {
                let parameters: Vec<_> = parameters.iter().map(|it| &**it as _).collect();
                client.query(statement, &parameters).await
            })
            .map(|request| Box::pin(maybe_done(request)))
            .collect();
        let results = wait(&self.runtime, REPLY_TIMEOUT, async {
            let mut rows = Vec::new();
            for request in &mut requests {
                let _ = futures::poll!(request.as_mut());
            }
            for request in &mut requests {
                request.as_mut().await;
                rows.extend(request.as_mut().take_output().transpose()?.unwrap_or_default());
            }
            Ok(rows)
        })?;
        results.iter().map(read).collect()
    }
}

impl Connection for Postgres {
    fn begin(&mut self, access: Access) -> Result<()> {
        if access == Access::Read {
            return self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", vec![vec![]]);
        }
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED", vec![vec![]])?;
        let lock = "SELECT WHERE pg_advisory_xact_lock(hashtextextended($1, 0)) IS NULL";
        self.execute(lock, vec![values![&*self.schema]])
    }

    fn commit(&mut self) -> Result<()> {
        self.query("COMMIT", vec![vec![]]).map(drop)
    }

    fn query(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        if rows.is_empty() {
            return Ok(vec![]);
        }
        self.execute(sql, rows)?;
        self.send()
    }

    fn execute(&mut self, sql: &str, rows: Vec<Vec<Value>>) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        let statement = self.prepare(sql, first)?;
        if takes_all_rows(sql) {
            self.unsent.push((statement, as_arrays(rows)));
        } else {
            let parameters = rows.into_iter().map(|row| row.into_iter().map(as_scalar).collect());
            self.unsent.extend(parameters.map(|parameters| (statement.clone(), parameters)));
        }
        Ok(())
    }

    fn tables(&mut self) -> Result<Vec<Row>> {
        let sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = $1";
        self.query(sql, vec![values![&*self.schema]])
    }

    /// A user who may not create schemas can be given one that is made already.
    fn migrate(&mut self, script: &str) -> Result<()> {
        let sql = "SELECT nspname::text FROM pg_namespace WHERE nspname = $1";
        if self.query(sql, vec![values![&*self.schema]])?.is_empty() {
            self.run_script(&format!("CREATE SCHEMA \"{}\"", self.schema))?;
        }
        let script = script.replace("$key", "BIGINT PRIMARY KEY");
        self.run_script(&script.replace("$narrow", "").replace("$wide", WIDE_TABLE))
    }
}

fn wait<T>(
    runtime: &Runtime,
    limit: Duration,
    reply: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let late = |_| StoreError::Failed(format!("the server has not answered in {limit:?}"));
    Ok(runtime.block_on(async { tokio::time::timeout(limit, reply).await }).map_err(late)??)
}

fn takes_all_rows(sql: &str) -> bool {
    sql.contains("$rows") || sql.contains("$any")
}

fn type_of(value: &Value, is_array: bool) -> Type {
    let (one, array) = match value {
        Value::Int(_) => (Type::INT8, Type::INT8_ARRAY),
        Value::Bytes(_) => (Type::BYTEA, Type::BYTEA_ARRAY),
        Value::Text(_) => (Type::TEXT, Type::TEXT_ARRAY),
    };
    if is_array { array } else { one }
}

fn as_scalar(value: Value) -> Parameter {
    match value {
        Value::Int(number) => Box::new(number),
        Value::Bytes(bytes) => Box::new(bytes),
        Value::Text(text) => Box::new(text),
    }
}

/// One array for each column.
fn as_arrays(rows: Vec<Vec<Value>>) -> Vec<Parameter> {
    let width = rows.first().map_or(0, Vec::len);
    let mut columns = vec![(Vec::new(), Vec::new(), Vec::new()); width];
    for row in rows {
        for (value, (numbers, blobs, texts)) in row.into_iter().zip(&mut columns) {
            match value {
                Value::Int(number) => numbers.push(number),
                Value::Bytes(bytes) => blobs.push(bytes),
                Value::Text(text) => texts.push(text),
            }
        }
    }
    let as_array = |(numbers, blobs, texts): (Vec<_>, Vec<_>, Vec<_>)| -> Parameter {
        match (numbers.is_empty(), blobs.is_empty()) {
            (false, _) => Box::new(numbers),
            (_, false) => Box::new(blobs),
            _ => Box::new(texts),
        }
    };
    columns.into_iter().map(as_array).collect()
}

fn read(row: &tokio_postgres::Row) -> Result<Row> {
    let values = row.columns().iter().enumerate().map(|(at, column)| match *column.type_() {
        Type::INT8 => row.try_get(at).map(Value::Int),
        Type::BYTEA => row.try_get(at).map(Value::Bytes),
        _ => row.try_get(at).map(Value::Text),
    });
    Ok(Row(values.collect::<Result<Vec<_>, _>>().map_err(|_| wrong_type())?.into_iter()))
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else { return Self::Failed(with_causes(&error)) };
        let message = refusal.message().to_owned();
        match *refusal.code() {
            SqlState::DISK_FULL => Self::Full(message),
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => Self::Damaged(message),
            _ => Self::Failed(message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_has_a_schema_of_its_own_with_a_safe_name() {
        assert_eq!(schema_of("default", "my-team"), "kynomesh_default_my-team");
        assert_ne!(schema_of("a_b", "c"), schema_of("a", "b_c"));
        let [first, second] = ["1", "2"].map(|end| schema_of("a", &("b".repeat(60) + end)));
        assert!(first != second && first.len() <= MAX_NAME_BYTES);
        assert!(!schema_of("a", "\"; b").contains(['"', ';']));
    }
}

//! Runs the same SQL on SQLite and on PostgreSQL.

pub(crate) mod connection;
pub(crate) mod postgres;
pub(crate) mod postgres_url;
pub(crate) mod sqlite;

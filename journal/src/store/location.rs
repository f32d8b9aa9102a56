//! Where a store is, and how it is opened.

use std::{fmt, path::Path};

use super::{directory::Directory, schema};
use crate::{
    error::{Result, StoreError},
    keys::Keys,
    settings::Limits,
    sql::{connection::Connection, postgres::Postgres, postgres_url::Server, sqlite::Sqlite},
};

pub(crate) enum Location {
    Directory(Directory),
    Postgres { server: Box<Server>, schema: String },
}

/// A store whose version and key are right.
pub(crate) struct OpenStore {
    pub(crate) sql: Box<dyn Connection + Send>,
    pub(crate) keys: Keys,
}

impl Location {
    /// With `is_suspect`, the whole store is first searched for damage.
    pub(crate) fn open(
        &self,
        key_file: &Path,
        limits: Limits,
        is_suspect: bool,
    ) -> Result<OpenStore> {
        let _opening;
        let mut sql: Box<dyn Connection + Send> = match self {
            Self::Directory(directory) => {
                _opening = directory.opening.lock();
                let file = directory.store_file(key_file);
                let file = file.map_err(|cause| StoreError::Failed(cause.to_string()))?;
                Box::new(Sqlite::open(&file, limits)?)
            }
            Self::Postgres { server, schema } => Box::new(Postgres::connect(server, schema)?),
        };
        let keys = Keys::read(key_file)?;
        if is_suspect {
            sql.check()?;
        }
        schema::prepare(&mut *sql, &keys)?;
        Ok(OpenStore { sql, keys })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Directory(directory) => directory.path.display().fmt(formatter),
            Self::Postgres { schema, .. } => write!(formatter, "PostgreSQL, schema {schema}"),
        }
    }
}

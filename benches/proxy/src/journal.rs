//! A set's journal and its store, on the load's core.

use std::{fs, path::Path};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    postgres::Postgres,
    process::{LOAD_CORE, Process, pinned},
    proxy::{ProxyKind, free_ports},
    testbed::Testbed,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
        }
    }
}

pub(crate) struct Journal {
    pub(crate) process: Process,
    /// The flag that tells a broker or a daemon of it.
    pub(crate) flag: String,
    pub(crate) port: u16,
    postgres: Option<Postgres>,
    _directory: TempDir,
}

impl Journal {
    pub(crate) async fn start(testbed: &Testbed, store: Store, identity: &Path) -> Result<Self> {
        let postgres = if store == Store::Postgres { Some(Postgres::start().await?) } else { None };
        let (directory, [port]) = (TempDir::new()?, free_ports()?);
        let key_file = directory.path().join("key");
        fs::write(&key_file, [b'k'; 32])?;
        let mut journal = pinned(LOAD_CORE, testbed.binary(ProxyKind::ThisBuild));
        // It has room for all tasks, so that none is evicted.
        journal.args(["journal", "--set=s", "--log-level=error", "--max-size=64Gi"]);
        journal.arg(format!("--listen=127.0.0.1:{port}"));
        journal.arg("--identity-dir").arg(identity).arg("--key-file").arg(key_file);
        match &postgres {
            Some(Postgres { database, .. }) => {
                journal.env("KYNOMESH_JOURNAL_POSTGRES_URL", format!("postgres://{database}"))
            }
            None => journal.arg("--dir").arg(directory.path().join("store")),
        };
        let (process, flag) =
            (Process::spawn(&mut journal)?, format!("--journal=127.0.0.1:{port}"));
        Ok(Self { process, flag, port, postgres, _directory: directory })
    }

    /// With that of all PostgreSQL's processes.
    pub(crate) fn cpu_micros(&self) -> Result<f64> {
        let store = self.postgres.as_ref().map_or(Ok(0.0), |it| it.process.tree_cpu_micros())?;
        Ok(self.process.cpu_micros()? + store)
    }
}

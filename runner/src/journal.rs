//! How a local set's journal is started: its flags, its store and its key.
//!
//! Some of these are a Secret's values, and so no type here is `Debug`.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result, ensure};
use kynomesh_api::{AgentSet, Findings, Journal, names};
use tempfile::NamedTempFile;

use crate::{process::Process, run_dir::RunDir, values::ValueSources};

/// The line of an env file that stands in for the Secret of `keySecretName`.
const KEY_VARIABLE: &str = "KYNOMESH_JOURNAL_KEY";
const KEY_BYTES: usize = 32;
/// A webhook of a local set is most likely on this machine.
const LOOPBACK_RANGES: [&str; 2] = ["127.0.0.0/8", "::1/128"];

/// The journal is restarted when these change.
#[derive(Clone, PartialEq)]
pub(crate) struct JournalSettings {
    flags: Vec<String>,
    postgres_url: Option<String>,
    /// Absent if the spec names no Secret, and one is made.
    key: Option<String>,
}

impl JournalSettings {
    /// Absent if the set has no journal.
    pub(crate) fn of(set: &AgentSet, values: &ValueSources) -> Option<Self> {
        // Any faults were reported when the set was read.
        Self::read(&set.spec.journal(), values, &mut Findings::default())
    }

    /// Adds a fault for each value that is missing.
    pub(crate) fn read(
        journal: &Journal,
        values: &ValueSources,
        findings: &mut Findings,
    ) -> Option<Self> {
        if !journal.is_enabled() {
            return None;
        }
        let postgres_url = journal.postgres.as_ref().and_then(|it| {
            let entry = (it.secret_name.as_str(), it.key());
            values.required(
                "spec.journal.postgres",
                entry,
                Journal::POSTGRES_URL_VARIABLE,
                findings,
            )
        });
        let key_path = "spec.journal.keySecretName";
        let key = journal.key_secret_name.as_ref().and_then(|name| {
            values.required(key_path, (name, Journal::KEY_ENTRY), KEY_VARIABLE, findings)
        });
        if key.as_ref().is_some_and(|key| key.len() < KEY_BYTES) {
            findings
                .fault(key_path, format!("its key is too short; give {KEY_BYTES} bytes or more"));
        }
        Some(Self { flags: journal.flags(), postgres_url, key })
    }

    /// Whether a later `up` may find the records of this one.
    pub(crate) fn outlasts(&self, run_dir: &RunDir) -> bool {
        self.postgres_url.is_some() || run_dir.has_state_dir()
    }

    /// Also writes the key's file, unless the journal makes that itself.
    pub(crate) fn process(&self, run_dir: &RunDir) -> Result<Process> {
        let mut command = run_dir.set_command(names::JOURNAL, run_dir.journal.address);
        command.arg("--identity-dir").arg(run_dir.journal_identity_dir()).args(&self.flags);
        command.args(LOOPBACK_RANGES.map(|range| format!("--webhook-range={range}")));
        match &self.postgres_url {
            Some(url) => command.env(Journal::POSTGRES_URL_VARIABLE, url),
            None => command.arg("--dir").arg(run_dir.backend.state.join("journal")),
        };
        let key_file = match &self.key {
            Some(_) => run_dir.backend.run.join("journal-secret.key"),
            None => run_dir.backend.state.join("journal.key"),
        };
        if let Some(key) = &self.key {
            write_key(&key_file, key.as_bytes())?;
        } else if self.postgres_url.is_some() {
            ensure!(
                run_dir.has_state_dir(),
                "spec.journal.postgres needs a key that outlasts this run; \
                 give --state-dir, or set spec.journal.keySecretName"
            );
            make_key_if_missing(&key_file)?;
        }
        command.arg("--key-file").arg(key_file);
        Ok(Process::new(names::JOURNAL.to_owned(), command, &run_dir.cleanup))
    }
}

fn make_key_if_missing(path: &Path) -> Result<()> {
    if fs::exists(path).with_context(|| format!("cannot read {}", path.display()))? {
        return Ok(());
    }
    let mut key = [0; KEY_BYTES];
    aws_lc_rs::rand::fill(&mut key).ok().context("the system gives no random bytes")?;
    write_key(path, &key)
}

fn write_key(path: &Path, key: &[u8]) -> Result<()> {
    let write = || {
        // A temporary file has the mode 0600, and keeps it.
        let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(key)?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failed| failed.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

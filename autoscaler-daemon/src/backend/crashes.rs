//! Under `kynomesh up`: each agent's latest crash, which the runner writes and the daemon reads.

use std::{
    io,
    path::{Path, PathBuf},
};

use kynomesh_os::file;
use serde::{Deserialize, Serialize};

use super::local::read_json;

/// A process that has exited unasked. Its lines may hold secrets, so only the operator gets them.
#[derive(Deserialize, Serialize)]
pub struct Crash {
    /// The replica's name.
    pub replica: String,
    /// The version that the replica was started from.
    pub version: String,
    /// `agent` or `broker`.
    pub container: String,
    /// Its exit code, or 128 plus the signal that has ended it.
    pub code: i32,
    /// Seconds since 1970.
    pub at: i64,
    /// The end of its standard output and error, oldest first.
    pub lines: Vec<String>,
}

impl Crash {
    /// Replaces the agent's earlier one in the run directory.
    pub fn write(&self, run: &Path, agent: &str) -> io::Result<()> {
        file::replace(&path(run, agent), &serde_json::to_vec(self)?)
    }

    pub(crate) fn read(run: &Path, agent: &str) -> io::Result<Option<Self>> {
        read_json(&path(run, agent))
    }
}

fn path(run: &Path, agent: &str) -> PathBuf {
    run.join(format!("{agent}.crash"))
}

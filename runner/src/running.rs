//! Lets another command find the `up`s that this user is running.
//!
//! Each holds a lock on a file in its run directory, which the kernel frees however `up` ends.

use std::{
    env,
    fs::{self, File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use kynomesh_daemon::{LocalBackend, OperatorToken, operator_identity};
use kynomesh_trust::JOURNAL_NAME;
use rustix::process::geteuid;
use tonic::transport::Channel;

use crate::{cleanup::DIRECTORY_PREFIX, ports::HOST, seen_files::SeenFiles};

/// It holds the daemon's port and the journal's.
const LOCK_FILE: &str = "up.lock";

/// Marks the run directory as in use, until the file is dropped.
pub(crate) fn mark_running(
    directory: &Path,
    [daemon_port, journal_port]: [u16; 2],
) -> io::Result<File> {
    let mut file = File::create(directory.join(LOCK_FILE))?;
    file.lock()?;
    write!(file, "{daemon_port} {journal_port}")?;
    Ok(file)
}

/// An `up` that this user is running.
pub struct RunningUp {
    /// It tells this one from the others.
    pub daemon_port: u16,
    journal_port: u16,
    /// The files that it shares with its daemon.
    pub backend: LocalBackend,
}

impl RunningUp {
    /// All that have the same `TMPDIR` as this process, by their ports.
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir(env::temp_dir()).into_iter().flatten().flatten();
        let named =
            entries.filter(|it| it.file_name().to_string_lossy().starts_with(DIRECTORY_PREFIX));
        let mut all: Vec<_> = named.filter_map(|entry| Self::at(entry.path())).collect();
        all.sort_by_key(|up| up.daemon_port);
        all
    }

    /// Whether it has not ended since it was found.
    pub fn is_running(&self) -> bool {
        Self::at(self.backend.run.clone()).is_some()
    }

    /// Whether one of its watched files has an edit of which its agents' statuses say nothing yet.
    pub fn has_unseen_edit(&self) -> bool {
        SeenFiles::are_outdated(&self.backend.run)
    }

    /// A channel to its journal, with the operator's certificate.
    pub fn journal(&self) -> Channel {
        let address = SocketAddr::from((HOST, self.journal_port)).to_string();
        operator_identity(&self.backend.run).channel_to(&address, JOURNAL_NAME)
    }

    /// The link to its dashboard, which holds a secret.
    pub fn dashboard_link(&self) -> Option<String> {
        let daemon = SocketAddr::from((HOST, self.daemon_port));
        Some(OperatorToken::read(&self.backend.run)?.link(&format!("http://{daemon}")))
    }

    /// Anybody can make a directory of such a name, and root could enter another user's.
    fn at(run: PathBuf) -> Option<Self> {
        fs::symlink_metadata(&run)
            .ok()
            .filter(|it| it.is_dir() && it.uid() == geteuid().as_raw())?;
        let file = File::open(run.join(LOCK_FILE)).ok()?;
        let Err(TryLockError::WouldBlock) = file.try_lock_shared() else { return None };
        let ports = io::read_to_string(file).ok()?;
        let (daemon_port, journal_port) = ports.split_once(' ')?;
        let (daemon_port, journal_port) = (daemon_port.parse().ok()?, journal_port.parse().ok()?);
        Some(Self { daemon_port, journal_port, backend: LocalBackend { state: run.clone(), run } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_that_an_up_has_left_behind_is_not_found() {
        let [live, left] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let _lock = mark_running(live.path(), [9432, 1]).unwrap();
        fs::write(left.path().join(LOCK_FILE), "9432 1").unwrap();
        let ports = [&live, &left].map(|it| Some(RunningUp::at(it.path().into())?.daemon_port));
        assert_eq!(ports, [Some(9432), None]);
    }
}

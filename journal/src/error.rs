//! Why the journal does not start, or cannot use its store.

use std::{io, net::SocketAddr, path::PathBuf};

use kynomesh_trust::IdentityError;

/// Why a journal did not start, or a backup was not made.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The port could not be bound.
    #[error("cannot listen on {0}: {1}; choose another address")]
    Listen(SocketAddr, io::Error),
    /// Its certificate cannot be used.
    #[error(transparent)]
    Identity(#[from] IdentityError),
    /// The directory cannot be made or written.
    #[error("cannot keep the journal in {0}: {1}; choose a directory that this user can write")]
    Directory(PathBuf, io::Error),
    /// Another journal has the directory.
    #[error("another process keeps its journal in {0}; stop it, or choose another directory")]
    InUse(PathBuf),
    /// The key file is missing or too short.
    #[error("{0}")]
    Key(String),
    /// The database's URL is malformed. The text never holds the URL, which may have a password.
    #[error("cannot use the PostgreSQL URL: {0}; write postgresql://USER:PASSWORD@HOST/DATABASE")]
    Url(String),
    /// The store could not be copied.
    #[error("cannot back up the journal in {0} to {1}: {2}")]
    Backup(PathBuf, PathBuf, String),
    /// The system refused a thread or a signal handler.
    #[error("cannot start the journal: {0}")]
    System(#[from] io::Error),
}

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("it is full ({0}); make room on its disk, or lower the journal's maximum size")]
    Full(String),
    #[error("it is damaged ({0}); restore a backup, or move it away to start with an empty one")]
    Damaged(String),
    #[error(
        "it has version {found}, from a newer release, and this one reads up to {known}; \
         run the newer release, or move the store away"
    )]
    Newer { found: i64, known: i64 },
    #[error("it was made with another key; put that key back, or move the store away")]
    OtherKey,
    #[error("{0}")]
    Failed(String),
}

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// An error and all its causes, on one line.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! Why a broker does not start.

use std::{io, net::SocketAddr, path::PathBuf, time::Duration};

use kynomesh_trust::IdentityError;

use crate::{config::AgentAddress, net::TlsError};

/// Why a broker did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A port could not be bound.
    #[error("cannot listen on {address}: {cause}; choose another address with {flag}")]
    Listen {
        /// The flag that sets the address.
        flag: &'static str,
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },
    /// The control socket could not be bound.
    #[error("cannot make the socket {}: {}; choose another path with --control-socket", .0.display(), .1)]
    ControlSocket(PathBuf, io::Error),
    /// The file of the tasks' owners cannot be read or written.
    #[error("cannot keep the tasks' owners in {}: {}; choose another path with --owners-file", .0.display(), .1)]
    OwnersFile(PathBuf, io::Error),
    /// There is no control socket beside which that file could lie.
    #[error("--isolate-tasks needs a place for the tasks' owners; give one with --owners-file")]
    NoOwnersFile,
    /// The certificate or its key is unusable.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The certificate for the daemon is unusable.
    #[error(transparent)]
    Identity(#[from] IdentityError),
    /// The broker would call itself.
    #[error(
        "the agent's address {0} is the broker's own; give the port on which the agent listens"
    )]
    Loop(AgentAddress),
    /// A drain would have no time for its calls.
    #[error(
        "--propagation-seconds must end before the drain's deadline at {0:?}; lower it, or raise --grace-seconds"
    )]
    Propagation(Duration),
    /// No longer returned: a broker that cannot export traces logs a warning, and serves.
    #[error("cannot export traces: {0}; check the OTEL_* variables")]
    Traces(tower::BoxError),
    /// The system refused a thread, a descriptor or a signal handler.
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

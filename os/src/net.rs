//! Accepts TCP connections, for every server in kynomesh that has its own accept loop, and makes
//! room for them.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tracing::warn;

/// The pause after a failed accept. Without it, running out of file descriptors would cause a busy
/// loop.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Waits for the next connection, and retries after any error.
///
/// A connection that the client has already aborted is skipped. Any other error is logged, and
/// followed by [`ACCEPT_PAUSE`].
///
/// This is cancel-safe: dropping the future never loses an accepted connection.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(connection) => return connection,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// Raises this process's limit on open files towards `wanted`, as far as is allowed. Returns how
/// many of those it may now open.
pub fn raise_open_file_limit(wanted: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < wanted) {
        let current = Some(maximum.map_or(wanted, |maximum| maximum.min(wanted)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
    getrlimit(Resource::Nofile).current.map_or(wanted, |current| current.min(wanted))
}

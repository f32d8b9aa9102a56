//! Accepts TCP connections, for every server in kynomesh that has its own accept loop.

use std::{io::ErrorKind, net::SocketAddr, time::Duration};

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

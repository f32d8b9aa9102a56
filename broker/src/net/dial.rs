//! Opens connections to the agent, to siblings and to the daemon.

use std::{io, time::Duration};

use kynomesh_trust::Identity;
use tokio::{
    net::{TcpStream, UnixStream},
    time::{sleep, timeout},
};

use super::{socket::Io, unix_connection::UnixConnection};
use crate::config::{AgentAddress, limits};

/// The pause before trying again a Unix socket whose backlog is full.
const BACKLOG_PAUSE: Duration = Duration::from_millis(10);
/// How long a stopping agent may go on listening after it has ended its streams.
const AGENT_EXIT_TIME: Duration = Duration::from_millis(250);

/// A plaintext connection.
pub(crate) async fn connect(address: &AgentAddress) -> io::Result<Box<dyn Io>> {
    timeout(limits::CONNECT_TIME, dial(address)).await?
}

/// A connection with mutual TLS, to a server that proves to be `server_name`.
pub(crate) async fn connect_tls(
    address: &AgentAddress,
    identity: &Identity,
    server_name: &str,
) -> io::Result<Box<dyn Io>> {
    Ok(Box::new(identity.handshake(server_name, connect(address).await?).await?))
}

/// Whether an agent that has just ended a stream is still there, and did not do so in order to stop.
pub(crate) async fn is_still_listening(agent: &AgentAddress) -> bool {
    sleep(AGENT_EXIT_TIME).await;
    connect(agent).await.is_ok()
}

async fn dial(address: &AgentAddress) -> io::Result<Box<dyn Io>> {
    match address {
        AgentAddress::Tcp { host, port } => {
            let stream = TcpStream::connect((host.trim_matches(['[', ']']), *port)).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream))
        }
        AgentAddress::Unix(path) => loop {
            // Where TCP waits for room in the backlog, a Unix socket fails at once.
            match UnixStream::connect(path).await {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    sleep(BACKLOG_PAUSE).await
                }
                stream => return Ok(Box::new(UnixConnection::new(stream?)?)),
            }
        },
    }
}

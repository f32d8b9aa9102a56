//! The ports of a local set.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, UdpSocket},
    ops::Range,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use kynomesh_proto::ports;
use tokio::net::TcpListener;

pub(crate) const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// The ports for child processes. A child binds its port some time after it is chosen, so this
/// range is below the one that the system uses for outgoing connections.
const CHILD_PORTS: Range<u16> = 10_000..32_768;

/// The flags for the set's two fixed ports.
#[derive(clap::Args, Clone, Copy)]
pub struct Ports {
    /// The entry agent's port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = ports::BROKER)]
    port: u16,
    /// The port for the daemon's pages and metrics; 0 takes a free one
    #[arg(long, value_name = "PORT", default_value_t = ports::DAEMON)]
    daemon_port: u16,
}

impl Ports {
    pub(crate) async fn bind_entry(self) -> Result<TcpListener> {
        TcpListener::bind((HOST, self.port)).await.with_context(|| taken(self.port, "--port"))
    }

    pub(crate) fn for_daemon(self) -> Result<ReservedPort> {
        match self.daemon_port {
            0 => Ok(ReservedPort::any()?),
            port => ReservedPort::new(port).with_context(|| taken(port, "--daemon-port")),
        }
    }
}

fn taken(port: u16, flag: &str) -> String {
    format!("cannot listen on {HOST}:{port}; choose another with {flag}")
}

/// A TCP port for a child, which no other `kynomesh up` chooses while this exists.
///
/// The child has to bind the port itself, so it is free before that and between restarts. What is
/// held is the UDP port of the same number, which every `up` takes first.
pub(crate) struct ReservedPort {
    pub(crate) address: SocketAddr,
    _lock: UdpSocket,
}

impl ReservedPort {
    /// One that no other child was given lately.
    pub(crate) fn any() -> io::Result<Self> {
        static NEXT: LazyLock<AtomicUsize> =
            LazyLock::new(|| fastrand::usize(..CHILD_PORTS.len()).into());
        let next = |_| CHILD_PORTS.start + (NEXT.fetch_add(1, Relaxed) % CHILD_PORTS.len()) as u16;
        let is_taken = |result: &io::Result<Self>| {
            result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
        };
        let found = CHILD_PORTS.map(next).map(Self::new).find(|result| !is_taken(result));
        found.unwrap_or_else(|| Err(io::Error::other("no port is free")))
    }

    fn new(port: u16) -> io::Result<Self> {
        let address = SocketAddr::from((HOST, port));
        let lock = UdpSocket::bind(address)?;
        std::net::TcpListener::bind(address)?;
        Ok(Self { address, _lock: lock })
    }
}

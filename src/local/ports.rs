//! The ports of a local set.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    ops::Range,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use anyhow::{Context, Result};
use kynomesh_proto::ports;
use tokio::net::TcpListener;

pub(super) const HOST: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// The ports for child processes. A child binds its port some time after it is chosen, so this
/// range is below the one that the system uses for outgoing connections.
const CHILD_PORTS: Range<u16> = 10_000..32_768;

#[derive(clap::Args, Clone, Copy)]
pub(crate) struct Ports {
    /// The entry agent's port on 127.0.0.1; 0 takes a free one
    #[arg(long, default_value_t = ports::BROKER)]
    port: u16,
    /// The port for the daemon's pages and metrics; 0 takes a free one
    #[arg(long, value_name = "PORT", default_value_t = ports::DAEMON)]
    daemon_port: u16,
}

impl Ports {
    pub(super) async fn bind_entry(self) -> Result<TcpListener> {
        bind(self.port, "--port").await
    }

    pub(super) async fn for_daemon(self) -> Result<SocketAddr> {
        match self.daemon_port {
            0 => Ok(free_address()?),
            port => Ok(bind(port, "--daemon-port").await?.local_addr()?),
        }
    }
}

async fn bind(port: u16, flag: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind((HOST, port)).await;
    listener.with_context(|| format!("cannot listen on {HOST}:{port}; choose another with {flag}"))
}

/// An address that nothing listens on, and that no other child was given lately.
pub(super) fn free_address() -> io::Result<SocketAddr> {
    static NEXT: LazyLock<AtomicUsize> =
        LazyLock::new(|| fastrand::usize(..CHILD_PORTS.len()).into());
    let next = |_| CHILD_PORTS.start + (NEXT.fetch_add(1, Relaxed) % CHILD_PORTS.len()) as u16;
    let mut addresses = CHILD_PORTS.map(next).map(|port| SocketAddr::from((HOST, port)));
    let found = addresses.find(|address| std::net::TcpListener::bind(address).is_ok());
    found.ok_or_else(|| io::Error::other("no port is free"))
}

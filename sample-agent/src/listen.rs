//! Where the sample agent listens: on ports, or in a pod on the Kynomesh SDK's sockets.

use std::{
    fs::{self, Permissions},
    io,
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use anyhow::{Context, Result};
use axum::{Router, serve::ListenerExt};
use tokio::net::{TcpListener, UnixListener};

/// Where it listens.
pub enum Address {
    /// A TCP port.
    Tcp(SocketAddr),
    /// A socket, as the Kynomesh SDK has in a pod.
    Unix(PathBuf),
}

pub(crate) enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub(crate) async fn bind(address: &Address, variable: &str) -> Result<Self> {
        match address {
            Address::Tcp(address) => {
                let listener = TcpListener::bind(address).await.map(Self::Tcp);
                listener.with_context(|| format!("cannot listen on {address} ({variable})"))
            }
            Address::Unix(path) => {
                // A socket file may be left from the container's last run.
                let _ = fs::remove_file(path);
                let listener = UnixListener::bind(path).map(Self::Unix);
                let listener =
                    listener.with_context(|| format!("cannot listen on {}", path.display()))?;
                fs::set_permissions(path, Permissions::from_mode(0o660))?;
                Ok(listener)
            }
        }
    }

    /// The address for the card. Callers cannot use a Unix socket, so it gives the broker's port.
    pub(crate) fn authority(&self) -> io::Result<String> {
        match self {
            Self::Tcp(listener) => Ok(listener.local_addr()?.to_string()),
            Self::Unix(_) => Ok(format!("localhost:{}", kynomesh_proto::ports::BROKER)),
        }
    }

    pub(crate) async fn serve(self, routes: Router) -> io::Result<()> {
        match self {
            Self::Tcp(listener) => {
                axum::serve(listener.tap_io(|it| drop(it.set_nodelay(true))), routes).await
            }
            Self::Unix(listener) => axum::serve(listener, routes).await,
        }
    }
}

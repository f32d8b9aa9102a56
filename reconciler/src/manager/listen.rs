//! Binds the controller's ports.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use tracing::info;

use super::error::StartError;

/// Binds a port. An empty host means every interface, on both IPv4 and IPv6 where there is IPv6.
pub(super) fn listen(
    field: &'static str,
    (host, port): (&str, u16),
) -> Result<TcpListener, StartError> {
    let any: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    let bound =
        if host.is_empty() { TcpListener::bind(&any[..]) } else { TcpListener::bind((host, port)) };
    let listener = bound.map_err(|cause| StartError::Listen(field, port, cause))?;
    listener.set_nonblocking(true)?;
    info!(field, address = %listener.local_addr()?, "listening");
    Ok(listener)
}

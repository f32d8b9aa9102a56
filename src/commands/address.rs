//! Defaults and parsing for the flags that take a socket address.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

pub(super) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Parses `HOST:PORT`. The host may be a name, and then its IPv4 address is preferred.
pub(super) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(Iterator::min);
    address.ok_or("write HOST:PORT, such as 127.0.0.1:8490, or 0.0.0.0:8490 for every interface")
}

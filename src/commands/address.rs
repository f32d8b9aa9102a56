//! Defaults and parsing for the flags that take an address.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use reqwest::Url;

pub(super) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

/// Parses `HOST:PORT`. The host may be a name, and then its IPv4 address is preferred. With no
/// host it means every interface, on both IPv4 and IPv6 where there is IPv6.
pub(super) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.strip_prefix(':').map(str::parse) {
        Some(Ok(port)) if has_ipv6() => Some((Ipv6Addr::UNSPECIFIED, port).into()),
        Some(Ok(port)) => Some((Ipv4Addr::UNSPECIFIED, port).into()),
        _ => text.to_socket_addrs().ok().and_then(Iterator::min),
    };
    address.ok_or("write HOST:PORT, such as 127.0.0.1:8490, or :8490 for every interface")
}

/// Parses a URL, whose scheme may be left out.
pub(super) fn http_url(text: &str) -> Result<Url, &'static str> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{text}")).ok();
    url.filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or("write it like http://127.0.0.1:9432")
}

fn has_ipv6() -> bool {
    TcpListener::bind((Ipv6Addr::UNSPECIFIED, 0)).is_ok()
}

/// For an argument that may be something else: it is a URL if it has a scheme, or is a `HOST:PORT`.
pub(super) fn written_like_url(text: &str) -> Option<Url> {
    let url = http_url(text).ok().filter(|_| !text.contains(char::is_whitespace))?;
    (text.contains("://") || url.port().is_some()).then_some(url)
}

/// Whether it leads to this machine.
pub(super) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kubelet writes a pod's address into `$(POD_IP):8492` with no brackets.
    #[test]
    fn an_ipv6_address_needs_no_brackets() {
        assert_eq!(socket_address("fd00::1:8492"), Ok("[fd00::1]:8492".parse().unwrap()));
    }
}

//! The other end of an accepted connection.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
};

use http::HeaderValue;
use kynomesh_a2a::Caller;

use super::{fault::Fault, listener::ConnectionPermit};

/// Each request carries this as an extension. The connection counts as open while it lives.
pub(crate) struct Client {
    pub(crate) ip: IpAddr,
    /// The same as text, made once for all of its requests.
    pub(crate) ip_header: HeaderValue,
    /// The broker's address that it connected to.
    pub(crate) local_address: SocketAddr,
    pub(crate) uses_tls: bool,
    /// Present if it is a broker that carries its own agent's calls, and has proved that agent's name.
    pub(crate) agent: Option<Arc<Caller>>,
    /// The error that each of its requests gets, if the connection itself is not allowed.
    pub(crate) refusal: Option<Fault>,
    pub(super) _permit: Option<ConnectionPermit>,
}

impl Client {
    /// Stands for the client of a request that the broker has made itself.
    pub(super) const fn none() -> Self {
        let ip = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
        Self {
            ip,
            ip_header: HeaderValue::from_static("0.0.0.0"),
            local_address: SocketAddr::new(ip, 0),
            uses_tls: false,
            agent: None,
            refusal: None,
            _permit: None,
        }
    }
}

//! Finds a connection that has room for a request, and sends the request on it.

use std::{cell::RefCell, io, mem, rc::Rc, time::Duration};

use http::{HeaderValue, Uri, Version, header, uri::Scheme};
use kynomesh_a2a::headers::is_grpc;
use kynomesh_trust::{self as trust, Identity};
use tokio::{sync::Mutex, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{connection::Connection, exchange::Exchange};
use crate::{
    config::{AgentAddress, limits},
    net::{self, Fault, ProxyError, ProxyResult, Request},
};

pub(crate) struct Http2Client {
    connections: RefCell<Vec<Rc<Connection>>>,
    /// Held while connecting, so that a burst of calls shares the new connection.
    connecting: Mutex<()>,
    /// Present if the server is a broker: our own identity, and the name that it has to prove.
    mutual_tls: Option<(Identity, String)>,
    /// The most that connecting to a broker may take, with the handshake.
    connect_time: Duration,
    drain_deadline: CancellationToken,
}

impl Http2Client {
    pub(crate) fn for_agent(drain_deadline: CancellationToken) -> Self {
        Self {
            connections: RefCell::default(),
            connecting: Mutex::default(),
            mutual_tls: None,
            connect_time: limits::CONNECT_TIME,
            drain_deadline,
        }
    }

    pub(crate) fn for_broker_of(
        agent: &str,
        own: Identity,
        connect_time: Duration,
        drain_deadline: CancellationToken,
    ) -> Self {
        Self {
            mutual_tls: Some((own, trust::broker_name(agent))),
            connect_time,
            ..Self::for_agent(drain_deadline)
        }
    }

    pub(crate) async fn send(&self, address: &AgentAddress, mut request: Request) -> ProxyResult {
        prepare(&mut request, address);
        for _ in 0..limits::SEND_ATTEMPTS {
            let connection = match self.find(address) {
                Some(connection) => connection,
                None => match Box::pin(self.connect(address)).await {
                    Ok(connection) => connection,
                    Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                        let fault = ProxyError::unsent(Fault::GrpcNotServed, request.into_body());
                        return Err(fault.caused_by(error));
                    }
                    Err(error) => return Err(self.unsent(request).caused_by(error)),
                },
            };
            if let Some(sender) = connection.sender() {
                let (exchange, head) = Exchange::begin(connection, sender, request)?;
                return exchange.reply(head).await;
            }
        }
        Err(self.unsent(request).caused_by("it closes each connection at once"))
    }

    /// Whether it has ever had a connection.
    pub(crate) fn has_connected(&self) -> bool {
        !self.connections.borrow().is_empty()
    }

    fn unsent(&self, request: Request) -> ProxyError {
        let is_too_late = self.drain_deadline.is_cancelled();
        let fault = if is_too_late { Fault::DrainDeadlineUnsent } else { Fault::AgentUnreachable };
        ProxyError::unsent(fault, request.into_body())
    }

    fn find(&self, address: &AgentAddress) -> Option<Rc<Connection>> {
        self.connections.borrow().iter().find(|it| it.has_room() && it.address == *address).cloned()
    }

    async fn connect(&self, address: &AgentAddress) -> io::Result<Rc<Connection>> {
        let _connecting = timeout(limits::CONNECT_TIME, self.connecting.lock()).await?;
        if let Some(connection) = self.find(address) {
            return Ok(connection);
        }
        let io = match &self.mutual_tls {
            _ if self.drain_deadline.is_cancelled() => return Err(io::ErrorKind::TimedOut.into()),
            Some((own, name)) => {
                let io = net::connect_tls(address, own, name);
                timeout(self.connect_time, io).await??
            }
            None => net::connect(address).await?,
        };
        let is_remote = self.mutual_tls.is_some();
        let connection = Connection::open(io, address, is_remote, &self.drain_deadline).await?;
        let mut connections = self.connections.borrow_mut();
        connections.retain(|it| it.address == *address && it.sender().is_some());
        connections.push(connection.clone());
        Ok(connection)
    }
}

/// Puts a request of any version in the form of HTTP/2, which has the host in the URI.
fn prepare(request: &mut Request, address: &AgentAddress) {
    *request.version_mut() = Version::HTTP_2;
    if is_grpc(request.headers()) {
        request.headers_mut().insert(header::TE, HeaderValue::from_static("trailers"));
    }
    let host = request.headers_mut().remove(header::HOST);
    let mut uri = mem::take(request.uri_mut()).into_parts();
    uri.scheme = Some(Scheme::HTTP);
    uri.authority = (uri.authority)
        .or_else(|| host?.as_bytes().try_into().ok())
        .or_else(|| address.authority().try_into().ok());
    *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
}

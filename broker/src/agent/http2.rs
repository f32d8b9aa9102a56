//! One worker's HTTP/2 connections to the agent, which carry gRPC.

use std::{cell::RefCell, io, rc::Rc, sync::Arc, time::Duration};

use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper::rt::Executor;
use hyper_util::rt::{TokioIo, TokioTimer};
use kynomesh_proto::trust;
use tokio::{sync::Mutex, time::timeout};
use tokio_rustls::TlsConnector;

use super::{AgentAddress, UntilCut};
use crate::{
    Membership, limits,
    listener::{Io, Socket},
    request_body::RequestBody,
};

/// Calls on one connection. Every server should allow this many (RFC 9113, section 6.5.2), and a
/// call past a server's limit would wait unseen behind streams that may never end.
const STREAMS: usize = 100;
/// HTTP/2's largest. Callers share a connection, and slow readers must not starve the others.
const CONNECTION_WINDOW: u32 = u32::MAX >> 1;

/// Between pings to a sibling, and for the answer to one. Its machine may vanish.
const PING_TIME: Duration = Duration::from_secs(10);

/// A connection. Each call on it holds a reference, so the count of those is its load.
pub(super) struct Link {
    pub(super) sender: SendRequest<RequestBody>,
    address: AgentAddress,
}

#[derive(Default)]
pub(super) struct Pool {
    links: RefCell<Vec<Rc<Link>>>,
    /// Held while connecting, so that a burst of calls shares the new connection.
    connecting: Mutex<()>,
    /// For a sibling.
    tls: Option<Membership>,
}

impl Pool {
    pub(super) fn with_tls(tls: Option<Membership>) -> Self {
        Self { tls, ..Self::default() }
    }

    /// A connection to `address` that has room for a call.
    pub(super) fn find(&self, address: &AgentAddress) -> Option<Rc<Link>> {
        let links = self.links.borrow();
        let has_room =
            |link: &&Rc<Link>| Rc::strong_count(link) <= STREAMS && !link.sender.is_closed();
        links.iter().filter(has_room).find(|link| link.address == *address).cloned()
    }

    pub(super) async fn connect(
        &self,
        address: &AgentAddress,
        executor: &UntilCut,
    ) -> io::Result<Rc<Link>> {
        let _connecting = timeout(limits::CONNECT_TIME, self.connecting.lock()).await?;
        if let Some(link) = self.find(address) {
            return Ok(link);
        }
        let mut builder = Builder::new(executor.clone());
        let io = match &self.tls {
            Some(own) => {
                builder
                    .timer(TokioTimer::new())
                    .keep_alive_interval(PING_TIME)
                    .keep_alive_timeout(PING_TIME);
                timeout(limits::SIBLING_CONNECT_TIME, connect_to_sibling(address, own)).await??
            }
            None => address.connect().await?,
        };
        let io = TokioIo::new(Socket::http2(io));
        builder
            .initial_stream_window_size(limits::H2_STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(limits::HEAD_BYTES)
            .max_header_list_size(limits::HEAD_BYTES as u32);
        let (sender, connection): (_, Connection<_, _, _>) =
            builder.handshake(io).await.map_err(io::Error::other)?;
        executor.execute(connection);

        let link = Rc::new(Link { sender, address: address.clone() });
        let mut links = self.links.borrow_mut();
        links.retain(|link| link.address == *address && !link.sender.is_closed());
        links.push(link.clone());
        Ok(link)
    }
}

/// It has to prove that it is a broker of the same agent.
async fn connect_to_sibling(address: &AgentAddress, own: &Membership) -> io::Result<Box<dyn Io>> {
    let tls = TlsConnector::from(Arc::new(own.identity.client().map_err(io::Error::other)?));
    let name = trust::broker_name(&own.agent).try_into().map_err(io::Error::other)?;
    Ok(Box::new(tls.connect(name, address.connect().await?).await?))
}

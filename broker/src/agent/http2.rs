//! One worker's HTTP/2 connections to the agent, which carry gRPC.

use std::{cell::RefCell, io, rc::Rc};

use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;

use super::{AgentAddress, UntilCut};
use crate::{limits, listener::Socket, request_body::RequestBody};

/// Calls on one connection. Every server should allow this many (RFC 9113, section 6.5.2), and a
/// call past a server's limit would wait unseen behind streams that may never end.
const STREAMS: usize = 100;
/// HTTP/2's largest. Callers share a connection, and slow readers must not starve the others.
const CONNECTION_WINDOW: u32 = u32::MAX >> 1;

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
}

impl Pool {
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
        let _connecting =
            tokio::time::timeout(limits::CONNECT_TIME, self.connecting.lock()).await?;
        if let Some(link) = self.find(address) {
            return Ok(link);
        }
        let io = TokioIo::new(Socket::http2(address.connect().await?));
        let mut builder = Builder::new(executor.clone());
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

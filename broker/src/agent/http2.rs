//! One worker's HTTP/2 connections to the agent, which carry gRPC.

use std::{
    cell::RefCell,
    error::Error,
    io,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{Request, Uri, Version, header, uri::Scheme};
use http_body::{Body, Frame, SizeHint};
use hyper::{
    body::Incoming,
    client::conn::http2::{Builder, Connection, SendRequest},
    rt::Executor,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use kynomesh_proto::trust;
use tokio::{sync::Mutex, task, time::timeout};
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::AgentAddress;
use crate::{
    Membership,
    fault::Fault,
    limits,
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
    executor: UntilCut,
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

        let link = Rc::new(Link { sender, address: address.clone(), executor: executor.clone() });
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

/// HTTP/2 has the host in the URI.
pub(super) fn address(request: &mut Request<RequestBody>, address: &AgentAddress) {
    *request.version_mut() = Version::HTTP_2;
    request.headers_mut().remove(header::HOST);
    let mut uri = std::mem::take(request.uri_mut()).into_parts();
    uri.scheme = Some(Scheme::HTTP);
    uri.authority = uri.authority.or_else(|| address.authority().try_into().ok());
    *request.uri_mut() = Uri::from_parts(uri).unwrap_or_default();
}

/// Runs HTTP/2 connections to the agent until a drain's deadline. Ending them fails every call
/// that is left, by the same path as when the agent dies.
#[derive(Clone)]
pub(super) struct UntilCut(pub(super) CancellationToken);

impl UntilCut {
    pub(super) fn is_cut(&self) -> bool {
        self.0.is_cancelled()
    }

    pub(super) fn blame(&self, error: &hyper::Error) -> Fault {
        let source = error.source();
        let reset = source.and_then(|source| source.downcast_ref::<h2::Error>());
        if self.is_cut() {
            Fault::DrainDeadline
        } else if let Some(of_the_body) = source.and_then(<dyn Error>::downcast_ref) {
            *of_the_body
        } else if error.is_user() && source.is_some_and(<dyn Error>::is::<hyper::Error>) {
            // The caller's own body failed.
            Fault::BadRequest
        } else if reset.is_some_and(was_not_taken) {
            Fault::AgentUnreachable
        } else if reset.is_some_and(|r| {
            r.is_remote() && r.is_reset() && r.reason() == Some(h2::Reason::CANCEL)
        }) {
            Fault::AgentCancelled
        } else {
            Fault::AgentFailed
        }
    }
}

/// Whether the server has said that it did nothing with a stream (RFC 9113, section 8.7).
fn was_not_taken(error: &h2::Error) -> bool {
    let reason = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(reason)
}

impl<F: Future + 'static> Executor<F> for UntilCut {
    fn execute(&self, future: F) {
        task::spawn_local(futures::future::select(
            Box::pin(self.0.clone().cancelled_owned()),
            Box::pin(future),
        ));
    }
}

/// A reply's body, which holds its place on the connection.
pub(super) struct Reply {
    pub(super) body: Incoming,
    pub(super) link: Rc<Link>,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let piece = ready!(Pin::new(&mut self.body).poll_frame(cx));
        Poll::Ready(piece.map(|piece| {
            piece.map_err(|error| {
                debug!(?error, "the agent's reply broke off");
                match self.link.executor.blame(&error) {
                    Fault::AgentUnreachable => Fault::AgentFailed,
                    fault => fault,
                }
            })
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

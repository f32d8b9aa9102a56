//! An HTTP/2 client, for gRPC to the agent and for any call to a sibling.

use std::{cell::RefCell, error::Error, io, mem, rc::Rc, time::Duration};

use http::{HeaderValue, Uri, Version, header, uri::Scheme};
use http_body_util::BodyExt;
use hyper::{
    client::conn::http2::{self, Builder, SendRequest},
    rt::Executor,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use kynomesh_a2a::headers::is_grpc;
use kynomesh_proto::trust;
use tokio::{
    sync::{Mutex, oneshot},
    task,
    time::timeout,
};
use tokio_util::{io::InspectReader, sync::CancellationToken};
use tonic::Status;
use tracing::debug;

use crate::{
    config::{AgentAddress, Membership, limits},
    net::{self, Fault, Io, ProxyError, ProxyResult, ReplyBody, Request, RequestBody, Socket},
};

/// Calls on one connection. Every server should allow this many (RFC 9113, section 6.5.2), and a
/// call past a server's limit would wait unseen behind streams that may never end.
const STREAMS: usize = 100;
/// HTTP/2's largest. Callers share a connection, and slow readers must not starve the others.
const CONNECTION_WINDOW: u32 = u32::MAX >> 1;
/// Between pings to a sibling, and for the answer to one. Its machine may vanish.
const PING_TIME: Duration = Duration::from_secs(10);
/// How long a new connection waits for the server's first byte. After that the server is taken to
/// be busy, and calls are sent.
const FIRST_BYTE_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Http2Client {
    connections: RefCell<Vec<Rc<Connection>>>,
    /// Held while connecting, so that a burst of calls shares the new connection.
    connecting: Mutex<()>,
    /// Present if the server is a sibling, which is reached over mutual TLS.
    membership: Option<Membership>,
    executor: UntilDrainDeadline,
}

/// Each call on it holds a reference, so the count of those is its load.
struct Connection {
    sender: SendRequest<RequestBody>,
    address: AgentAddress,
    executor: UntilDrainDeadline,
}

impl Http2Client {
    pub(super) fn for_agent(drain_deadline: CancellationToken) -> Self {
        Self {
            connections: RefCell::default(),
            connecting: Mutex::default(),
            membership: None,
            executor: UntilDrainDeadline(drain_deadline),
        }
    }

    pub(crate) fn for_sibling(own: Membership, drain_deadline: CancellationToken) -> Self {
        Self { membership: Some(own), ..Self::for_agent(drain_deadline) }
    }

    pub(crate) async fn send(&self, address: &AgentAddress, mut request: Request) -> ProxyResult {
        prepare(&mut request, address);
        for _ in 0..limits::SEND_ATTEMPTS {
            if self.executor.0.is_cancelled() {
                break;
            }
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
            let mut error = match connection.sender.clone().try_send_request(request).await {
                // The body holds the connection, so the call counts as its load until the end.
                Ok(reply) => {
                    let to_fault = move |error| connection.fault_of_body(&error);
                    return Ok(reply.map(|body| ReplyBody::new(body.map_err(to_fault))));
                }
                Err(error) => error,
            };
            // hyper returns a request only if it wrote none of it.
            request = error.take_message().ok_or_else(|| {
                ProxyError::from(self.executor.fault_of(error.error())).caused_by(error.error())
            })?;
        }
        Err(self.unsent(request).caused_by("it closes each connection at once"))
    }

    fn unsent(&self, request: Request) -> ProxyError {
        let fault = if self.executor.0.is_cancelled() {
            Fault::DrainDeadlineUnsent
        } else {
            Fault::AgentUnreachable
        };
        ProxyError::unsent(fault, request.into_body())
    }

    /// A connection to `address` that has room for a call.
    fn find(&self, address: &AgentAddress) -> Option<Rc<Connection>> {
        let has_room =
            |it: &&Rc<Connection>| Rc::strong_count(it) <= STREAMS && !it.sender.is_closed();
        self.connections.borrow().iter().filter(has_room).find(|it| it.address == *address).cloned()
    }

    async fn connect(&self, address: &AgentAddress) -> io::Result<Rc<Connection>> {
        let _connecting = timeout(limits::CONNECT_TIME, self.connecting.lock()).await?;
        if let Some(connection) = self.find(address) {
            return Ok(connection);
        }
        let mut builder = Builder::new(self.executor.clone());
        builder
            .initial_stream_window_size(limits::H2_STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(limits::HEAD_BYTES)
            .max_header_list_size(limits::HEAD_BYTES as u32);
        let io = match &self.membership {
            Some(own) => {
                builder
                    .timer(TokioTimer::new())
                    .keep_alive_interval(PING_TIME)
                    .keep_alive_timeout(PING_TIME);
                // It has to prove that it is a broker of the same agent.
                let io = net::connect_tls(address, &own.identity, trust::broker_name(&own.agent));
                timeout(limits::SIBLING_CONNECT_TIME, io).await??
            }
            None => net::connect(address).await?,
        };
        let (io, first_byte) = watch_first_byte(io);
        let (sender, driver): (_, http2::Connection<_, _, _>) = builder
            .handshake(TokioIo::new(Socket::outbound_http2(io)))
            .await
            .map_err(io::Error::other)?;
        self.executor.execute(driver);
        // An HTTP/2 server begins with the length of its settings, whose first byte is 0. An
        // HTTP/1.1 server answers the preface with an error in text.
        match timeout(FIRST_BYTE_TIME, first_byte).await {
            Ok(Ok(0)) | Err(_) => {}
            Ok(Ok(_)) => return Err(io::Error::new(io::ErrorKind::Unsupported, "no HTTP/2 there")),
            Ok(Err(_)) => return Err(io::Error::other("it closes each connection at once")),
        }

        let executor = self.executor.clone();
        let connection = Rc::new(Connection { sender, address: address.clone(), executor });
        let mut connections = self.connections.borrow_mut();
        connections.retain(|it| it.address == *address && !it.sender.is_closed());
        connections.push(connection.clone());
        Ok(connection)
    }
}

impl Connection {
    fn fault_of_body(&self, error: &hyper::Error) -> Fault {
        debug!(?error, "the agent's reply broke off");
        match self.executor.fault_of(error) {
            // The reply has begun, so the call was sent whatever the server now says.
            Fault::AgentUnreachable => Fault::AgentFailed,
            fault => fault,
        }
    }
}

/// The receiver gets the first byte that is read, or an error if the connection closes before one.
fn watch_first_byte(io: Box<dyn Io>) -> (Box<dyn Io>, oneshot::Receiver<u8>) {
    let (sender, receiver) = oneshot::channel();
    let mut sender = Some(sender);
    let on_read = move |bytes: &[u8]| {
        if let (Some(sender), Some(first)) = (sender.take(), bytes.first()) {
            let _ = sender.send(*first);
        }
    };
    (Box::new(InspectReader::new(io, on_read)), receiver)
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

/// Runs HTTP/2 connections until a drain's deadline. Ending them fails every call that is left, by
/// the same path as when the agent dies.
#[derive(Clone)]
struct UntilDrainDeadline(CancellationToken);

impl UntilDrainDeadline {
    fn fault_of(&self, error: &hyper::Error) -> Fault {
        let source = error.source();
        let reset = source.and_then(|source| source.downcast_ref::<h2::Error>());
        if self.0.is_cancelled() {
            Fault::DrainDeadline
        } else if let Some(of_the_upload) = source.and_then(<dyn Error>::downcast_ref) {
            *of_the_upload
        } else if error.is_user() && source.is_some_and(<dyn Error>::is::<hyper::Error>) {
            // The caller's own body failed.
            Fault::BadRequest
        } else if reset.is_some_and(was_not_processed) {
            Fault::AgentUnreachable
        } else {
            match reset.filter(|it| it.is_remote() && it.is_reset()).and_then(h2::Error::reason) {
                Some(h2::Reason::CANCEL) => Fault::AgentCancelled,
                // tonic has gRPC's table from the reason of a reset to a status code.
                Some(reason) => Fault::AgentReset(Status::from(h2::Error::from(reason)).code()),
                None => Fault::AgentFailed,
            }
        }
    }
}

/// Whether the server has said that it did nothing with a stream (RFC 9113, section 8.7).
fn was_not_processed(error: &h2::Error) -> bool {
    let reason = if error.is_go_away() { h2::Reason::NO_ERROR } else { h2::Reason::REFUSED_STREAM };
    error.is_remote() && error.reason() == Some(reason)
}

impl<F: Future + 'static> Executor<F> for UntilDrainDeadline {
    fn execute(&self, future: F) {
        task::spawn_local(futures::future::select(
            Box::pin(self.0.clone().cancelled_owned()),
            Box::pin(future),
        ));
    }
}

//! Serves one connection, from its first byte to its orderly close.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::{Service, service_fn},
};
use hyper_util::rt::TokioIo;
use kynomesh_a2a::Caller;
use kynomesh_trust as trust;
use rustls::ServerConfig;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    connection_timeouts::{Activity, BusyGuard, ConnectionTimeouts, Timeout},
    fault::{Fault, FaultListener},
    listener::Accepted,
    outgoing_body::OutgoingBody,
    reply_body::ReplyBody,
    request_body::RequestBody,
    service::SharedService,
    socket::Socket,
    write_timeout::{StreamExecutor, WriteTimeout},
};
use crate::config::{Membership, limits};

/// How long the last bytes on a connection may take.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
const HEAD_TIMEOUT_REPLY: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// How a port treats its connections.
#[derive(Clone)]
pub(crate) struct PortConfig {
    pub(crate) tls: Arc<ServerConfig>,
    pub(crate) require_tls: bool,
    /// Cancelled when a drain wants them closed.
    pub(crate) closing: CancellationToken,
    pub(crate) brokers: Brokers,
    pub(crate) on_fault: FaultListener,
}

/// Which of the set's brokers a port takes over mutual TLS.
#[derive(Clone)]
pub(crate) enum Brokers {
    None,
    /// Those of any agent, beside other callers. They ask for this agent's broker by its name.
    Peers(Arc<Membership>),
    /// Those of the same agent, and nobody else.
    Siblings(Arc<Membership>),
}

impl PortConfig {
    /// The TLS settings for a client that has asked for `server_name`.
    fn tls_for(&self, server_name: Option<&str>) -> io::Result<Arc<ServerConfig>> {
        let own = match &self.brokers {
            Brokers::Siblings(own) => own,
            Brokers::Peers(own) if server_name == Some(&trust::broker_name(&own.agent)) => own,
            _ => return Ok(self.tls.clone()),
        };
        own.identity.server().map(Arc::new).map_err(io::Error::other)
    }
}

/// Gives each request on the connection to `stack`, until the connection closes.
pub(crate) async fn serve_connection(
    Accepted { stream, peer, permit }: Accepted,
    port: &PortConfig,
    stack: SharedService,
) -> io::Result<()> {
    let activity = Activity::new();
    let mut timeouts = ConnectionTimeouts::new(&activity, port.closing.clone());
    if permit.is_overflow {
        timeouts.closing = CancellationToken::new();
        timeouts.closing.cancel();
    }
    let mut local_address = stream.local_addr()?;
    local_address.set_ip(local_address.ip().to_canonical());
    let opening = Box::pin(Socket::open(
        TcpStream::from_std(stream)?,
        |server_name| port.tls_for(server_name),
        activity.has_received.clone(),
        WriteTimeout::new(port.on_fault.clone()),
    ));
    let socket =
        timeouts.run(opening, limits::HEAD_TIME).await.or(Err(io::ErrorKind::TimedOut))??;
    let agent = match (&port.brokers, socket.certificate.as_deref().and_then(trust::agent_of)) {
        (Brokers::Siblings(own), Some(agent)) if agent == own.agent => None,
        (Brokers::Siblings(_), _) => return Err(io::ErrorKind::PermissionDenied.into()),
        (_, agent) => agent.map(|name| Arc::new(Caller::of_agent(&name))),
    };
    let ip = peer.ip().to_canonical();
    let client = Arc::new(Client {
        ip,
        ip_header: ip.to_string().try_into().map_err(io::Error::other)?,
        local_address,
        uses_tls: socket.uses_tls,
        agent,
        refusal: match permit.is_overflow {
            true => Some(Fault::TooManyConnections),
            false => (port.require_tls && !socket.uses_tls).then_some(Fault::TlsRequired),
        },
        _permit: Some(permit),
    });
    let service = hyper_service(client, activity.clone(), stack, timeouts.closing.clone());
    // Boxed, so that a connection's task is no larger than its own protocol needs.
    if socket.is_http2 {
        let served = Box::pin(serve_http2(socket, service, timeouts, activity, &port.on_fault));
        served.await.map_err(io::Error::other)
    } else {
        Box::pin(serve_http1(socket, service, timeouts, &port.on_fault)).await
    }
}

/// What hyper calls for each request.
trait HyperService:
    Service<Request<Incoming>, Response = Response<OutgoingBody>, Error = Fault, Future: 'static>
{
}

impl<S> HyperService for S where
    S: Service<
            Request<Incoming>,
            Response = Response<OutgoingBody>,
            Error = Fault,
            Future: 'static,
        >
{
}

fn hyper_service(
    client: Arc<Client>,
    activity: Rc<Activity>,
    stack: SharedService,
    closing: CancellationToken,
) -> impl HyperService {
    let closing = Rc::new(closing);
    service_fn(move |mut request: Request<Incoming>| {
        let (busy, closing) = (BusyGuard::new(&activity), closing.clone());
        let (version, is_head) = (request.version(), request.method() == Method::HEAD);
        request.extensions_mut().insert(client.clone());
        let replying =
            stack.call(request.map(|body| RequestBody::new(body, version, busy.clone())));
        replying.map(move |result| {
            let mut reply = result.map_err(|error| error.fault)?;
            let is_http1 = version < Version::HTTP_2;
            if is_http1
                && closing.is_cancelled()
                && reply.status() != StatusCode::SWITCHING_PROTOCOLS
            {
                reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            // hyper drops the body of a reply to HEAD only on HTTP/1.1.
            let body = |body| if is_head && !is_http1 { ReplyBody::default() } else { body };
            Ok(reply.map(|it| OutgoingBody::new(body(it), busy)))
        })
    })
}

async fn serve_http1(
    socket: Socket,
    service: impl HyperService,
    mut timeouts: ConnectionTimeouts,
    on_fault: &FaultListener,
) -> io::Result<()> {
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(limits::HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    match timeouts.run(&mut connection, limits::IDLE_TIME).await {
        Ok(Ok(())) => Ok(()),
        // hyper has answered a head that it cannot read, so no layer has seen that request.
        Ok(Err(error)) => {
            if error.is_parse_too_large() {
                on_fault(Fault::HeadTooLarge);
            } else if error.is_parse() {
                on_fault(Fault::BadRequest);
            }
            Err(io::Error::other(error))
        }
        Err(Timeout::Idle) => {
            Pin::new(&mut connection).graceful_shutdown();
            // What is left to write is the end of a reply, which TLS may still hold.
            timeout(limits::IDLE_TIME, connection).await?.map_err(io::Error::other)
        }
        Err(Timeout::Head) => match connection.into_parts() {
            Some(parts) => {
                on_fault(Fault::SlowRequest);
                timeout(CLOSE_TIMEOUT, parts.io.into_inner().write_all(HEAD_TIMEOUT_REPLY)).await?
            }
            None => Ok(()),
        },
    }
}

async fn serve_http2(
    socket: Socket,
    service: impl HyperService,
    mut timeouts: ConnectionTimeouts,
    activity: Rc<Activity>,
    on_fault: &FaultListener,
) -> hyper::Result<()> {
    let executor = StreamExecutor::new(activity.body_state.clone(), on_fault.clone());
    let mut connection = pin!(
        http2::Builder::new(executor)
            .max_concurrent_streams(limits::H2_STREAMS)
            .max_pending_accept_reset_streams(limits::H2_EARLY_RESETS)
            .max_header_list_size(limits::HEAD_BYTES as u32)
            .initial_stream_window_size(limits::H2_STREAM_WINDOW)
            .initial_connection_window_size(limits::H2_CONNECTION_WINDOW)
            .max_frame_size(limits::H2_FRAME_BYTES)
            .max_send_buf_size(limits::HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), service)
    );
    // GOAWAY waits for the first call, or a caller that connects during a drain would never make one.
    let closing = timeouts.closing.clone();
    let mut has_sent_goaway = false;
    let served = poll_fn(|cx| {
        if !has_sent_goaway && activity.has_had_request.get() && closing.is_cancelled() {
            has_sent_goaway = true;
            connection.as_mut().graceful_shutdown();
        }
        connection.as_mut().poll(cx)
    });
    if let Ok(ended) = timeouts.run(served, limits::IDLE_TIME).await {
        return ended;
    }
    // An idle client may not be reading, and would never acknowledge the GOAWAY.
    connection.as_mut().graceful_shutdown();
    timeout(CLOSE_TIMEOUT, connection).await.unwrap_or(Ok(()))
}

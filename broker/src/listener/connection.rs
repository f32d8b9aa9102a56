//! Serves one connection, from its first byte to its orderly close.

use std::{
    convert::Infallible,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures::{FutureExt, TryFutureExt};
use http::{HeaderValue, Method, Request, Response, StatusCode, Version, header};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::{Service, service_fn},
};
use hyper_util::rt::TokioIo;
use kynomesh_proto::trust;
use tokio::{io::AsyncWriteExt, net::TcpStream, task, time::timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{
    Accepted, Caller,
    caller::{Activity, Expiry, Watchdog},
    outgoing::Outgoing,
    socket::Socket,
};
use crate::{
    Membership,
    call::{Call, whole},
    fault::Fault,
    limits,
    set::mark_unsent,
    stack::Stack,
};

/// How long a connection that is to close may stay quiet. Closing one that is in steady use would
/// race with its next request; that request is answered instead, with word to close.
const CLOSING_IDLE_TIME: Duration = Duration::from_millis(500);
/// How long the last bytes on a connection may take.
const FAREWELL_TIME: Duration = Duration::from_millis(500);
const HEAD_TIMEOUT: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// How a port treats its connections.
#[derive(Clone)]
pub(crate) struct Door {
    pub(crate) tls: TlsAcceptor,
    pub(crate) require_tls: bool,
    pub(crate) closing: CancellationToken,
    /// Makes it the sibling port, which takes only brokers of the same agent.
    pub(crate) siblings_of: Option<Arc<Membership>>,
}

pub(crate) async fn serve(accepted: Accepted, door: Door, stack: impl Stack) {
    let peer = accepted.peer;
    if let Err(error) = try_serve(accepted, door, stack).await {
        debug!(%peer, ?error, "a connection failed");
    }
}

async fn try_serve(
    Accepted { stream, peer, ticket, .. }: Accepted,
    door: Door,
    stack: impl Stack,
) -> io::Result<()> {
    let activity = Activity::new();
    let mut life = Life { watchdog: Watchdog::new(&activity), closing: door.closing.clone() };
    if ticket.is_overflow {
        life.closing = CancellationToken::new();
        life.closing.cancel();
    }
    let reached = stream.local_addr()?;
    let tls = match &door.siblings_of {
        Some(own) => Arc::new(own.identity.server().map_err(io::Error::other)?).into(),
        None => door.tls.clone(),
    };
    let opening =
        Box::pin(Socket::open(TcpStream::from_std(stream)?, &tls, activity.heard.clone()));
    let Ok(socket) = life.watch(opening, limits::HEAD_TIME).await else {
        return Err(io::ErrorKind::TimedOut.into());
    };
    let socket = socket?;
    if let Some(own) = &door.siblings_of
        && !socket.certificate.as_ref().is_some_and(|it| trust::speaks_for(it, &own.agent))
    {
        return Err(io::ErrorKind::PermissionDenied.into());
    }

    let refusal = if ticket.is_overflow {
        Some(Fault::TooManyConnections)
    } else {
        (door.require_tls && !socket.secure).then_some(Fault::TlsRequired)
    };
    let address = peer.ip().to_canonical().to_string().try_into().map_err(io::Error::other)?;
    let caller = Rc::new(Caller {
        address,
        reached,
        secure: socket.secure,
        is_sibling: door.siblings_of.is_some(),
        activity: activity.clone(),
        _ticket: ticket,
    });
    let service = service(caller, stack, refusal, life.closing.clone());
    // Boxed, so that a connection's task is no larger than its own protocol needs.
    if socket.is_http2 {
        Box::pin(serve_http2(socket, service, life, activity)).await.map_err(io::Error::other)
    } else {
        Box::pin(serve_http1(socket, service, life)).await
    }
}

/// What hyper calls for each request.
trait Calls:
    Service<Request<Incoming>, Response = Response<Outgoing>, Error = Infallible, Future: 'static>
{
}

impl<S> Calls for S where
    S: Service<
            Request<Incoming>,
            Response = Response<Outgoing>,
            Error = Infallible,
            Future: 'static,
        >
{
}

fn service(
    caller: Rc<Caller>,
    stack: impl Stack,
    refusal: Option<Fault>,
    closing: CancellationToken,
) -> impl Calls {
    service_fn(move |request: Request<Incoming>| {
        let (busy, closing) = (caller.busy(), closing.clone());
        let is_http1 = request.version() < Version::HTTP_2;
        let is_head = request.method() == Method::HEAD;
        let call = Call::new(request, caller.clone());
        let replying = match refusal {
            Some(fault) if caller.is_sibling => {
                call.refuse(fault).map(mark_unsent).map(Ok).boxed_local()
            }
            Some(fault) => call.refuse(fault).map(Ok).boxed_local(),
            None => stack.clone().call(call),
        };
        replying.map_ok(move |mut reply| {
            if is_http1
                && closing.is_cancelled()
                && reply.status() != StatusCode::SWITCHING_PROTOCOLS
            {
                reply.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            // hyper drops the body of a reply to HEAD only on HTTP/1.1.
            reply.map(|body| Outgoing {
                body: if is_head && !is_http1 { whole("") } else { body },
                busy,
            })
        })
    })
}

async fn serve_http1(socket: Socket, service: impl Calls, mut life: Life) -> io::Result<()> {
    let mut connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_buf_size(limits::HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    match life.watch(&mut connection, limits::IDLE_TIME).await {
        Ok(ended) => ended.map_err(io::Error::other),
        Err(Expiry::Idle) => {
            Pin::new(&mut connection).graceful_shutdown();
            // What is left to write is the end of a reply, which TLS may still hold.
            timeout(limits::IDLE_TIME, connection).await?.map_err(io::Error::other)
        }
        Err(Expiry::Head) => match connection.into_parts() {
            Some(parts) => {
                timeout(FAREWELL_TIME, parts.io.into_inner().write_all(HEAD_TIMEOUT)).await?
            }
            None => Ok(()),
        },
    }
}

async fn serve_http2(
    socket: Socket,
    service: impl Calls,
    mut life: Life,
    activity: Rc<Activity>,
) -> hyper::Result<()> {
    let mut connection = pin!(
        http2::Builder::new(LocalExecutor)
            .max_concurrent_streams(limits::H2_STREAMS)
            .max_header_list_size(limits::HEAD_BYTES as u32)
            .initial_stream_window_size(limits::H2_STREAM_WINDOW)
            .initial_connection_window_size(limits::H2_CONNECTION_WINDOW)
            .max_send_buf_size(limits::HEAD_BYTES)
            .serve_connection(TokioIo::new(socket), service)
    );
    // GOAWAY waits for the first call, or a caller that connects during a drain would never make one.
    let closing = life.closing.clone();
    let mut told = false;
    let served = poll_fn(|cx| {
        if !told && activity.has_called.get() && closing.is_cancelled() {
            told = true;
            connection.as_mut().graceful_shutdown();
        }
        connection.as_mut().poll(cx)
    });
    if let Ok(ended) = life.watch(served, limits::IDLE_TIME).await {
        return ended;
    }
    // An idle client may not be reading, and would never acknowledge the GOAWAY.
    connection.as_mut().graceful_shutdown();
    timeout(FAREWELL_TIME, connection).await.unwrap_or(Ok(()))
}

/// What may end a connection from the broker's side.
struct Life {
    watchdog: Watchdog,
    closing: CancellationToken,
}

impl Life {
    /// Drives `work` until it ends or the connection has been unused for too long.
    async fn watch<F: Future + Unpin>(
        &mut self,
        mut work: F,
        idle_time: Duration,
    ) -> Result<F::Output, Expiry> {
        let mut closing = pin!(self.closing.cancelled().map(|()| CLOSING_IDLE_TIME).fuse());
        let mut idle_time = idle_time;
        poll_fn(|cx| {
            if let Poll::Ready(shorter) = closing.as_mut().poll(cx) {
                idle_time = shorter;
            }
            match work.poll_unpin(cx) {
                Poll::Ready(output) => Poll::Ready(Ok(output)),
                Poll::Pending => self.watchdog.poll(cx, idle_time).map(Err),
            }
        })
        .await
    }
}

#[derive(Clone)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, future: F) {
        task::spawn_local(future);
    }
}

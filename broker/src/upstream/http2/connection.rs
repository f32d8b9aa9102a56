//! One HTTP/2 connection, and the task that reads and writes it.

use std::{
    cell::Cell,
    future::pending,
    io,
    rc::{Rc, Weak},
    task::{Context, Waker},
    time::Duration,
};

use bytes::Bytes;
use h2::{
    Ping, PingPong, Reason,
    client::{Builder, SendRequest},
};
use tokio::{
    sync::oneshot,
    task,
    time::{sleep, timeout},
};
use tokio_util::{io::InspectReader, sync::CancellationToken};
use tonic::Status;

use crate::{
    config::{AgentAddress, limits},
    net::{Fault, Io, Socket},
};

/// Calls on one connection. Every server should allow this many (RFC 9113, section 6.5.2), and a
/// call past a server's limit would wait unseen behind streams that may never end.
const STREAMS: usize = 100;
/// HTTP/2's largest. Callers share a connection, and slow readers must not starve the others.
const CONNECTION_WINDOW: u32 = u32::MAX >> 1;
/// Between pings to another machine, which may vanish, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(10);
/// How long a new connection waits for the server's first byte. After that the server is taken to
/// be busy, and calls are sent.
const FIRST_BYTE_TIME: Duration = Duration::from_secs(1);

/// The client holds one reference and each call another, so the count of those gives its load.
pub(super) struct Connection {
    sender: SendRequest<Bytes>,
    is_closed: Cell<bool>,
    pub(super) address: AgentAddress,
    drain_deadline: CancellationToken,
}

impl Connection {
    /// A drain's deadline closes it. That fails every call that is left, by the same path as when
    /// the server dies.
    pub(super) async fn open(
        io: Box<dyn Io>,
        address: &AgentAddress,
        is_remote: bool,
        drain_deadline: &CancellationToken,
    ) -> io::Result<Rc<Self>> {
        let (io, first_byte) = watch_first_byte(io);
        let handshake = Builder::new()
            .initial_window_size(limits::H2_STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .initial_max_send_streams(STREAMS)
            .max_send_buffer_size(limits::HEAD_BYTES)
            .max_header_list_size(limits::HEAD_BYTES as u32)
            .enable_push(false)
            .handshake(Socket::outbound_http2(io));
        let (sender, mut driver) = handshake.await.map_err(io::Error::other)?;
        let (address, drain_deadline) = (address.clone(), drain_deadline.clone());
        let this = Rc::new(Self { sender, is_closed: false.into(), address, drain_deadline });
        let (pings, deadline) =
            (driver.ping_pong().filter(|_| is_remote), this.drain_deadline.clone());
        let weak = Rc::downgrade(&this);
        task::spawn_local(async move {
            tokio::select! {
                biased;
                _ = driver => {}
                () = deadline.cancelled() => {}
                () = until_silent(pings, weak) => {}
            }
        });
        // An HTTP/2 server begins with the length of its settings, whose first byte is 0. An
        // HTTP/1.1 server answers the preface with an error in text.
        match timeout(FIRST_BYTE_TIME, first_byte).await {
            Ok(Ok(0)) | Err(_) => Ok(this),
            Ok(Ok(_)) => Err(io::Error::new(io::ErrorKind::Unsupported, "no HTTP/2 there")),
            Ok(Err(_)) => Err(io::Error::other("it closes each connection at once")),
        }
    }

    pub(super) fn has_room(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) <= STREAMS && !self.is_closed.get()
    }

    /// The handle for one more call, unless the connection has closed or is about to.
    pub(super) fn sender(&self) -> Option<SendRequest<Bytes>> {
        // A new handle has no earlier call to wait for, so the answer comes at once.
        let mut sender = self.sender.clone();
        let ready = sender.poll_ready(&mut Context::from_waker(Waker::noop()));
        self.is_closed.set(ready.map(|it| it.is_ok()) != true.into());
        (!self.is_closed.get()).then_some(sender)
    }

    /// What a caller is told whose call has ended with `error`.
    pub(super) fn fault_of(&self, error: &h2::Error) -> Fault {
        match error.reason().filter(|_| error.is_remote()) {
            _ if self.drain_deadline.is_cancelled() => Fault::DrainDeadline,
            // With these two the server says that it has done nothing (RFC 9113, section 8.7).
            Some(Reason::NO_ERROR) if error.is_go_away() => Fault::AgentUnreachable,
            Some(Reason::REFUSED_STREAM) if error.is_reset() => Fault::AgentUnreachable,
            Some(Reason::CANCEL) if error.is_reset() => Fault::AgentCancelled,
            // tonic has gRPC's table from the reason of a reset to a status code.
            Some(reason) if error.is_reset() => {
                Fault::AgentReset(Status::from(h2::Error::from(reason)).code())
            }
            _ => Fault::AgentFailed,
        }
    }
}

/// Returns when a ping has had no answer. Pings are sent only while the connection carries a call.
async fn until_silent(pings: Option<PingPong>, connection: Weak<Connection>) {
    let Some(mut pings) = pings else { return pending().await };
    loop {
        sleep(PING_TIME).await;
        if connection.strong_count() > 1
            && timeout(PING_TIME, pings.ping(Ping::opaque())).await.is_err()
        {
            return;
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

//! One request and its reply, on one connection.

use std::{
    future::poll_fn,
    io, mem,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio::{
    task,
    time::{Instant, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::{
    pool::Connection,
    reply::{Decoded, Decoder},
    request::Upload,
};
use crate::{
    config::limits::LINGER_TIME,
    net::{self, Fault, Io, ReplyBody},
};

/// An extension of a 101 reply: the connection, and what has been read of the new protocol.
#[derive(Clone)]
pub(crate) struct Upgraded(Arc<Mutex<Option<IoAndBytes>>>);
type IoAndBytes = (Box<dyn Io>, Bytes);

impl Upgraded {
    pub(crate) fn take(self) -> Option<IoAndBytes> {
        self.0.lock().take()
    }
}

/// A request that is on its way, and then its reply's body.
pub(super) struct Exchange {
    connection: Rc<Connection>,
    /// Sends what the first write has not, whether or not the reply is being read.
    uploading: Option<AbortOnDropHandle<()>>,
    decoder: Decoder,
    has_request_body: bool,
    /// Present if the connection can be used again. It is the last time at which bytes were seen to
    /// arrive. Those that lay unread for a slow caller do not count, since the agent's keep-alive
    /// timer starts when it has written them.
    kept_since: Option<Instant>,
    /// Whether the last read found nothing, so that the next bytes will be fresh.
    is_waiting: bool,
}

impl Exchange {
    /// Gives the request back if none of it could be written.
    pub(super) async fn begin(
        connection: Rc<Connection>,
        mut upload: Upload,
    ) -> Result<Self, Upload> {
        if poll_fn(|cx| upload.poll_write(&connection, cx)).await.is_err() {
            return Err(upload);
        }
        let has_request_body = upload.has_body;
        let uploading = (!upload.is_complete())
            .then(|| AbortOnDropHandle::new(task::spawn_local(upload.finish(connection.clone()))));
        let decoder = Decoder::default();
        Ok(Self {
            connection,
            uploading,
            decoder,
            has_request_body,
            kept_since: None,
            is_waiting: false,
        })
    }

    pub(super) async fn reply(mut self, method: &Method) -> io::Result<net::Response> {
        let head = loop {
            match self.decoder.head(method)? {
                Some(head) => break head,
                None => self.decoder.feed(poll_fn(|cx| self.connection.poll_read(cx)).await?),
            }
        };
        let (mut head, is_kept) = head;
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            let taken = (self.connection.take_io()?, self.decoder.take_rest());
            head.extensions.insert(Upgraded(Mutex::new(Some(taken)).into()));
        } else if is_kept && !self.may_close_unannounced(head.status) {
            self.kept_since = Some(Instant::now());
        }
        Ok(Response::from_parts(head, ReplyBody::new(self)))
    }

    /// uvicorn closes a connection after the 500 of an exception, and others do so after refusing a
    /// body that they have not read. The next call would race with that.
    fn may_close_unannounced(&self, status: StatusCode) -> bool {
        status.is_server_error() || status.is_client_error() && self.has_request_body
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Frame<Bytes>>>> {
        loop {
            match self.decoder.body()? {
                Decoded::Frame(frame) => return Poll::Ready(Ok(Some(frame))),
                Decoded::End => return Poll::Ready(Ok(None)),
                Decoded::NeedsMore => {
                    let read = self.connection.poll_read(cx);
                    if mem::replace(&mut self.is_waiting, read.is_pending()) && read.is_ready() {
                        self.kept_since = self.kept_since.map(|_| Instant::now());
                    }
                    self.decoder.feed(ready!(read)?);
                }
            }
        }
    }
}

/// If the broker has closed the connection, the error holds its reason. Otherwise the agent failed.
pub(super) fn fault_of_connection(error: &io::Error) -> Fault {
    error.get_ref().and_then(|cause| cause.downcast_ref()).copied().unwrap_or(Fault::AgentFailed)
}

impl http_body::Body for Exchange {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        self.poll_body(cx).map(Result::transpose).map_err(|error| {
            debug!(%error, "the agent's reply broke off");
            fault_of_connection(&error)
        })
    }

    fn is_end_stream(&self) -> bool {
        self.decoder.length_left() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.decoder.length_left().map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl Drop for Exchange {
    /// A connection whose reply was abandoned closes, which tells the agent that the caller left.
    /// If the agent has answered before the upload ended, the upload goes on for a while.
    fn drop(&mut self) {
        let uploading = self.uploading.take().filter(|it| !it.is_finished());
        match (self.kept_since.filter(|_| self.decoder.has_ended_cleanly()), uploading) {
            (Some(since), None) => self.connection.return_to_pool(since),
            (Some(_), Some(uploading)) => {
                task::spawn_local(timeout(LINGER_TIME, uploading));
            }
            (None, _) => {}
        }
    }
}

//! HTTP/1.1 to the agent, on httparse.
//!
//! hyper's client keeps a task, a channel and three 8 KiB buffers for each connection. Here the
//! call's own task writes the request and reads the reply, and a waiting stream holds no buffer.

mod pool;
mod reply;
mod request;

use std::{
    future::poll_fn,
    io,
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

use self::reply::{Decoded, Decoder};
pub(super) use self::{
    pool::{Connection, Pool},
    request::Upload,
};
use crate::{call::Reply, fault::Fault, limits::LINGER_TIME, listener::Io};

/// On a 101 reply: the connection, and what has been read of the new protocol.
#[derive(Clone)]
pub(crate) struct Switched(pub(crate) Arc<Mutex<Option<Taken>>>);
type Taken = (Box<dyn Io>, Bytes);

/// A request that is on its way, and then its reply's body.
pub(super) struct Exchange {
    connection: Rc<Connection>,
    /// Sends what the first write has not, whether or not the reply is being read.
    uploading: Option<AbortOnDropHandle<()>>,
    decoder: Decoder,
    /// When the reply began, if the agent keeps the connection open after it.
    kept_since: Option<Instant>,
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
        let uploading = (!upload.is_over())
            .then(|| AbortOnDropHandle::new(task::spawn_local(upload.finish(connection.clone()))));
        Ok(Self { connection, uploading, decoder: Decoder::default(), kept_since: None })
    }

    pub(super) async fn reply(mut self, method: &Method) -> io::Result<Reply> {
        let head = loop {
            match self.decoder.head(method)? {
                Some(head) => break head,
                None => self.decoder.feed(poll_fn(|cx| self.connection.poll_read(cx)).await?),
            }
        };
        let (mut head, is_kept) = head;
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            let taken = (self.connection.take()?, self.decoder.take_rest());
            head.extensions.insert(Switched(Mutex::new(Some(taken)).into()));
        } else if is_kept {
            self.kept_since = Some(Instant::now());
        }
        Ok(Response::from_parts(head, Box::pin(self)))
    }

    fn poll_body(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Frame<Bytes>>>> {
        loop {
            match self.decoder.body()? {
                Decoded::Frame(frame) => return Poll::Ready(Ok(Some(frame))),
                Decoded::End => return Poll::Ready(Ok(None)),
                Decoded::Wanting => self.decoder.feed(ready!(self.connection.poll_read(cx))?),
            }
        }
    }
}

/// A connection that the broker has closed says why. Anything else is the agent's doing.
pub(super) fn fault_of(error: &io::Error) -> Fault {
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
            fault_of(&error)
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
    /// An agent that has answered early, and keeps the connection, gets the rest for a while.
    fn drop(&mut self) {
        let uploading = self.uploading.take().filter(|it| !it.is_finished());
        match (self.kept_since.filter(|_| self.decoder.is_spent()), uploading) {
            (Some(since), None) => self.connection.give_back(since),
            (Some(_), Some(uploading)) => {
                task::spawn_local(timeout(LINGER_TIME, uploading));
            }
            (None, _) => {}
        }
    }
}

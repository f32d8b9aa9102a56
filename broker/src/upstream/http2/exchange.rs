//! One request and its reply, on one stream.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use h2::{
    Reason, RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use tokio::task;
use tokio_util::task::AbortOnDropHandle;
use tracing::debug;

use super::connection::Connection;
use crate::net::{
    Fault, PolledFrame, ProxyError, ProxyResult, ReplyBody, Request, RequestBody, fault_of_upload,
};

/// It holds its connection, and so counts as that one's load, until the reply has ended.
pub(super) struct Exchange {
    connection: Rc<Connection>,
    /// Absent if the whole body was at hand.
    upload: Option<Upload>,
}

struct Upload {
    /// Set if the caller's body has failed.
    fault: Rc<Cell<Option<Fault>>>,
    _task: AbortOnDropHandle<()>,
}

impl Exchange {
    pub(super) fn begin(
        connection: Rc<Connection>,
        mut sender: SendRequest<Bytes>,
        request: Request,
    ) -> Result<(Self, ResponseFuture), ProxyError> {
        let (head, body) = request.into_parts();
        let (reply, mut stream) = sender
            .send_request(http::Request::from_parts(head, ()), body.is_end_stream())
            .map_err(|error| ProxyError::from(Fault::BadRequest).caused_by(error))?;
        let mut upload = None;
        if !body.is_whole() {
            let fault = Rc::new(Cell::new(None));
            let task = task::spawn_local(upload_body(body, stream, fault.clone()));
            upload = Some(Upload { fault, _task: AbortOnDropHandle::new(task) });
        } else if !body.is_end_stream() {
            // If the stream has failed, its reply says so.
            let _ = stream.send_data(body.buffered().clone(), true);
        }
        Ok((Self { connection, upload }, reply))
    }

    pub(super) async fn reply(self, head: ResponseFuture) -> ProxyResult {
        match head.await {
            Ok(reply) => {
                Ok(reply.map(|stream| ReplyBody::new(Download { stream, exchange: self })))
            }
            Err(error) => Err(ProxyError::from(self.fault_of(&error)).caused_by(error)),
        }
    }

    fn fault_of(&self, error: &h2::Error) -> Fault {
        let of_upload = self.upload.as_ref().and_then(|upload| upload.fault.get());
        of_upload.unwrap_or_else(|| self.connection.fault_of(error))
    }
}

/// Reads the caller's next frame only when the server has room for more.
async fn upload_body(
    mut body: RequestBody,
    mut stream: SendStream<Bytes>,
    fault: Rc<Cell<Option<Fault>>>,
) {
    while let Some(frame) = body.frame().await {
        let is_last = body.is_end_stream();
        match frame.map(Frame::into_data) {
            Ok(Ok(data)) => {
                if stream.send_data(data, is_last).is_err()
                    || is_last
                    || !has_room(&mut stream).await
                {
                    return;
                }
            }
            Ok(Err(frame)) => {
                return drop(stream.send_trailers(frame.into_trailers().unwrap_or_default()));
            }
            Err(error) => {
                fault.set(Some(fault_of_upload(&error)));
                return stream.send_reset(Reason::CANCEL);
            }
        }
    }
    let _ = stream.send_data(Bytes::new(), true);
}

/// Waits until the stream can take another byte. Returns false if it has closed.
async fn has_room(stream: &mut SendStream<Bytes>) -> bool {
    stream.reserve_capacity(1);
    while stream.capacity() == 0 {
        if !matches!(poll_fn(|cx| stream.poll_capacity(cx)).await, Some(Ok(_))) {
            return false;
        }
    }
    true
}

/// The body of the reply.
struct Download {
    stream: RecvStream,
    exchange: Exchange,
}

impl Body for Download {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let frame = match ready!(self.stream.poll_data(cx)) {
            Some(Ok(data)) => {
                let _ = self.stream.flow_control().release_capacity(data.len());
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
            Some(Err(error)) => Err(error),
            None => ready!(self.stream.poll_trailers(cx)).map(|it| it.map(Frame::trailers)),
        };
        Poll::Ready(frame.transpose()).map_err(|error| {
            debug!(?error, "the agent's reply broke off");
            match self.exchange.fault_of(&error) {
                // The reply has begun, so the call was sent whatever the server now says.
                Fault::AgentUnreachable => Fault::AgentFailed,
                fault => fault,
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }
}

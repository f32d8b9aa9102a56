//! Asks for one page of `ListTasks` and reads it whole, within a bound on memory.

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, header, response};
use http_body_util::BodyExt;
use kynomesh_a2a::{
    compression::{DecompressError, PlainBody, coding_of},
    grpc,
    limits::LIST_BYTES,
    list::ListRequest,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    fault::Fault,
    guarded_bytes::guarded_bytes,
    reply_body::ReplyBody,
    service::{Request, RequestExt, Response},
};
use crate::config::limits;

/// The same request, uncompressed, for the page with this token and for an uncompressed reply.
pub(crate) fn request_for_page(
    request: &Request,
    asked: &ListRequest,
    token: &str,
    size: Option<i32>,
) -> Option<Request> {
    let (target, body) = asked.for_page(token, size)?;
    let mut copy = request.copy_with(body);
    copy.set_target(target);
    for name in [
        header::CONTENT_LENGTH,
        header::CONTENT_ENCODING,
        grpc::ENCODING,
        header::ACCEPT_ENCODING,
        grpc::ACCEPT_ENCODING,
    ] {
        copy.headers_mut().remove(name);
    }
    Some(copy)
}

/// The memory that one listing's pages take. Only one listing at a time may take much.
pub(crate) struct ListMemory {
    used: usize,
    large_list: Arc<Semaphore>,
    turn: Option<OwnedSemaphorePermit>,
}

impl ListMemory {
    /// `large_list` has one permit, for the listing that may take much.
    pub(crate) fn new(large_list: Arc<Semaphore>) -> Self {
        Self { used: 0, large_list, turn: None }
    }

    /// Notes that no more than this is still held of the pages so far.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        self.used = bytes;
    }

    async fn take(&mut self, bytes: usize) -> Result<(), Fault> {
        self.used += bytes;
        if self.used > LIST_BYTES {
            return Err(Fault::ListTooLarge);
        }
        if self.used > limits::SMALL_LIST_BYTES && self.turn.is_none() {
            let turn = timeout(limits::LARGE_LIST_WAIT, self.large_list.clone().acquire_owned());
            self.turn = Some(turn.await.ok().and_then(Result::ok).ok_or(Fault::BuffersFull)?);
        }
        Ok(())
    }
}

pub(crate) struct WholeReply {
    pub(crate) head: response::Parts,
    pub(crate) body: Bytes,
    pub(crate) trailers: Option<HeaderMap>,
}

impl WholeReply {
    /// The result is uncompressed, unless its coding is not known.
    pub(crate) async fn read(reply: Response, memory: &mut ListMemory) -> Result<Self, Fault> {
        let ((mut head, mut frames), mut body, mut trailers) =
            (reply.into_parts(), BytesMut::new(), None);
        while let Some(frame) = frames.frame().await {
            match frame?.into_data() {
                Ok(data) => {
                    memory.take(data.len()).await?;
                    body.extend_from_slice(&data);
                }
                Err(frame) => trailers = frame.into_trailers().ok(),
            }
        }
        // Some agents compress even when they are not asked to.
        if coding_of(&head.headers).is_some() {
            // How large it is shows only once it has been unpacked.
            memory.take(limits::SMALL_LIST_BYTES).await?;
            let plain = PlainBody::of(&head.headers, &body, LIST_BYTES);
            if plain.error != Some(DecompressError::Unreadable) {
                memory.take(plain.bytes.len()).await?;
                body = BytesMut::from(&*plain.bytes);
                head.headers.remove(header::CONTENT_ENCODING);
            }
        }
        Ok(Self { head, body: body.freeze(), trailers })
    }

    /// `memory` stays taken until the connection has sent the last byte.
    pub(crate) fn into_response(self, memory: ListMemory) -> Response {
        let Self { mut head, body, trailers } = self;
        for name in [header::CONTENT_LENGTH, header::ETAG] {
            head.headers.remove(name);
        }
        let body = guarded_bytes(body, memory);
        match trailers {
            Some(trailers) => Response::from_parts(head, ReplyBody::with_trailers(body, trailers)),
            None => Response::from_parts(head, ReplyBody::whole(body)),
        }
    }
}

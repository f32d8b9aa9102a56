//! A request's body: what has been buffered of it, and then the rest as the caller sends it.

use std::{
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use futures::future::{Either, select};
use http::Version;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kynomesh_a2a::{CallInfo, scan::RequestScanner};
use tokio::{
    task,
    time::{sleep, timeout},
};
use tower::BoxError;

use super::{
    body_budget::{BodyBudget, Room},
    connection_timeouts::BusyGuard,
    fault::Fault,
    guarded_bytes::guarded_bytes,
    headers,
    upload_timeout::UploadTimeout,
};
use crate::config::limits;

type FrameResult = Result<Frame<Bytes>, BoxError>;

#[derive(Default)]
pub(crate) struct RequestBody {
    buffered: Bytes,
    /// Trailers or an error that came after the buffered bytes.
    buffered_end: Option<Box<FrameResult>>,
    unread: Option<Unread>,
    /// Present if the buffered bytes hold room in it.
    budget: Option<Arc<BodyBudget>>,
}

/// The part that the caller has yet to send.
struct Unread {
    body: Incoming,
    version: Version,
    timeout: Option<UploadTimeout>,
    scan: Option<Box<(RequestScanner, Arc<CallInfo>)>>,
    _busy: BusyGuard,
}

impl From<Bytes> for RequestBody {
    fn from(buffered: Bytes) -> Self {
        Self { buffered, buffered_end: None, unread: None, budget: None }
    }
}

impl RequestBody {
    pub(super) fn new(body: Incoming, version: Version, busy: BusyGuard) -> Self {
        let has_more = !body.is_end_stream();
        let unread =
            has_more.then_some(Unread { body, version, timeout: None, scan: None, _busy: busy });
        Self { buffered: Bytes::new(), buffered_end: None, unread, budget: None }
    }

    /// What has been read ahead.
    pub(crate) fn buffered(&self) -> &Bytes {
        &self.buffered
    }

    /// Whether nothing more will come from the caller.
    pub(crate) fn is_read(&self) -> bool {
        self.unread.is_none()
    }

    /// Whether the buffered bytes are all that there is to the body.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_read() && self.buffered_end.is_none()
    }

    /// Why the body has failed, if it did so while it was read ahead.
    pub(crate) fn fault(&self) -> Option<Fault> {
        self.buffered_end.as_deref()?.as_ref().err().map(fault_of_upload)
    }

    /// From now on, a body that comes too slowly ends in an error.
    pub(crate) fn start_upload_timeout(&mut self) {
        if let Some(unread) = &mut self.unread {
            unread.timeout = Some(UploadTimeout::default());
        }
    }

    /// Feeds `scanner` the rest of the body as it passes, and tells `call` what turns up.
    pub(crate) fn scan_rest(&mut self, scanner: RequestScanner, call: &Arc<CallInfo>) {
        if let Some(unread) = &mut self.unread {
            unread.scan = Some(Box::new((scanner, call.clone())));
        }
    }

    /// Discards bytes until the JSON-RPC id has passed, so that a refusal can echo it.
    pub(crate) async fn skip_to_jsonrpc_id(&mut self, call: &CallInfo) {
        self.buffered = Bytes::new();
        let skip = async {
            while !self.is_read() && call.jsonrpc_id.get().is_none() {
                poll_fn(|cx| self.poll_caller(cx)).await;
            }
        };
        let _ = timeout(limits::REFUSAL_READ_TIME, skip).await;
    }

    /// Waits for the caller's next frame, and adds it to what is buffered.
    pub(super) async fn buffer_more(&mut self) {
        let Some(frame) = poll_fn(|cx| self.poll_caller(cx)).await else { return };
        match frame.map(Frame::into_data) {
            Ok(Ok(data)) if self.buffered.is_empty() => self.buffered = data,
            // They are copied into one buffer, since each small piece would keep a large one alive.
            Ok(Ok(data)) => {
                let mut joined = BytesMut::from(mem::take(&mut self.buffered));
                joined.extend_from_slice(&data);
                self.buffered = joined.freeze();
            }
            Ok(Err(trailers)) => self.buffered_end = Some(Box::new(Ok(trailers))),
            Err(error) => self.buffered_end = Some(Box::new(Err(error))),
        }
    }

    /// Makes room for `bytes` in all, so that what is buffered is not copied as it grows.
    pub(super) fn reserve(&mut self, bytes: usize) {
        let mut buffer = BytesMut::from(mem::take(&mut self.buffered));
        buffer.reserve(bytes.saturating_sub(buffer.len()));
        self.buffered = buffer.freeze();
    }

    /// Keeps `room` for as long as any copy of the buffered bytes lives.
    pub(super) fn keep_in(&mut self, room: Room, budget: Arc<BodyBudget>) {
        self.buffered = guarded_bytes(mem::take(&mut self.buffered), room);
        self.budget = Some(budget);
    }

    /// Has `send` send this body on. If that comes to nothing, the body can be sent again, unless it
    /// has a [`Self::fault`] by then: it was not whole, or others have needed its room meanwhile.
    pub(crate) async fn send_on<T>(&mut self, send: impl AsyncFnOnce(Self) -> T) -> T {
        let body = if self.is_whole() { self.copy() } else { self.take() };
        let mut sending = pin!(send(body));
        if let Some(budget) = self.budget.clone() {
            let is_wanted = Box::pin(async {
                sleep(limits::FORWARDED_BODY_TIME).await;
                budget.until_wanted().await;
            });
            match select(&mut sending, is_wanted).await {
                Either::Left((result, _)) => return result,
                Either::Right(_) => self.fail(Fault::BuffersFull),
            }
        }
        sending.await
    }

    fn copy(&self) -> Self {
        let (buffered, budget) = (self.buffered.clone(), self.budget.clone());
        Self { buffered, buffered_end: None, unread: None, budget }
    }

    fn take(&mut self) -> Self {
        let body = mem::take(self);
        self.fail(Fault::BuffersFull);
        body
    }

    /// Puts other bytes in the place of a body that is whole.
    pub(crate) fn replace(&mut self, bytes: Bytes) {
        self.buffered = bytes;
    }

    /// Drops what is buffered, so that the request is refused with `fault`.
    pub(super) fn fail(&mut self, fault: Fault) {
        (self.buffered, self.buffered_end) = (Bytes::new(), Some(Box::new(Err(fault.into()))));
    }

    fn poll_caller(&mut self, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        let Some(Unread { body, timeout, scan, .. }) = &mut self.unread else {
            return Poll::Ready(None);
        };
        let mut frame = match Pin::new(&mut *body).poll_frame(cx).map_err(BoxError::from) {
            Poll::Ready(frame) => frame,
            _ if timeout.as_mut().is_some_and(|it| it.has_expired(cx)) => {
                Some(Err(Fault::SlowRequest.into()))
            }
            _ => return Poll::Pending,
        };
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let has_ended = data.is_none() || body.is_end_stream();
        if let Some((scanner, call)) = scan.as_deref_mut() {
            scanner.feed(data.map_or(&[], |data| data));
            scanner.update(call, has_ended);
        }
        if let (Some(data), Some(timeout)) = (data, timeout) {
            timeout.received(data.len());
        }
        if has_ended {
            self.unread = None;
            // Some servers take trailers for headers.
            let trailers = frame.iter_mut().flatten().filter_map(Frame::trailers_mut);
            trailers.for_each(headers::remove_ours);
        }
        Poll::Ready(frame)
    }
}

/// What a caller is told whose body has failed.
pub(crate) fn fault_of_upload(error: &BoxError) -> Fault {
    error.downcast_ref().copied().unwrap_or(Fault::BadRequest)
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<FrameResult>> {
        if !self.buffered.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.buffered)))));
        }
        match self.buffered_end.take() {
            Some(end) => Poll::Ready(Some(*end)),
            None => self.poll_caller(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.buffered.is_empty() && self.buffered_end.is_none() && self.is_read()
    }

    fn size_hint(&self) -> SizeHint {
        let unread = match &self.unread {
            Some(unread) => unread.body.size_hint().exact(),
            None => self.buffered_end.is_none().then_some(0),
        };
        let exact = unread.and_then(|unread| unread.checked_add(self.buffered.len() as u64));
        exact.map_or_else(SizeHint::default, SizeHint::with_exact)
    }
}

impl Drop for RequestBody {
    /// Closing a socket that has unread bytes resets it, and the reset can destroy the answer.
    /// So the rest of an HTTP/1 upload is read and dropped. HTTP/2 can end one stream cleanly.
    fn drop(&mut self) {
        if let Some(unread) = self.unread.take().filter(|unread| unread.version < Version::HTTP_2) {
            task::spawn_local(timeout(limits::LINGER_TIME, unread.discard()));
        }
    }
}

impl Unread {
    async fn discard(mut self) {
        while let Some(Ok(_)) = self.body.frame().await {}
    }
}

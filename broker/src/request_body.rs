//! A request's body. It streams to the agent unchanged, and is scanned as it passes.

use std::{
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use bytes::{Bytes, BytesMut};
use futures::future::poll_immediate;
use http::Version;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task,
    time::timeout,
};
use tower::BoxError;

use crate::{
    fault::Fault,
    limits,
    listener::Busy,
    pace::Pace,
    scan::{Envelope, SharedEnvelope, framed_length},
};

type Piece = Result<Frame<Bytes>, BoxError>;

#[derive(Default)]
pub(crate) struct RequestBody {
    /// Bytes that were read ahead.
    held: Bytes,
    /// Trailers or an error, met while reading ahead.
    held_end: Option<Box<Piece>>,
    unread: Option<Unread>,
    envelope: Option<SharedEnvelope>,
}

/// The part that the caller has yet to send.
struct Unread {
    body: Incoming,
    version: Version,
    pace: Option<Pace>,
    _busy: Busy,
}

impl RequestBody {
    pub(crate) fn new(body: Incoming, version: Version, busy: Busy) -> Self {
        let mut this = Self::default();
        this.unread =
            (!body.is_end_stream()).then_some(Unread { body, version, pace: None, _busy: busy });
        this
    }

    /// The body of one of the broker's own requests.
    pub(crate) fn of(bytes: Bytes) -> Self {
        let mut this = Self::default();
        this.held = bytes;
        this
    }

    /// Another body for the same call.
    pub(crate) fn replaced(&self, bytes: Bytes) -> Self {
        let mut this = Self::of(bytes);
        this.envelope = self.envelope.clone();
        this
    }

    /// What has been read ahead.
    pub(crate) fn held(&self) -> &Bytes {
        &self.held
    }

    /// Reads ahead to the end, within the limits for routing, and says whether all of it is held.
    pub(crate) async fn read_whole(&mut self, is_grpc: bool, budget: &Arc<Semaphore>) -> bool {
        let declared = self.size_hint().exact();
        let mut room = None;
        let read = async {
            while !self.is_read() {
                let framed = self.held.first_chunk().filter(|_| is_grpc).map(framed_length);
                let most = declared.or(framed).unwrap_or(limits::ROUTED_BYTES as u64);
                if most > limits::ROUTED_BYTES as u64 || self.held.len() as u64 > most {
                    break;
                }
                // All at once, since bodies that each had a part could wait for each other.
                if room.is_none() && self.held.len() > limits::READ_AHEAD_BYTES {
                    let waited =
                        timeout(limits::ROOM_TIME, budget.clone().acquire_many_owned(most as u32));
                    let Ok(Ok(granted)) = waited.await else {
                        break;
                    };
                    room = Some(granted);
                }
                if let Some(piece) = poll_fn(|cx| self.poll_caller(cx)).await {
                    self.hold(piece);
                }
            }
        };
        let _ = timeout(limits::ROUTING_TIME, read).await;
        if let Some(mut room) = room {
            room.split(room.num_permits().saturating_sub(self.held.len()));
            self.held = Bytes::from_owner(Budgeted(mem::take(&mut self.held), room));
        }
        self.is_read() && self.held_end.is_none()
    }

    /// What the body has said so far, when it is JSON-RPC.
    pub(crate) fn envelope(&self) -> Option<&SharedEnvelope> {
        self.envelope.as_ref()
    }

    /// Whether the caller has sent all of it.
    pub(crate) fn is_read(&self) -> bool {
        self.unread.is_none()
    }

    /// Treats the body as JSON-RPC, and reads until it is clear what the call is, or until a
    /// limit. Past the limit the scan goes on while the body streams.
    pub(crate) async fn read_to_method(&mut self, budget: &Semaphore) {
        self.envelope.insert(SharedEnvelope::default()).borrow_mut().feed(&self.held);
        let mut read = pin!(self.read_ahead(budget, |body| body.scan_is(Envelope::is_undecided)));
        // Most bodies come with their head, and need no timer.
        if poll_immediate(&mut read).await.is_none() {
            let _ = Box::pin(timeout(limits::READ_AHEAD_TIME, read)).await;
        }
    }

    /// From now on, a body that comes too slowly ends in an error.
    pub(crate) fn keep_pace(&mut self) {
        if let Some(unread) = &mut self.unread {
            unread.pace = Some(Pace::default());
        }
    }

    /// Waits for all of a small body, or for the start of a large one.
    pub(crate) async fn arrive(&mut self, budget: &Semaphore) -> Result<(), Fault> {
        self.read_ahead(budget, |body| !body.is_read()).await;
        match self.held_end.as_deref() {
            Some(Err(error)) => Err(fault_of(error)),
            _ => Ok(()),
        }
    }

    /// Stops early when the budget is used up, so that calls which stall hold up no other.
    async fn read_ahead(&mut self, budget: &Semaphore, wants_more: impl Fn(&Self) -> bool) {
        while wants_more(self) && self.held.len() < limits::READ_AHEAD_BYTES {
            let Ok(_share) = budget.try_acquire_many(self.held.len() as u32) else { return };
            if let Some(piece) = poll_fn(|cx| self.poll_caller(cx)).await {
                self.hold(piece);
            }
        }
    }

    /// Drops bytes until the JSON-RPC id has passed, so that a refusal can echo it.
    pub(crate) async fn skip_to_id(&mut self) {
        self.held = Bytes::new();
        let skip = async {
            while self.scan_is(|envelope| envelope.id().is_none()) {
                poll_fn(|cx| self.poll_caller(cx)).await;
            }
        };
        let _ = timeout(limits::READ_AHEAD_TIME, skip).await;
    }

    /// Whether more is to come of a JSON-RPC body whose scan passes `test`.
    fn scan_is(&self, test: impl Fn(&Envelope) -> bool) -> bool {
        !self.is_read() && self.envelope().is_some_and(|scan| test(&scan.borrow()))
    }

    fn hold(&mut self, piece: Piece) {
        match piece.map(Frame::into_data) {
            Ok(Ok(data)) if self.held.is_empty() => self.held = data,
            // One buffer, since each small piece would keep a large one alive.
            Ok(Ok(data)) => {
                let mut joined = BytesMut::from(mem::take(&mut self.held));
                joined.extend_from_slice(&data);
                self.held = joined.freeze();
            }
            Ok(Err(trailers)) => self.held_end = Some(Box::new(Ok(trailers))),
            Err(error) => self.held_end = Some(Box::new(Err(error))),
        }
    }

    fn poll_caller(&mut self, cx: &mut Context<'_>) -> Poll<Option<Piece>> {
        let Some(Unread { body, pace, .. }) = &mut self.unread else {
            return Poll::Ready(None);
        };
        let piece = match Pin::new(&mut *body).poll_frame(cx).map_err(BoxError::from) {
            Poll::Ready(piece) => piece,
            _ if pace.as_mut().is_some_and(|it| it.is_too_slow(cx)) => {
                Some(Err(Fault::SlowRequest.into()))
            }
            _ => return Poll::Pending,
        };
        let data = piece.as_ref().and_then(|piece| piece.as_ref().ok()?.data_ref());
        if let (Some(data), Some(envelope)) = (data, &self.envelope) {
            envelope.borrow_mut().feed(data);
        }
        if let (Some(data), Some(pace)) = (data, pace) {
            pace.received(data.len());
        }
        if data.is_none() || body.is_end_stream() {
            self.unread = None;
        }
        Poll::Ready(piece)
    }
}

/// What a caller is told whose body has failed.
pub(crate) fn fault_of(error: &BoxError) -> Fault {
    error.downcast_ref().copied().unwrap_or(Fault::BadRequest)
}

/// Bytes that keep their room in the budget for as long as any copy of them lives.
struct Budgeted(Bytes, #[expect(dead_code, reason = "a guard")] OwnedSemaphorePermit);

impl AsRef<[u8]> for Budgeted {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Piece>> {
        if !self.held.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(mem::take(&mut self.held)))));
        }
        match self.held_end.take() {
            Some(end) => Poll::Ready(Some(*end)),
            None => self.poll_caller(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.held_end.is_none() && self.is_read()
    }

    fn size_hint(&self) -> SizeHint {
        let unread = match &self.unread {
            Some(unread) => unread.body.size_hint().exact(),
            None => self.held_end.is_none().then_some(0),
        };
        let exact = unread.and_then(|unread| unread.checked_add(self.held.len() as u64));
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

//! The body of a reply, and the one scan of it that all layers share.

use std::{
    cell::RefCell,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::stream;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use kynomesh_a2a::{CallInfo, IdsInReply, scan::ReplyScanner};

use super::fault::Fault;

pub(crate) type PolledFrame = Poll<Option<Result<Frame<Bytes>, Fault>>>;
/// It has seen each frame by the time that any layer does.
pub(crate) type SharedScan = Rc<RefCell<ReplyScanner>>;

pub(crate) struct ReplyBody {
    frames: Pin<Box<dyn Body<Data = Bytes, Error = Fault>>>,
    scan: Option<SharedScan>,
    /// Only the body at which the scan began feeds it. Those around that one just pass it on.
    feeds_scan: bool,
}

/// The scan of a reply. The first layer that asks begins it, and the others join.
pub(crate) fn scan_reply(reply: &mut http::Response<ReplyBody>, call: &CallInfo) -> SharedScan {
    scan_reply_for(reply, call.ids_in_reply())
}

/// The same, for a layer that knows whether any other will want the ids.
pub(crate) fn scan_reply_for(reply: &mut http::Response<ReplyBody>, ids: IdsInReply) -> SharedScan {
    if let Some(scan) = &reply.body().scan {
        return scan.clone();
    }
    let mut scanner = ReplyScanner::new(reply.status(), reply.headers(), ids);
    if reply.status().is_success() && reply.body().is_end_stream() {
        scanner.end(false);
    }
    reply.body_mut().feeds_scan = true;
    reply.body_mut().scan.insert(Rc::new(RefCell::new(scanner))).clone()
}

impl ReplyBody {
    pub(crate) fn new(frames: impl Body<Data = Bytes, Error = Fault> + 'static) -> Self {
        Self { frames: Box::pin(frames), scan: None, feeds_scan: false }
    }

    /// A body that is complete already.
    pub(crate) fn whole(bytes: impl Into<Bytes>) -> Self {
        Self::new(Full::new(bytes.into()).map_err(|never| match never {}))
    }

    /// The same with trailers. It states no length, which would leave no room for them on HTTP/1.1.
    pub(crate) fn with_trailers(bytes: Bytes, trailers: HeaderMap) -> Self {
        Self::new(StreamBody::new(stream::iter(
            [Frame::data(bytes), Frame::trailers(trailers)].map(Ok),
        )))
    }

    /// Puts another body around this one, and keeps the scan within reach of the outer layers.
    pub(crate) fn wrap<B>(self, wrapper: impl FnOnce(Self) -> B) -> Self
    where
        B: Body<Data = Bytes, Error = Fault> + 'static,
    {
        let scan = self.scan.clone();
        Self { scan, ..Self::new(wrapper(self)) }
    }

    /// Calls `observer` after each frame, with the fault if the body has broken off.
    ///
    /// The observer is dropped before the last frame goes on, or when the caller leaves. So a guard
    /// that it owns lasts as long as the call, and is released before the caller can call again.
    /// The observers of inner layers are called and dropped first.
    pub(crate) fn observe(self, observer: impl FnMut(Option<Fault>) + Unpin + 'static) -> Self {
        self.wrap(|body| Observed { body, observer: Some(observer) })
    }

    /// Keeps `guard` for as long as an observer would be kept.
    pub(crate) fn hold(self, guard: impl Unpin + 'static) -> Self {
        self.observe(move |_| {
            let _held = &guard;
        })
    }

    /// All of the body, and its trailers.
    pub(crate) async fn read_whole(
        self,
        limit: usize,
        too_large: Fault,
    ) -> Result<(Bytes, Option<HeaderMap>), Fault> {
        let all = Limited::new(self, limit).collect().await;
        let all = all.map_err(|error| error.downcast_ref().copied().unwrap_or(too_large))?;
        let trailers = all.trailers().cloned();
        Ok((all.to_bytes(), trailers))
    }

    pub(crate) fn poll_next(&mut self, cx: &mut Context<'_>) -> PolledFrame {
        let polled = ready!(self.frames.as_mut().poll_frame(cx));
        if let Some(scan) = self.scan.as_ref().filter(|_| self.feeds_scan) {
            let mut scan = scan.borrow_mut();
            if let Some(Ok(frame)) = &polled {
                frame.data_ref().inspect(|data| scan.feed(data));
                frame.trailers_ref().inspect(|trailers| scan.feed_trailers(trailers));
            }
            if self.is_last(&polled) {
                scan.end(matches!(polled, Some(Err(_))));
            }
        }
        Poll::Ready(polled)
    }

    /// Whether nothing follows what a poll has just given.
    fn is_last(&self, polled: &Option<Result<Frame<Bytes>, Fault>>) -> bool {
        !matches!(polled, Some(Ok(frame)) if frame.is_data()) || self.is_end_stream()
    }
}

impl Default for ReplyBody {
    fn default() -> Self {
        Self::whole("")
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        self.poll_next(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.frames.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.frames.size_hint()
    }
}

/// `body` comes first, so that the observers in it are dropped before this one.
struct Observed<F> {
    body: ReplyBody,
    observer: Option<F>,
}

impl<F: FnMut(Option<Fault>) + Unpin> Body for Observed<F> {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let polled = ready!(self.body.poll_next(cx));
        if let Some(observer) = &mut self.observer {
            observer(polled.as_ref().and_then(|frame| frame.as_ref().err().copied()));
        }
        if self.body.is_last(&polled) {
            self.observer = None;
        }
        Poll::Ready(polled)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

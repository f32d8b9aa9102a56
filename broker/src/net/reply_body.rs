//! The body of a reply, and the one scan of it that all layers share.

use std::{
    cell::RefCell,
    mem,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::stream;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use kynomesh_a2a::{
    CallInfo, IdsInReply,
    scan::{Outcome, ReplyScanner, ReplySummary},
};

use super::fault::Fault;

pub(crate) type PolledFrame = Poll<Option<Result<Frame<Bytes>, Fault>>>;
/// It has seen each frame by the time that any layer does.
pub(crate) type SharedScan = Rc<RefCell<ReplyScanner>>;

pub(crate) struct ReplyBody {
    frames: Pin<Box<dyn Body<Data = Bytes, Error = Fault>>>,
    scan: Option<SharedScan>,
    /// Only the body at which the scan began feeds it. Those around that one just pass it on.
    feeds_scan: bool,
    /// Innermost first. They come after `frames`, so that any observers in that are dropped before them.
    observers: Vec<Observer>,
    /// What the scan had found when the observers were last called.
    observed: Option<Findings>,
}

struct Observer {
    wants_each_frame: bool,
    call: Box<dyn FnMut(Option<Fault>)>,
}

/// Enough of a summary to tell whether it has changed. An id never changes once it is known.
#[derive(Clone, Copy, PartialEq)]
struct Findings {
    outcome: Outcome,
    waits_for_caller: bool,
    lacks_ids: [bool; 2],
}

impl Findings {
    fn of(ReplySummary { outcome, waits_for_caller, ids }: &ReplySummary) -> Self {
        let lacks_ids = [ids.task.is_empty(), ids.context.is_empty()];
        Self { outcome: *outcome, waits_for_caller: *waits_for_caller, lacks_ids }
    }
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
        Self {
            frames: Box::pin(frames),
            scan: None,
            feeds_scan: false,
            observers: Vec::new(),
            observed: None,
        }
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

    /// Calls `observer` after each frame that changes the scan's summary, and after the last one,
    /// with the fault if the body has broken off.
    ///
    /// The observer is dropped before the last frame goes on, or when the caller leaves. So a guard
    /// that it owns lasts as long as the call, and is released before the caller can call again.
    /// The observers of inner layers are called and dropped first.
    pub(crate) fn observe(mut self, observer: impl FnMut(Option<Fault>) + 'static) -> Self {
        self.observers.push(Observer { wants_each_frame: false, call: Box::new(observer) });
        self
    }

    /// The same after every frame, which a long stream pays for with each event.
    pub(crate) fn observe_each_frame(
        mut self,
        observer: impl FnMut(Option<Fault>) + 'static,
    ) -> Self {
        self.observers.push(Observer { wants_each_frame: true, call: Box::new(observer) });
        self
    }

    /// Keeps `guard` for as long as an observer would be kept.
    pub(crate) fn hold(self, guard: impl Sized + 'static) -> Self {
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
        let fault = polled.as_ref().and_then(|frame| frame.as_ref().err().copied());
        let is_last = !matches!(&polled, Some(Ok(it)) if it.is_data()) || self.is_end_stream();
        if let Some(scan) = self.scan.as_ref().filter(|_| self.feeds_scan) {
            let mut scan = scan.borrow_mut();
            if let Some(Ok(frame)) = &polled {
                frame.data_ref().inspect(|data| scan.feed(data));
                frame.trailers_ref().inspect(|trailers| scan.feed_trailers(trailers));
            }
            if is_last {
                scan.end(fault.is_some());
            }
        }
        let findings = self.scan.as_ref().map(|scan| Findings::of(scan.borrow().summary()));
        let has_changed = mem::replace(&mut self.observed, findings) != findings;
        self.observers.retain_mut(|observer| {
            if has_changed || is_last || observer.wants_each_frame {
                (observer.call)(fault);
            }
            !is_last
        });
        Poll::Ready(polled)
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

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use http::header::CONTENT_TYPE;

    use super::*;

    type Log = Rc<RefCell<Vec<String>>>;

    /// Writes to the log when it is called and when it is dropped.
    struct Logger(&'static str, Log);

    impl Logger {
        fn into_observer(self) -> impl FnMut(Option<Fault>) {
            move |fault| self.write(if fault.is_some() { " broken" } else { "" })
        }

        fn write(&self, what: &str) {
            self.1.borrow_mut().push(format!("{}{what}", self.0));
        }
    }

    impl Drop for Logger {
        fn drop(&mut self) {
            self.write(" dropped");
        }
    }

    #[test]
    fn observers_hear_of_each_change_and_of_the_end_innermost_first() {
        let piece = r#"{"artifactUpdate":{"taskId":"t"}}"#;
        let steps = [
            (Ok(r#"{"task":{"status":{"state":"working"}}}"#), "inner, each, outer"),
            (Ok(piece), "inner, each, outer"),
            (Ok(piece), "each"),
            (Ok(r#"{"artifactUpdate":{"contextId":"c"}}"#), "inner, each, outer"),
            (Ok(r#"{"task":{"id":"t","status":{"state":6}}}"#), "inner, each, outer"),
            (Ok(r#"{"statusUpdate":{"status":{"state":6}}}"#), "inner, each, outer"),
            (Ok(piece), "each"),
            (
                Err(Fault::AgentFailed),
                "inner broken, inner dropped, each broken, each dropped, outer broken, outer dropped",
            ),
        ];
        let frames =
            steps.map(|it| it.0.map(|json| Frame::data(format!("data: {json}\n\n").into())));
        let reply = http::Response::builder().header(CONTENT_TYPE, "text/event-stream");
        let mut reply = reply.body(ReplyBody::new(StreamBody::new(stream::iter(frames)))).unwrap();
        scan_reply_for(&mut reply, IdsInReply::Wrapped);
        let log = Log::default();
        let observer = |name| Logger(name, log.clone()).into_observer();
        let inner = reply.into_body().observe(observer("inner")).wrap(|body| body);
        let mut body = inner.observe_each_frame(observer("each")).observe(observer("outer"));
        for (frame, expected) in steps {
            assert!(body.poll_next(&mut Context::from_waker(Waker::noop())).is_ready());
            assert_eq!(log.take().join(", "), expected, "{frame:?}");
        }
    }
}

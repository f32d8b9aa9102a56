//! Counts the messages of streams, and makes sure that a broken one looks broken.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture};
use http::{StatusCode, header};
use http_body::Frame;
use tokio::{sync::oneshot, task, time};

use crate::{
    call::{Body, Call, Reply},
    classify::Operation,
    fault::{Dialect, Fault},
    fields::{is_event_stream, is_grpc},
    metrics::TransportMetrics,
    scan::{EventScanner, MessageScanner, Outcome},
    server::Shared,
    set::Forwarded,
    stack::{Stack, Step},
};

/// How long a stopping agent may go on listening after it has ended its streams.
const AGENT_EXIT_TIME: Duration = Duration::from_millis(250);
/// How long a caller that is not reading gets to take the error event.
const ERROR_EVENT_TIME: Duration = Duration::from_secs(1);

type Polled = Poll<Option<Result<Frame<Bytes>, Fault>>>;

pub(crate) struct WatchStreams(Arc<Shared>);

impl WatchStreams {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }
}

impl Step for WatchStreams {
    fn applies(&self, call: &Call) -> bool {
        call.is_a2a() || call.class.speaks_grpc
    }

    async fn run(&self, call: Box<Call>, next: &impl Stack) -> Reply {
        let (class, dialect) = (call.class, call.dialect());
        let reply = next.answer(call).await;
        // A streaming call may be answered with a plain error, so the reply decides.
        if reply.status() != StatusCode::OK || reply.body().is_end_stream() {
            return reply;
        }
        let is_served_here = reply.extensions().get::<Forwarded>().is_none();
        let metrics = || is_served_here.then(|| self.0.metrics.of(class.transport).clone());
        let headers = reply.headers();
        if class.speaks_grpc && is_grpc(headers) {
            let counted = matches!(class.operation, Operation::SendStream | Operation::Subscribe)
                .then(|| Some((MessageScanner::default(), metrics()?)))
                .flatten();
            return reply.map(|body| Box::pin(GrpcStream { body: Some(body), counted }) as Body);
        }
        // An event cannot be added to a body that is compressed, or whose length is promised.
        let is_events = is_event_stream(headers)
            && !headers.contains_key(header::CONTENT_ENCODING)
            && !headers.contains_key(header::CONTENT_LENGTH);
        if !is_events {
            return reply;
        }
        reply.map(|body| {
            Box::pin(EventStream {
                stage: Stage::Relaying(body),
                scanner: EventScanner::default(),
                dialect,
                metrics: metrics(),
                shared: self.0.clone(),
            }) as Body
        })
    }
}

/// A gRPC reply that always ends with a status.
struct GrpcStream {
    body: Option<Body>,
    counted: Option<(MessageScanner, Arc<TransportMetrics>)>,
}

impl http_body::Body for GrpcStream {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let piece = ready!(body.as_mut().poll_frame(cx)).unwrap_or(Err(Fault::AgentFailed));
        let frame = piece.unwrap_or_else(|fault| Frame::trailers(fault.trailers()));
        match (frame.data_ref(), &mut self.counted) {
            (Some(data), Some((scanner, metrics))) => {
                metrics.stream_messages.inc_by(scanner.feed(data))
            }
            (Some(_), None) => {}
            (None, _) => self.body = None,
        }
        Poll::Ready(Some(Ok(frame)))
    }
}

/// Server-sent events that end, when cut short, in an `error` event and then an abort.
///
/// It takes both: some clients take an abort for a clean end, and others ignore the event.
struct EventStream {
    stage: Stage,
    scanner: EventScanner,
    dialect: Dialect,
    /// Absent when a sibling serves the stream: that counts it, and knows its agent.
    metrics: Option<Arc<TransportMetrics>>,
    shared: Arc<Shared>,
}

enum Stage {
    Relaying(Body),
    /// The stream ended cleanly while its task ran. That is allowed, but it is also what a Python
    /// agent does on SIGTERM. The future tells whether the agent is still there.
    Doubting(LocalBoxFuture<'static, bool>),
    /// The future waits for the error event to be sent, since an abort discards unsent bytes.
    Aborting(LocalBoxFuture<'static, ()>, Fault),
    Ended,
}

impl EventStream {
    fn doubt(&mut self) {
        let shared = self.shared.clone();
        self.stage = Stage::Doubting(Box::pin(async move {
            time::sleep(AGENT_EXIT_TIME).await;
            shared.config.agent.connect().await.is_ok()
        }));
    }

    fn fail(&mut self, fault: Fault) -> Polled {
        let gap: &[u8] = if self.scanner.is_mid_event() { b"\n\n" } else { b"" };
        let (on_drop, dropped) = oneshot::channel();
        let event =
            LastEvent { bytes: [gap, &fault.event(&self.dialect)].concat(), _on_drop: on_drop };
        let sent = async {
            let _ = time::timeout(ERROR_EVENT_TIME, dropped).await;
            // The event may only have been copied to a buffer, which the connection now flushes.
            task::yield_now().await;
        };
        self.stage = Stage::Aborting(Box::pin(sent), fault);
        Poll::Ready(Some(Ok(Frame::data(Bytes::from_owner(event)))))
    }
}

impl http_body::Body for EventStream {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let this = self.get_mut();
        loop {
            match &mut this.stage {
                Stage::Relaying(body) => match ready!(body.as_mut().poll_frame(cx)) {
                    Some(Ok(frame)) => {
                        let events = frame.data_ref().map_or(0, |data| this.scanner.feed(data));
                        this.metrics.iter().for_each(|it| it.stream_messages.inc_by(events));
                        return Poll::Ready(Some(Ok(frame)));
                    }
                    Some(Err(fault)) => return this.fail(fault),
                    None if this.metrics.is_some()
                        && this.scanner.outcome() == Outcome::Running =>
                    {
                        this.doubt()
                    }
                    None => this.stage = Stage::Ended,
                },
                Stage::Doubting(agent_is_there) => {
                    if !ready!(agent_is_there.poll_unpin(cx)) {
                        this.metrics.iter().for_each(|it| it.failed.inc());
                        return this.fail(Fault::AgentFailed);
                    }
                    this.stage = Stage::Ended;
                }
                Stage::Aborting(sent, fault) => {
                    ready!(sent.poll_unpin(cx));
                    let fault = *fault;
                    this.stage = Stage::Ended;
                    return Poll::Ready(Some(Err(fault)));
                }
                Stage::Ended => return Poll::Ready(None),
            }
        }
    }
}

/// Bytes that tell when the connection is done with them.
struct LastEvent {
    bytes: Vec<u8>,
    _on_drop: oneshot::Sender<()>,
}

impl AsRef<[u8]> for LastEvent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

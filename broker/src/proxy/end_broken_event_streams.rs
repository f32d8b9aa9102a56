//! Makes sure that a broken stream of server-sent events looks broken.
//!
//! Such a stream ends in an `error` event and then an abort. It takes both: some clients take an
//! abort for a clean end, and others ignore the event.

use std::{
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture};
use http::{StatusCode, header};
use http_body::{Body, Frame};
use kynomesh_a2a::{CallInfo, Endpoint, headers::is_event_stream, scan::Outcome};
use tokio::{sync::oneshot, task, time};

use crate::{
    config::AgentAddress,
    net::{
        self, EventBuffer, Fault, FnLayer, PolledFrame, ReplyBody, RequestExt, Response,
        SharedScan, from_fn, guarded_bytes, scan_reply,
    },
    siblings::FromSibling,
    telemetry::Metrics,
};

/// How long a caller that is not reading gets to take the error event.
const ERROR_EVENT_TIME: Duration = Duration::from_secs(1);
/// The same for a sibling's error event, which is on its way already.
const RELAYED_EVENT_TIME: Duration = Duration::from_millis(50);

struct Handles {
    agent: Option<AgentAddress>,
    metrics: Arc<Metrics>,
}

/// The activator has no `agent`. Its streams come from a broker, which checks on its own.
pub(crate) fn layer(agent: Option<AgentAddress>, metrics: Arc<Metrics>) -> FnLayer {
    let handles = Rc::new(Handles { agent, metrics });
    from_fn(move |request, inner| {
        let call = request.info();
        if !call.is_a2a() || call.is_grpc {
            return inner.call(request);
        }
        let (call, handles) = (call.clone(), handles.clone());
        let replying = inner.call(request);
        Box::pin(async move {
            let mut reply = replying.await?;
            if !can_take_an_event(&reply) {
                return Ok(reply);
            }
            let is_from_sibling = reply.extensions().get::<FromSibling>().is_some();
            let scan = scan_reply(&mut reply, &call);
            let stream = |body| EventStream {
                stage: Stage::Streaming(body),
                scan,
                unfinished: EventBuffer::default(),
                is_from_sibling,
                endpoint: call.endpoint,
                jsonrpc_id: call.jsonrpc_id.get().map(|id| id[..].into()).unwrap_or_default(),
                handles,
            };
            Ok(reply.map(|body| body.wrap(stream)))
        })
    })
}

/// A streaming call may be answered with a plain error, so the reply decides. An event cannot be
/// added to a body that is compressed, or whose length is promised.
fn can_take_an_event(reply: &Response) -> bool {
    let headers = reply.headers();
    is_event_stream(headers)
        && reply.status() == StatusCode::OK
        && !reply.body().is_end_stream()
        && !headers.contains_key(header::CONTENT_ENCODING)
        && !headers.contains_key(header::CONTENT_LENGTH)
}

struct EventStream {
    stage: Stage,
    scan: SharedScan,
    unfinished: EventBuffer,
    /// Whether a sibling serves the stream. That one then checks on its own agent.
    is_from_sibling: bool,
    /// All that an error event needs. A stream may last for hours, so it keeps no more of its call.
    endpoint: Endpoint,
    jsonrpc_id: Box<[u8]>,
    handles: Rc<Handles>,
}

enum Stage {
    Streaming(ReplyBody),
    /// The stream ended cleanly, but while its task ran or within an event. That is allowed, but it
    /// is also what a Python agent does on SIGTERM. The future tells whether the agent still listens.
    CheckingAgentAlive(LocalBoxFuture<'static, bool>),
    /// The future waits for the error event to be sent, since an abort discards unsent bytes.
    Aborting(LocalBoxFuture<'static, ()>, Fault),
    Ended,
}

impl EventStream {
    fn check_agent_alive(&self) -> Stage {
        let handles = self.handles.clone();
        Stage::CheckingAgentAlive(Box::pin(async move {
            match &handles.agent {
                Some(agent) => net::is_still_listening(agent).await,
                None => true,
            }
        }))
    }

    /// Whether a clean end could be that of an agent that is stopping.
    fn has_ended_early(&self) -> bool {
        let is_early = self.scan.borrow().outcome().may_be_running() || self.unfinished.len() > 0;
        is_early && !self.is_from_sibling
    }

    /// Returns the error event, after which the stream is aborted.
    fn fail(&mut self, fault: Fault) -> PolledFrame {
        // The sibling has ended the stream in the same way, and has counted that.
        if self.is_from_sibling && self.scan.borrow().summary().outcome == Outcome::Error {
            self.stage = Stage::Aborting(Box::pin(time::sleep(RELAYED_EVENT_TIME)), fault);
            return Poll::Ready(Some(Ok(Frame::data(Bytes::new()))));
        }
        self.handles.metrics.record_error(fault);
        // If half an event has gone on already, any event after it would make the caller parse that.
        if self.scan.borrow().unfinished_bytes() > self.unfinished.take().map_or(0, |it| it.len()) {
            self.stage = Stage::Ended;
            return Poll::Ready(Some(Err(fault)));
        }
        let gap = if self.scan.borrow().is_mid_event() { "\n\n" } else { "" };
        let (on_drop, dropped) = oneshot::channel::<()>();
        let jsonrpc_id = self.jsonrpc_id.to_vec().into();
        let call = CallInfo { endpoint: self.endpoint, jsonrpc_id, ..CallInfo::default() };
        let text = format!("{gap}{}", fault.to_error_reply().to_event(&call));
        let sent = async {
            let _ = time::timeout(ERROR_EVENT_TIME, dropped).await;
            // The event may only have been copied to a buffer, which the connection now flushes.
            task::yield_now().await;
        };
        self.stage = Stage::Aborting(Box::pin(sent), fault);
        Poll::Ready(Some(Ok(Frame::data(guarded_bytes(text.into(), on_drop)))))
    }
}

impl Body for EventStream {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let this = self.get_mut();
        loop {
            this.stage = match &mut this.stage {
                Stage::Streaming(body) => match body.poll_next(cx).map_ok(Frame::into_data) {
                    Poll::Pending => {
                        let overdue = this.unfinished.take_if_overdue(cx).map(Frame::data);
                        return overdue.map_or(Poll::Pending, |it| Poll::Ready(Some(Ok(it))));
                    }
                    Poll::Ready(Some(Ok(Ok(data)))) => {
                        match this.unfinished.push(data, this.scan.borrow().unfinished_bytes()) {
                            ready if ready.is_empty() => continue,
                            ready => return Poll::Ready(Some(Ok(Frame::data(ready)))),
                        }
                    }
                    Poll::Ready(Some(Ok(Err(trailers)))) if this.unfinished.len() == 0 => {
                        return Poll::Ready(Some(Ok(trailers)));
                    }
                    Poll::Ready(Some(Err(fault))) => return this.fail(fault),
                    Poll::Ready(_) if this.has_ended_early() => this.check_agent_alive(),
                    Poll::Ready(_) => Stage::Ended,
                },
                Stage::CheckingAgentAlive(is_alive) => {
                    if !ready!(is_alive.poll_unpin(cx)) {
                        this.handles.metrics.of(this.endpoint.binding).failed.inc();
                        return this.fail(Fault::AgentFailed);
                    }
                    Stage::Ended
                }
                Stage::Aborting(sent, fault) => {
                    ready!(sent.poll_unpin(cx));
                    let fault = *fault;
                    this.stage = Stage::Ended;
                    return Poll::Ready(Some(Err(fault)));
                }
                Stage::Ended => {
                    return Poll::Ready(this.unfinished.take().map(Frame::data).map(Ok));
                }
            }
        }
    }
}

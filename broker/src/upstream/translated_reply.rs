//! Gives a caller the agent's reply in the caller's own dialect.

use std::{rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use kynomesh_a2a::{
    IdsInReply,
    framing::Piece,
    translate::{CallError, Dialect, Exchange},
};
use tokio::{sync::Semaphore, time::timeout};

use super::reply_messages::{Failure, ReplyMessages};
use crate::{
    config::AgentAddress,
    net::{
        self, Fault, ProxyResult, ReplyBody, Response, ResponseFuture, SharedScan, guarded_bytes,
        scan_reply_for,
    },
    telemetry::Metrics,
};

/// How long an agent gets to close a stream whose last event has passed.
const CLOSE_TIME: Duration = Duration::from_millis(500);

pub(crate) struct ReplyHandles {
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) agent: AgentAddress,
    /// A permit for each byte of the large messages that are being translated for callers.
    pub(crate) reply_budget: Arc<Semaphore>,
}

pub(crate) struct TranslatedReply {
    pub(crate) exchange: Exchange,
    pub(crate) handles: Rc<ReplyHandles>,
}

impl TranslatedReply {
    /// `snapshot` asks for the task with which a subscription has to begin, once it is awaited.
    pub(crate) async fn translate(
        self,
        replying: ResponseFuture,
        snapshot: Option<ResponseFuture>,
    ) -> ProxyResult {
        let (mut reply, is_streaming) = (replying.await?, self.exchange.is_streaming());
        let is_watched =
            is_streaming && matches!(self.exchange.caller(), Dialect::Grpc | Dialect::JsonRpc0_3);
        let scan = is_watched.then(|| scan_reply_for(&mut reply, IdsInReply::NoIds));
        let (mut head, body) = reply.into_parts();
        let mut messages = ReplyMessages::new(&head, body, self.handles.reply_budget.clone());
        // The head waits for the first message, so that an error in its place gets its own status.
        let first = match snapshot.filter(|_| head.status.is_success()) {
            Some(snapshot) => Box::pin(self.snapshot(snapshot)).await,
            None if is_streaming => {
                self.next_event(&mut messages).await.map(Option::unwrap_or_default)
            }
            None => self.only_message(&mut messages, &mut head.headers).await,
        };
        let first = match first {
            Ok(first) => first,
            Err(Failure::Broken(fault)) => return Err(fault.into()),
            Err(Failure::Error(error)) => {
                return Ok(self.of_error(&self.exchange.with_reason(*error), &head.headers));
            }
        };
        let headers = self.exchange.reply_headers(&head.headers);
        let mut reply = Response::new(match self.exchange.trailers() {
            _ if is_streaming => self.stream(first, messages, scan),
            Some(trailers) => ReplyBody::with_trailers(first, trailers),
            None => ReplyBody::whole(first),
        });
        *reply.headers_mut() = headers;
        Ok(reply)
    }

    /// The subscription is open by now, so no event can fall between the two.
    async fn snapshot(&self, replying: ResponseFuture) -> Result<Bytes, Failure> {
        let (head, body) = replying.await.map_err(|it| Failure::Broken(it.fault))?.into_parts();
        let mut messages = ReplyMessages::new(&head, body, self.handles.reply_budget.clone());
        let task = self.exchange.translate_snapshot(&first_message(&mut messages).await?)?;
        Ok(with_room(task, &mut messages))
    }

    /// The trailers of a gRPC agent are added to `headers`, since no other binding has any.
    async fn only_message(
        &self,
        messages: &mut ReplyMessages,
        headers: &mut HeaderMap,
    ) -> Result<Bytes, Failure> {
        let message = first_message(messages).await?;
        if messages.next().await?.is_some() {
            return Err(CallError::of_reply("it has more than one message").into());
        }
        headers.extend(messages.take_trailers().unwrap_or_default());
        Ok(with_room(self.exchange.translate_message(&message)?, messages))
    }

    async fn next_event(&self, messages: &mut ReplyMessages) -> Result<Option<Bytes>, Failure> {
        Ok(match messages.next().await? {
            Some(Piece::Message(it)) => {
                Some(with_room(self.exchange.translate_message(&it)?, messages))
            }
            Some(Piece::KeepAlive) => Some(self.exchange.keep_alive()),
            None => None,
        })
    }

    fn stream(self, first: Bytes, messages: ReplyMessages, scan: Option<SharedScan>) -> ReplyBody {
        let rest = stream::unfold(Some((self, messages, scan)), async |state| {
            let (call, mut messages, scan) = state?;
            let next = call.next_event(&mut messages);
            let next = match call.is_final(scan.as_ref()) {
                true => Box::pin(timeout(CLOSE_TIME, next)).await.unwrap_or(Ok(None)),
                false => next.await,
            };
            let last = match next {
                Ok(Some(event)) => {
                    return Some((Ok(Frame::data(event)), Some((call, messages, scan))));
                }
                Ok(None) if Box::pin(call.has_agent_stopped(scan)).await => Err(Fault::AgentFailed),
                Ok(None) => Ok(Frame::trailers(call.exchange.trailers()?)),
                Err(Failure::Broken(fault)) => Err(fault),
                Err(Failure::Error(error)) => {
                    let error = call.exchange.with_reason(*error);
                    call.count(&error);
                    let event = || Frame::data(call.exchange.error_event(&error));
                    Ok(call.exchange.error_trailers(&error).map_or_else(event, Frame::trailers))
                }
            };
            Some((last, None))
        });
        ReplyBody::new(StreamBody::new(stream::iter([Ok(Frame::data(first))]).chain(rest.fuse())))
    }

    /// In 0.3 a stream ends with a question, while an agent of 1.0 may keep it open.
    fn is_final(&self, scan: Option<&SharedScan>) -> bool {
        self.exchange.caller() == Dialect::JsonRpc0_3
            && scan.is_some_and(|it| it.borrow().summary().waits_for_caller)
    }

    /// An agent that is told to stop may end its streams cleanly, while their tasks still run. For a
    /// caller that gets events, `proxy/end_broken_event_streams.rs` watches for that.
    async fn has_agent_stopped(&self, scan: Option<SharedScan>) -> bool {
        self.exchange.caller() == Dialect::Grpc
            && scan.is_some_and(|it| it.borrow().outcome().may_be_running())
            && !net::is_still_listening(&self.handles.agent).await
    }

    /// A whole reply that says `error`, with those of the agent's headers that still apply.
    pub(crate) fn of_error(&self, error: &CallError, agents_headers: &HeaderMap) -> Response {
        self.count(error);
        self.exchange.error_reply(error, agents_headers).map(ReplyBody::whole)
    }

    fn count(&self, error: &CallError) {
        if error.is_from_translation {
            self.handles.metrics.record_error(Fault::Untranslatable);
        }
    }
}

async fn first_message(messages: &mut ReplyMessages) -> Result<Bytes, Failure> {
    loop {
        match messages.next().await? {
            Some(Piece::Message(message)) => return Ok(message),
            Some(Piece::KeepAlive) => {}
            None => return Err(CallError::of_reply("it has no message").into()),
        }
    }
}

fn with_room(translated: Vec<u8>, messages: &mut ReplyMessages) -> Bytes {
    match messages.take_room() {
        Some(room) => guarded_bytes(translated.into(), room),
        None => translated.into(),
    }
}

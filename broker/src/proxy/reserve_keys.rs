//! Lets a send reach the agent only if no earlier one has its idempotency key, and tells the journal
//! what has come of it. A repeat gets an empty reply, which `answer_repeats.rs` replaces.

use std::{
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body::{Body, Frame, SizeHint};
use kynomesh_a2a::{
    CallInfo,
    compression::PlainBody,
    headers::IDEMPOTENCY_KEY,
    record::{history_length, is_refusal},
    scan::{Outcome, ReplySummary},
    translate::Dialect,
};
use kynomesh_proto::journal::{self, Piece, SendResult};
use tokio::sync::Semaphore;

use crate::{
    config::{KeySource, limits},
    discovery::Discovery,
    journal::{Journal, Repeat, Reservation, micros_now},
    net::{
        Fault, FnLayer, PolledFrame, ProxyResult, ReplyBody, Request, RequestExt, Response,
        SharedScan, SharedService, from_fn, scan_reply,
    },
    queries::{Credentials, MessageReader, SendKey},
};

pub(crate) struct Handles {
    pub(crate) sources: Vec<KeySource>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) discovery: Arc<Discovery>,
    /// For large messages, with a permit for each byte.
    pub(crate) reply_budget: Arc<Semaphore>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| {
        let may_have_key = handles.sources.contains(&KeySource::MessageId)
            || request.headers().contains_key(IDEMPOTENCY_KEY);
        match request.info().is_send() && may_have_key {
            true => Box::pin(handles.clone().send_once(request, inner.clone())),
            false => inner.call(request),
        }
    })
}

impl Handles {
    async fn send_once(self: Rc<Self>, request: Request, inner: SharedService) -> ProxyResult {
        let call = request.info().clone();
        let credentials = Credentials::of(&request, &self.discovery.view().credential_places);
        let plain =
            PlainBody::of(request.headers(), request.body().buffered(), limits::ROUTED_BYTES);
        if !request.body().is_read() || plain.error.is_some() {
            drop(plain);
            return request.refuse(Fault::KeyUnreadable).await;
        }
        let key = SendKey::of(&request, &plain.bytes, &credentials, &self.sources)?;
        let history_length = history_length(&call, request.uri(), &plain.bytes);
        drop(plain);
        let Some(SendKey { key, fingerprint }) = key else { return inner.call(request).await };
        let wanted = journal::Reservation {
            fingerprint: fingerprint.clone(),
            scope: credentials.scope.clone(),
            caller: call.identity.as_ref().map(|it| it.name().to_owned()).unwrap_or_default(),
        };
        let Some(mut reservation) =
            Reservation::make(self.journal.clone(), key.clone(), wanted).await?
        else {
            let mut reply = Response::default();
            reply.extensions_mut().insert(Repeat {
                call,
                credentials,
                key,
                fingerprint,
                history_length,
            });
            return Ok(reply);
        };
        reservation.set_result(SendResult::default());
        let began_micros = micros_now().cast_signed();
        match inner.call(request).await {
            Ok(reply) => Ok(self.watch(reply, &call, reservation, began_micros)),
            Err(error) => {
                if !error.fault.may_have_run() {
                    reservation.release();
                }
                Err(error)
            }
        }
    }

    fn watch(
        &self,
        mut reply: Response,
        call: &CallInfo,
        reservation: Reservation,
        began_micros: i64,
    ) -> Response {
        let mut watch = ResultWatch {
            reservation,
            began_micros,
            scan: scan_reply(&mut reply, call),
            reader: MessageReader::new(reply.status(), reply.headers(), self.reply_budget.clone()),
            first: Piece {
                dialect: Dialect::of_call(call).map_or(0, |it| it as i32),
                ..Piece::default()
            },
            is_stream: call.operation().is_streaming(),
        };
        if !reply.status().is_success() || reply.body().is_end_stream() {
            watch.release_if_refused(reply.status(), reply.headers());
            return reply;
        }
        reply.map(|body| body.wrap(|body| WatchedBody { body, watch: Some(watch) }))
    }
}

/// Reads a reply until it is known what a repeat is to get.
struct ResultWatch {
    reservation: Reservation,
    began_micros: i64,
    scan: SharedScan,
    reader: MessageReader,
    /// The reply's first message, once that has come.
    first: Piece,
    is_stream: bool,
}

impl ResultWatch {
    /// Returns whether the result is final.
    fn feed(&mut self, frame: Option<&Frame<Bytes>>, is_end: bool) -> bool {
        let (data, first) = (frame.and_then(Frame::data_ref), &mut self.first.message);
        self.reader.feed(data.map_or(&[], |it| it), is_end, |message| {
            if first.is_empty() {
                *first = message;
            }
        });
        let scan = self.scan.clone();
        let (scan, has_message) = (scan.borrow(), !self.first.message.is_empty());
        let ReplySummary { ids, outcome, waits_for_caller } = scan.summary();
        if !ids.task.is_empty() && !matches!(outcome, Outcome::Unknown | Outcome::Error) {
            // A follow-up's stream begins with the task as it was, which seems to wait.
            let follows_task = self.is_stream && outcome.may_be_running();
            let is_known =
                is_end || has_message && (follows_task || *waits_for_caller || outcome.has_ended());
            if is_known {
                let (task, began_micros) = (ids.task.clone().into(), self.began_micros);
                self.reservation.set_result(SendResult {
                    task,
                    began_micros,
                    follows_task,
                    message: None,
                });
            }
            return is_known;
        }
        if scan.outcome() == Outcome::Error {
            self.release_if_refused(
                StatusCode::OK,
                frame.and_then(Frame::trailers_ref).unwrap_or(&HeaderMap::new()),
            );
        } else if has_message {
            self.reservation.set_result(SendResult {
                message: Some(self.first.clone()),
                ..SendResult::default()
            });
        }
        is_end
    }

    fn release_if_refused(&mut self, status: StatusCode, headers: &HeaderMap) {
        if is_refusal(status, headers, &self.first.message) {
            self.reservation.release();
        }
    }
}

struct WatchedBody {
    body: ReplyBody,
    watch: Option<ResultWatch>,
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let this = self.get_mut();
        let next = ready!(this.body.poll_next(cx));
        this.watch.take_if(|watch| match &next {
            Some(Ok(frame)) => {
                watch.feed(Some(frame), !frame.is_data() || this.body.is_end_stream())
            }
            Some(Err(_)) => true,
            None => watch.feed(None, true),
        });
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

//! Copies one reply to the journal as it passes on to its caller.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures::{FutureExt, future::LocalBoxFuture};
use http::{HeaderMap, StatusCode};
use http_body::{Body, Frame, SizeHint};
use kynomesh_a2a::{
    Binding, IdsInReply, grpc,
    list::{read_page, summarize_task},
    scan::{Outcome, ReplyScanner},
    strict::normalize_context_id,
};
use kynomesh_proto::journal::Piece;
use tokio::time::{Sleep, sleep};

use super::{handle::Journal, open_task::Update, recorder::Origin};
use crate::{
    config::limits,
    net::{Fault, PolledFrame, ReplyBody, SharedScan},
    queries::{Credentials, MessageReader, TaskQuery},
};

/// The call whose reply it is.
pub(crate) enum Source {
    /// A send, or another call that changes a task of which the broker no longer knows.
    Send(Origin),
    /// A call about an open task. Of a subscription only the last state is taken, since its events
    /// may overlap what is recorded.
    Read(Arc<TaskQuery>),
    /// A list, which may show an open task as ended.
    List(Binding, Credentials),
}

/// What has to be done before the caller gets a frame.
type Wait = LocalBoxFuture<'static, ()>;

/// What is done with the reply's messages.
pub(crate) struct Recording {
    journal: Arc<Journal>,
    scan: SharedScan,
    reader: MessageReader,
    /// What each piece is like, but for its message.
    form: Piece,
    is_stream: bool,
    /// Absent once a send's task is recorded.
    source: Option<Source>,
    /// Empty until then.
    task: Bytes,
    /// As of the last update.
    outcome: Outcome,
    /// Present while the reader holds output that is yet to be recorded, until that is due.
    deferred: Option<Pin<Box<Sleep>>>,
}

impl Recording {
    pub(crate) fn new(
        journal: Arc<Journal>,
        source: Source,
        (scan, reader): (SharedScan, MessageReader),
        form: Piece,
        is_stream: bool,
    ) -> Self {
        Self {
            journal,
            scan,
            reader,
            form,
            is_stream,
            source: Some(source),
            task: Bytes::new(),
            outcome: Outcome::Unknown,
            deferred: None,
        }
    }

    pub(crate) fn around(self, body: ReplyBody) -> impl Body<Data = Bytes, Error = Fault> {
        RecordedBody { body, recording: Some(self), held: None }
    }

    /// Most events are more output of a task that runs. At an agent's pace each finds the CPU's cache
    /// cold, so it is only copied, and many are recorded together.
    fn defer(&mut self, data: &[u8]) -> bool {
        let is_output =
            self.source.is_none() && self.scan.borrow().summary().outcome == self.outcome;
        let is_deferred = is_output && self.outcome.may_be_running() && self.reader.defer(data);
        if is_deferred {
            self.deferred.get_or_insert_with(|| Box::pin(sleep(limits::OUTPUT_BATCH_TIME)));
        }
        is_deferred
    }

    fn record_deferred_when_due(&mut self, cx: &mut Context<'_>) {
        if self.deferred.as_mut().is_some_and(|it| it.poll_unpin(cx).is_ready()) {
            self.feed(&[], false);
        }
    }

    /// A task's end should be committed before the caller gets it.
    fn feed(&mut self, data: &[u8], is_end: bool) -> Option<Wait> {
        let mut pieces = Vec::new();
        self.deferred = None;
        self.reader
            .feed(data, is_end, |message| pieces.push(Piece { message, ..self.form.clone() }));
        if let Some(Source::List(binding, credentials)) = &self.source {
            let ended = ended_tasks(*binding, &pieces.pop()?.message)?;
            return Some(Box::pin(self.journal.add_listed_ends(ended, credentials)?));
        }
        let outcome = self.scan.borrow().summary().outcome;
        // An error that is a message is the last one. One that is an event of that name is no piece.
        if outcome == Outcome::Error {
            pieces.pop_if(|it| is_error(it));
        }
        let has_gap = self.reader.has_missed_one();
        if pieces.is_empty() && !has_gap {
            return None;
        }
        self.outcome = outcome;
        let is_first = matches!(self.source, Some(Source::Send(_)));
        let batch = self.record(Update { outcome, pieces, has_gap, webhooks: Vec::new() });
        // A poll or another caller may have been the first to see this end.
        let is_later = outcome.has_ended() && !is_first;
        let batch = batch.or_else(|| is_later.then(|| self.journal.pending_end())?)?;
        let journal = self.journal.clone();
        Some(Box::pin(async move { journal.commit(batch).await }))
    }

    fn record(&mut self, mut update: Update) -> Option<u64> {
        let Some(source) = &self.source else {
            return self.journal.with_recorder(|it| it.add(&self.task, update));
        };
        let scan = self.scan.borrow();
        let ids = &scan.summary().ids;
        // A message may name a task, and is none.
        if ids.task.is_empty() || update.outcome == Outcome::Unknown {
            return None;
        }
        let task = Bytes::copy_from_slice(&ids.task);
        if let Source::Read(query) = source {
            if self.is_stream && !update.outcome.has_ended() {
                return None;
            }
            update.pieces = Vec::from_iter(update.pieces.pop());
            return self
                .journal
                .with_recorder(|it| it.add_read((&task, &ids.context), query, update));
        }
        let Some(Source::Send(mut origin)) = self.source.take() else { return None };
        name_context(&mut origin, &ids.context);
        let context = Bytes::copy_from_slice(&ids.context);
        self.task = task;
        self.journal.with_recorder(|it| it.begin((&self.task, context), origin, update))
    }
}

fn is_error(piece: &Piece) -> bool {
    let mut scanner = ReplyScanner::new(StatusCode::OK, &HeaderMap::new(), IdsInReply::NoIds);
    scanner.feed(&piece.message);
    scanner.outcome() == Outcome::Error
}

fn ended_tasks(binding: Binding, page: &Bytes) -> Option<Vec<Bytes>> {
    let body = if binding == Binding::Grpc { grpc::frame(page) } else { page.clone() };
    let page = read_page(binding, &body)?;
    let summaries = page.tasks().map(|task| summarize_task(binding, task));
    Some(summaries.filter(|it| it.outcome.has_ended()).map(|it| it.ids.task.into()).collect())
}

fn name_context(origin: &mut Origin, context: &[u8]) {
    if let Some(private) = &mut origin.sender.private_context {
        *private = Bytes::copy_from_slice(&normalize_context_id(context));
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if self.deferred.is_some() {
            self.feed(&[], false);
        }
        // The reply has named its task, and has broken off or been left before a message was whole.
        if matches!(self.source, Some(Source::Send(_))) {
            let outcome = self.scan.borrow().summary().outcome;
            self.record(Update { outcome, has_gap: true, ..Update::default() });
        }
        let scan = self.scan.borrow();
        match self.source.take() {
            None if self.is_stream => self.journal.with_recorder(|it| it.end_stream(&self.task)),
            Some(Source::Send(mut origin))
                if origin.sender.private_context.is_some()
                    && !scan.summary().ids.context.is_empty() =>
            {
                name_context(&mut origin, &scan.summary().ids.context);
                self.journal.with_recorder(|it| it.add_owner(origin.sender));
            }
            _ => {}
        }
    }
}

type NextFrame = Option<Result<Frame<Bytes>, Fault>>;

struct RecordedBody {
    body: ReplyBody,
    /// Absent after the last frame.
    recording: Option<Recording>,
    /// The frame with a task's final state, and the wait for the commit of that.
    held: Option<Box<(NextFrame, Wait)>>,
}

impl Body for RecordedBody {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        let this = self.get_mut();
        if this.held.is_none() {
            let Poll::Ready(next) = this.body.poll_next(cx) else {
                this.recording.iter_mut().for_each(|it| it.record_deferred_when_due(cx));
                return Poll::Pending;
            };
            let Some(recording) = &mut this.recording else { return Poll::Ready(next) };
            let data = next.as_ref().and_then(|it| it.as_ref().ok()?.data_ref());
            let is_last = data.is_none() || this.body.is_end_stream();
            if !is_last && data.is_some_and(|it| recording.defer(it)) {
                return Poll::Ready(next);
            }
            let is_end = is_last && !matches!(next, Some(Err(_)));
            let wait = recording.feed(data.map_or(&[], |it| it), is_end);
            this.recording.take_if(|_| is_last);
            let Some(wait) = wait else { return Poll::Ready(next) };
            this.held = Some(Box::new((next, wait)));
        }
        if let Some(held) = &mut this.held {
            ready!(held.1.poll_unpin(cx));
        }
        Poll::Ready(this.held.take().and_then(|held| held.0))
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.held.is_some() { SizeHint::default() } else { self.body.size_hint() }
    }
}

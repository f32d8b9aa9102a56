//! A span and a line in the access log for each call. With neither on, no call enters this step.

mod export;
mod subject;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode};
use http_body::{Frame, SizeHint};
use opentelemetry::{
    KeyValue,
    trace::{Status, TraceContextExt},
};
use tokio::time::Instant;
use tracing::info;

pub(crate) use self::export::Traces;
use self::subject::Subject;
use crate::{
    call::{Body, Call, Reply, is_last},
    fault::Fault,
    progress::Progress,
    scan::Outcome,
    server::Shared,
    stack::{Stack, Step},
};

pub(crate) struct Record(Arc<Shared>);

impl Record {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }
}

impl Step for Record {
    fn applies(&self, _: &Call) -> bool {
        self.0.traces.is_some() || self.0.config.access_log
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let subject = Subject::of(&call);
        let name = subject.method.unwrap_or("passthrough");
        let mut entry = Box::new(Entry {
            span: self.0.traces.as_ref().map(|traces| traces.begin(name, &mut call.head.headers)),
            is_logged: self.0.config.access_log,
            began: Instant::now(),
            caller: call.caller.address.clone(),
            verb: call.head.method.clone(),
            // A query may hold credentials.
            path: call.head.uri.path().chars().take(subject::TEXT_CHARACTERS).collect(),
            subject,
            reply: None,
            fault: None,
        });
        let reply = next.answer(call).await;
        entry.reply = Some((reply.status(), Progress::new(&reply, entry.subject.shape)));
        entry.fault = reply.extensions().get().copied();
        reply.map(|body| Box::pin(Recorded { body, entry }) as Body)
    }
}

/// It is written when it is dropped, so a call that its caller abandons has one too.
struct Entry {
    span: Option<opentelemetry::Context>,
    is_logged: bool,
    began: Instant,
    caller: HeaderValue,
    verb: Method,
    path: String,
    subject: Subject,
    reply: Option<(StatusCode, Progress)>,
    fault: Option<Fault>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let (status, progress) =
            self.reply.as_ref().map(|(status, it)| (status.as_u16(), it)).unzip();
        let Subject { transport, method, concerns_a_task, .. } = self.subject;
        let [task, context] = self.subject.ids(progress);
        let seen = progress.map_or(Outcome::Unknown, Progress::outcome);
        let outcome = (concerns_a_task || seen == Outcome::Error).then(|| seen.label());
        let (fault, caller) =
            (self.fault.map(Fault::reason), self.caller.to_str().unwrap_or_default());
        let (transport, verb, path) = (transport.label(), self.verb.as_str(), &*self.path);
        let span = self.span.as_ref().map(|context| context.span());
        if self.is_logged {
            let trace = span.as_ref().map(|span| span.span_context().trace_id().to_string());
            let seconds = self.began.elapsed().as_secs_f64();
            info!(
                caller,
                verb,
                path,
                transport,
                method,
                status,
                outcome,
                fault,
                task,
                context,
                seconds,
                trace,
                "call"
            );
        }
        let Some(span) = span else { return };
        let texts = [
            ("a2a.transport", Some(transport)),
            ("a2a.method", method),
            ("a2a.task.id", task.as_deref()),
            ("a2a.context.id", context.as_deref()),
            ("a2a.outcome", outcome),
            ("client.address", Some(caller)),
            ("error.type", fault),
            ("http.request.method", Some(verb)),
            ("url.path", Some(path)),
        ];
        span.set_attributes(
            texts.into_iter().filter_map(|(key, text)| Some(KeyValue::new(key, text?.to_owned()))),
        );
        span.set_attributes(
            status.map(|code| KeyValue::new("http.response.status_code", i64::from(code))),
        );
        if matches!(seen, Outcome::Error | Outcome::Failed) {
            span.set_status(Status::error(""));
        }
        span.end();
    }
}

struct Recorded {
    body: Body,
    entry: Box<Entry>,
}

impl http_body::Body for Recorded {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let Self { body, entry } = &mut *self;
        let piece = ready!(body.as_mut().poll_frame(cx));
        if let Some((_, progress)) = &mut entry.reply {
            progress.saw(&piece, is_last(&piece, body));
        }
        if let Some(Err(fault)) = piece {
            entry.fault = Some(fault);
        }
        Poll::Ready(piece)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

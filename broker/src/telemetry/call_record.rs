//! One call's span and its line in the access log.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use kynomesh_a2a::{CallInfo, Ids, IdsInReply, scan::Outcome};
use opentelemetry::{
    KeyValue,
    trace::{Status, TraceContextExt},
};
use tokio::time::Instant;
use tracing::info;

use super::{metrics::transport_label, traces::Traces};
use crate::net::{Fault, Request, RequestExt, SharedScan};

/// How much of a path or an id is recorded.
const TEXT_CHARACTERS: usize = 256;

/// It is written when it is dropped, so a call that its caller abandons has one too.
pub(crate) struct CallRecord {
    call: Arc<CallInfo>,
    span: Option<opentelemetry::Context>,
    is_logged: bool,
    began: Instant,
    verb: Method,
    path: String,
    pub(crate) reply: Option<(StatusCode, SharedScan)>,
    fault: Option<Fault>,
}

impl CallRecord {
    /// With `traces`, it also writes the new span's id into the request.
    pub(crate) fn begin(request: &mut Request, traces: Option<&Traces>, is_logged: bool) -> Self {
        let call = request.info().clone();
        let name = method_name(&call).unwrap_or("passthrough");
        Self {
            span: traces.map(|traces| traces.begin(name, request.headers_mut())),
            is_logged,
            began: Instant::now(),
            verb: request.method().clone(),
            // The query is left out, because it may hold credentials.
            path: request.uri().path().chars().take(TEXT_CHARACTERS).collect(),
            call,
            reply: None,
            fault: None,
        }
    }

    pub(crate) fn note_fault(&mut self, fault: Option<Fault>) {
        self.fault = self.fault.or(fault);
    }
}

/// One of a fixed few names, whatever the caller wrote. Passthrough has none, but for a card.
fn method_name(call: &CallInfo) -> Option<&'static str> {
    match call.is_a2a() {
        true => Some(call.operation().name().unwrap_or("other")),
        false => call.operation().is_card().then_some("AgentCard"),
    }
}

/// The task and the context, from the reply or else from the request.
fn ids(replied: &Ids, requested: &Ids) -> [Option<String>; 2] {
    [[&replied.task, &requested.task], [&replied.context, &requested.context]].map(|ids| {
        let id = ids.into_iter().find(|id| !id.is_empty())?;
        Some(String::from_utf8_lossy(id).chars().take(TEXT_CHARACTERS).collect())
    })
}

/// The line for a task that has outlived its call. `took` is the time since that call's end.
pub(crate) fn log_task_end(of: &Ids, outcome: &str, took: Duration) {
    let [task, context] = ids(of, of);
    info!(outcome, task, context, seconds = took.as_secs_f64(), "task");
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        let (call, reply) = (&*self.call, self.reply.as_ref());
        let (status, scan) = reply.map(|(status, scan)| (status.as_u16(), scan.borrow())).unzip();
        let [task, context] =
            ids(scan.as_ref().map_or(&call.ids, |it| &it.summary().ids), &call.ids);
        let seen = scan.map_or(Outcome::Unknown, |scan| scan.outcome());
        let concerns_a_task = call.ids_in_reply() != IdsInReply::NoIds;
        let outcome = (concerns_a_task || seen == Outcome::Error).then(|| seen.label());
        let (fault, method) = (self.fault.map(Fault::reason), method_name(call));
        let caller = &*call.caller.map(|address| address.to_string()).unwrap_or_default();
        let identity = call.identity.as_ref().map(|it| it.name());
        let (transport, verb, path) =
            (transport_label(call.endpoint.binding), self.verb.as_str(), &*self.path);
        let span = self.span.as_ref().map(|context| context.span());
        if self.is_logged {
            let trace = span.as_ref().map(|span| span.span_context().trace_id().to_string());
            let seconds = self.began.elapsed().as_secs_f64();
            info!(
                caller,
                identity,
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
            ("enduser.id", identity),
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

//! Counts how each send turns out. In a set or with a journal, it also records what this replica owns and works on.

use std::{rc::Rc, sync::Arc};

use futures::FutureExt;
use http::header;
use kynomesh_a2a::{IdsInReply, grpc, scan::Outcome};
use tower::{Layer, layer::layer_fn, service_fn};

use crate::{
    net::{ProxyResult, Request, RequestExt, SharedScan, UnboxedService, scan_reply_for},
    tasks::{TaskPoller, TaskTracker},
    telemetry::{CallKind, Metrics, OutcomeCounter},
};

pub(crate) struct Handles {
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) poller: Option<Rc<TaskPoller>>,
    /// Whether a layer further out needs the ids in replies. This layer begins a send's scan.
    pub(crate) others_want_ids: bool,
}

pub(crate) fn layer<S: UnboxedService>(
    handles: Handles,
) -> impl Layer<S, Service = impl UnboxedService> {
    let handles = Rc::new(handles);
    layer_fn(move |mut inner: S| {
        let handles = handles.clone();
        service_fn(move |mut request: Request| {
            let call = handles.begin(&mut request);
            inner.call(request).map(|result| call.on_reply(result))
        })
    })
}

impl Handles {
    fn begin(self: &Rc<Self>, request: &mut Request) -> TrackedCall {
        let call = request.info();
        let poller = self.poller.as_ref().filter(|_| call.ids_in_reply() != IdsInReply::NoIds);
        let wants_ids = poller.is_some() || self.others_want_ids;
        let tracked = TrackedCall {
            handles: self.clone(),
            kind: match (call.is_send(), call.ids.task.is_empty()) {
                (true, true) => CallKind::Send,
                (true, false) => CallKind::FollowUp,
                (false, _) => CallKind::Read,
            },
            ids: if wants_ids { call.ids_in_reply() } else { IdsInReply::NoIds },
            counter: call
                .is_send()
                .then(|| OutcomeCounter::new(self.metrics.of(call.endpoint.binding))),
            tracker: poller.map(|poller| Box::new(TaskTracker::begin(poller, request))),
        };
        if poller.is_some() {
            // The caller may accept a coding in which the reply's ids could not be read.
            let name = if call.is_grpc { grpc::ACCEPT_ENCODING } else { header::ACCEPT_ENCODING };
            request.headers_mut().remove(name);
        }
        tracked
    }
}

struct TrackedCall {
    handles: Rc<Handles>,
    kind: CallKind,
    ids: IdsInReply,
    /// Present for a send.
    counter: Option<OutcomeCounter>,
    /// Present if tasks are followed.
    tracker: Option<Box<TaskTracker>>,
}

impl TrackedCall {
    fn on_reply(mut self, result: ProxyResult) -> ProxyResult {
        if self.counter.is_none() && self.tracker.is_none() {
            return result;
        }
        let mut reply = result.inspect_err(|error| {
            let Some(counter) = &mut self.counter else { return };
            counter.outcome = Outcome::Error;
            self.tracker.iter_mut().filter(|_| error.fault.is_failure()).for_each(|it| it.fail());
        })?;
        let Self { handles, kind, ids, counter, tracker } = self;
        let mut tracked =
            TrackedReply { handles, kind, scan: scan_reply_for(&mut reply, ids), counter, tracker };
        Ok(reply.map(|body| body.observe(move |fault| tracked.update(fault.is_some()))))
    }
}

struct TrackedReply {
    handles: Rc<Handles>,
    kind: CallKind,
    scan: SharedScan,
    counter: Option<OutcomeCounter>,
    tracker: Option<Box<TaskTracker>>,
}

impl TrackedReply {
    fn update(&mut self, is_broken: bool) {
        if let Some(tracker) = &mut self.tracker {
            tracker.update(&self.scan.borrow(), is_broken);
        }
    }
}

impl Drop for TrackedReply {
    fn drop(&mut self) {
        let scan = self.scan.borrow();
        self.handles.metrics.unserved.count_reply(self.kind, &scan);
        let Some(mut counter) = self.counter.take() else { return };
        counter.outcome = scan.outcome();
        if let Some(tracker) = self.tracker.take() {
            tracker.finish(&scan, counter);
        }
    }
}

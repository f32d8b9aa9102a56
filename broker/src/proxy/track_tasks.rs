//! Counts how each send turns out. In a set, it also records what this replica owns and works on.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use http::header;
use kynomesh_a2a::{IdsInReply, grpc, scan::Outcome};
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    net::{
        HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture, SharedScan,
        scan_reply,
    },
    replicas::{Replica, TaskPoller, TaskTracker},
    telemetry::{Metrics, OutcomeCounter},
};

pub(crate) struct TrackTasks<S> {
    metrics: Arc<Metrics>,
    in_set: Option<(Arc<Replica>, Rc<TaskPoller>)>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    metrics: Arc<Metrics>,
    in_set: Option<(Arc<Replica>, Rc<TaskPoller>)>,
) -> impl Layer<S, Service = TrackTasks<S>> {
    layer_fn(move |inner| TrackTasks { metrics: metrics.clone(), in_set: in_set.clone(), inner })
}

impl<S: HttpService> Service<Request> for TrackTasks<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        let call = request.info();
        let in_set = self.in_set.as_ref().filter(|_| call.ids_in_reply() != IdsInReply::NoIds);
        let mut counter =
            call.is_send().then(|| OutcomeCounter::new(self.metrics.of(call.endpoint.binding)));
        if in_set.is_none() && counter.is_none() {
            return self.inner.call(request);
        }
        let call = call.clone();
        let tracker =
            in_set.map(|(replica, poller)| Box::new(TaskTracker::begin(replica, poller, &request)));
        if tracker.is_some() {
            // The caller may accept a coding in which the reply's ids could not be read.
            let name = if call.is_grpc { grpc::ACCEPT_ENCODING } else { header::ACCEPT_ENCODING };
            request.headers_mut().remove(name);
        }
        let replying = self.inner.call(request);
        Box::pin(async move {
            let mut reply = replying.await.inspect_err(|error| {
                counter.iter_mut().for_each(|it| it.outcome = Outcome::Error);
                if counter.is_some() && error.fault.is_failure() {
                    tracker.iter().for_each(|it| it.fail());
                }
            })?;
            let mut tracked =
                TrackedReply { scan: scan_reply(&mut reply, &call), counter, tracker };
            Ok(reply.map(|body| body.observe(move |fault| tracked.update(fault.is_some()))))
        })
    }
}

struct TrackedReply {
    scan: SharedScan,
    /// Present for a send.
    counter: Option<OutcomeCounter>,
    /// Present in a set.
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
        let (Some(mut counter), scan) = (self.counter.take(), self.scan.borrow()) else { return };
        counter.outcome = scan.outcome();
        if let Some(tracker) = self.tracker.take() {
            tracker.finish(&scan, counter);
        }
    }
}

//! Times the calls that make the agent work, so that the daemon can learn its capacity.

use std::{
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::StatusCode;
use http_body::{Frame, SizeHint};
use kynomesh_proto::{
    daemon::Work,
    meter::{Begun, Meter},
};
use tokio::time::Instant;

use crate::{
    call::{Body, Call, Reply},
    classify::{has_media_type, is_grpc},
    fault::Fault,
    scan::{EventScanner, Outcome, OutcomeScanner},
    server::Shared,
    stack::{Stack, Step},
};

/// The meter that all workers share.
pub(crate) struct WorkMeter {
    meter: Mutex<Meter>,
    started: Instant,
}

impl WorkMeter {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self { meter: Mutex::default(), started: Instant::now() })
    }

    pub(crate) fn refuse(&self) {
        self.lock().refuse();
    }

    /// The counters, and the time that they cover.
    pub(crate) fn read(&self) -> (Work, Duration) {
        let uptime = self.started.elapsed();
        (self.lock().read(uptime), uptime)
    }

    fn lock(&self) -> MutexGuard<'_, Meter> {
        self.meter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Measure(Option<Arc<WorkMeter>>);

impl Measure {
    pub(crate) fn new(shared: &Shared) -> Self {
        Self(shared.meter.clone())
    }
}

impl Step for Measure {
    fn applies(&self, call: &Call) -> bool {
        self.0.is_some() && call.is_work()
    }

    async fn run(&self, call: Box<Call>, next: &impl Stack) -> Reply {
        let timing = self.0.clone().map(Timing::begin);
        let reply = next.answer(call).await;
        let verdict = match reply.headers() {
            _ if reply.status() != StatusCode::OK => Verdict::Known(Outcome::Failed),
            headers if is_grpc(headers) => Verdict::Known(Outcome::Running),
            headers if has_media_type(headers, "text/event-stream") => {
                Verdict::Events(Default::default())
            }
            _ => Verdict::Json(Default::default()),
        };
        reply.map(|body| Box::pin(Measured { body, timing, verdict }) as Body)
    }
}

/// A call on the meter, until this is dropped.
struct Timing {
    meter: Arc<WorkMeter>,
    begun: Option<Begun>,
    did_its_work: bool,
}

impl Timing {
    fn begin(meter: Arc<WorkMeter>) -> Self {
        let begun = Some(meter.lock().begin(meter.started.elapsed()));
        Self { meter, begun, did_its_work: false }
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        if let Some(begun) = self.begun.take() {
            self.meter.lock().end(begun, self.meter.started.elapsed(), self.did_its_work);
        }
    }
}

/// Failures and non-blocking sends end early, and would look like speed.
enum Verdict {
    Known(Outcome),
    Json(OutcomeScanner),
    Events(EventScanner),
}

impl Verdict {
    fn after(&mut self, frame: Option<&Frame<Bytes>>) -> Outcome {
        let data = frame.and_then(Frame::data_ref).map_or(&[][..], |data| data);
        match self {
            Self::Known(outcome) => {
                match frame.and_then(|it| it.trailers_ref()?.get("grpc-status")) {
                    Some(status) if status == "0" => Outcome::Done,
                    _ => *outcome,
                }
            }
            Self::Json(scanner) => {
                scanner.feed(data);
                scanner.outcome
            }
            Self::Events(scanner) => {
                scanner.feed(data);
                scanner.outcome()
            }
        }
    }
}

struct Measured {
    body: Body,
    timing: Option<Timing>,
    verdict: Verdict,
}

impl http_body::Body for Measured {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let this = self.get_mut();
        let piece = ready!(this.body.as_mut().poll_frame(cx)).transpose();
        if let (Ok(frame), Some(timing)) = (&piece, &mut this.timing) {
            let is_last = !frame.as_ref().is_some_and(Frame::is_data) || this.body.is_end_stream();
            // A caller may leave at the last event, before the stream's end.
            let outcome = this.verdict.after(frame.as_ref());
            timing.did_its_work =
                outcome == Outcome::Done || outcome == Outcome::Unknown && is_last;
            this.timing.take_if(|_| is_last);
        }
        Poll::Ready(piece.transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

//! One guard for each admitted request, carried by its reply's body.
//!
//! Tower's `ConcurrencyLimit` lets go at the response's head, which is where a stream begins.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use tokio::time::Instant;

use crate::{
    agent::Agent,
    call::{Body, Call, Reply, is_last},
    fault::Fault,
    follow::Follow,
    metrics::TransportMetrics,
    server::Shared,
    stack::{Stack, Step},
};

pub(crate) struct Observe(Arc<Shared>, Agent);

impl Observe {
    pub(crate) fn new(shared: &Arc<Shared>, agent: Agent) -> Self {
        Self(shared.clone(), agent)
    }
}

impl Step for Observe {
    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let follow = Follow::begin(&mut call, &self.0, &self.1);
        let mut guard = Guard::new(self.0.metrics.of(call.class.transport), follow);
        let reply = next.answer(call).await;
        guard.follow.replied(&reply);
        if let Some(fault) = reply.extensions().get() {
            guard.note(*fault);
        }
        reply.map(|body| Box::pin(Guarded { body, guard: Some(guard) }) as Body)
    }
}

/// Holds the slot and the gauge until the last byte, an error or a disconnect.
struct Guard {
    metrics: Arc<TransportMetrics>,
    admitted: Instant,
    follow: Follow,
}

impl Guard {
    fn new(metrics: &Arc<TransportMetrics>, follow: Follow) -> Self {
        metrics.inflight.inc();
        Self { metrics: metrics.clone(), admitted: Instant::now(), follow }
    }

    fn note(&self, fault: Fault) {
        if fault.is_failure() {
            self.metrics.failed.inc();
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.metrics.requests.inc();
        self.metrics.duration.observe(self.admitted.elapsed().as_secs_f64());
        self.metrics.inflight.dec();
    }
}

struct Guarded {
    body: Body,
    guard: Option<Guard>,
}

impl http_body::Body for Guarded {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        let piece = ready!(self.body.as_mut().poll_frame(cx));
        // Let go before the last frame is sent, so that a caller's next call finds the slot free.
        let is_last = is_last(&piece, &self.body);
        if let Some(guard) = &mut self.guard {
            guard.follow.saw(&piece, is_last);
        }
        if is_last
            && let Some(guard) = self.guard.take()
            && let Some(Err(fault)) = piece
        {
            guard.note(fault);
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

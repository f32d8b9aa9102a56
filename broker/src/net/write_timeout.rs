//! Gives up on a caller that has stopped reading, so that its call does not keep a slot for ever.
//!
//! A whole connection stalls in its socket. One stream of an HTTP/2 connection stalls when the
//! caller grants it no more window, which shows only in that hyper stops asking for the body.

use std::{
    cell::Cell,
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll},
};

use pin_project_lite::pin_project;
use tokio::{
    task,
    time::{Sleep, sleep},
};

use super::fault::{Fault, FaultListener};
use crate::config::limits::WRITE_TIME;

/// The timer of one socket or one stream. It exists only while a write is blocked.
pub(super) struct WriteTimeout {
    timer: Option<Pin<Box<Sleep>>>,
    on_fault: FaultListener,
}

impl WriteTimeout {
    pub(super) fn new(on_fault: FaultListener) -> Self {
        Self { timer: None, on_fault }
    }

    /// Passes on the result of a write, unless writes have been blocked for too long.
    pub(super) fn check<T>(
        &mut self,
        write: Poll<io::Result<T>>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<T>> {
        if write.is_ready() {
            self.timer = None;
        } else if self.has_expired(cx) {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, Fault::SlowReader)));
        }
        write
    }

    /// Starts the timer if it is not running.
    fn has_expired(&mut self, cx: &mut Context<'_>) -> bool {
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(WRITE_TIME)));
        let has_expired = timer.as_mut().poll(cx).is_ready();
        if has_expired {
            (self.on_fault)(Fault::SlowReader);
        }
        has_expired
    }
}

/// Whom a reply's body is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WaitsFor {
    Agent,
    Caller,
}

/// A body sets this when it is made or polled. The task of its stream takes it after that poll, before
/// any other task runs on this thread. So all streams of a connection can share one.
pub(super) type BodyState = Rc<Cell<Option<WaitsFor>>>;

/// Runs each stream of one HTTP/2 connection as a task, until it ends or its caller stops reading.
#[derive(Clone)]
pub(super) struct StreamExecutor {
    pub(super) body_state: BodyState,
    pub(super) on_fault: FaultListener,
}

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        task::spawn_local(TimedStream {
            stream,
            body_state: self.body_state.clone(),
            waits_for: WaitsFor::Agent,
            timeout: WriteTimeout::new(self.on_fault.clone()),
        });
    }
}

pin_project! {
    struct TimedStream<F> {
        #[pin]
        stream: F,
        body_state: BodyState,
        waits_for: WaitsFor,
        timeout: WriteTimeout,
    }
}

impl<F: Future<Output = ()>> Future for TimedStream<F> {
    type Output = ();

    /// Ending early drops the stream, which resets it and leaves the connection's others alone.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let polled = this.stream.poll(cx);
        if let Some(waits_for) = this.body_state.take() {
            (*this.waits_for, this.timeout.timer) = (waits_for, None);
        }
        let is_blocked = polled.is_pending() && *this.waits_for == WaitsFor::Caller;
        if is_blocked && this.timeout.has_expired(cx) { Poll::Ready(()) } else { polled }
    }
}

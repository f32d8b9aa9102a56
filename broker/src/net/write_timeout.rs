//! Gives up on a caller that has stopped reading, so that its call does not keep a slot for ever.
//!
//! A whole connection stalls in its socket. One stream of an HTTP/2 connection stalls when the
//! caller grants it no more window, which shows only in that hyper stops asking for the body.

use std::{
    cell::Cell,
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use tokio::{
    task,
    time::{Sleep, sleep},
};

use super::fault::{Fault, FaultListener};
use crate::config::limits::WRITE_TIME;

/// The timer of one socket. It exists only while a write is blocked.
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
            return write;
        }
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(WRITE_TIME))).as_mut().poll(cx));
        (self.on_fault)(Fault::SlowReader);
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, Fault::SlowReader)))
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
/// hyper keeps a copy of it in each stream.
#[derive(Clone)]
pub(super) struct StreamExecutor(Rc<(BodyState, FaultListener)>);

impl StreamExecutor {
    pub(super) fn new(body_state: BodyState, on_fault: FaultListener) -> Self {
        Self(Rc::new((body_state, on_fault)))
    }
}

impl<F: Future<Output = ()> + 'static> hyper::rt::Executor<F> for StreamExecutor {
    /// Boxed, since tokio aligns a task to 128 bytes, for which the allocator pads one of this size.
    fn execute(&self, stream: F) {
        task::spawn_local(Box::pin(TimedStream { stream, executor: self.clone(), timer: None }));
    }
}

pin_project! {
    struct TimedStream<F> {
        #[pin]
        stream: F,
        executor: StreamExecutor,
        // Present while the body waits for the caller.
        timer: Option<Pin<Box<Sleep>>>,
    }
}

impl<F: Future<Output = ()>> Future for TimedStream<F> {
    type Output = ();

    /// Ending early drops the stream, which resets it and leaves the connection's others alone.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let ((body_state, on_fault), polled) = (&*this.executor.0, this.stream.poll(cx));
        if let Some(waits_for) = body_state.take() {
            let is_blocked = polled.is_pending() && waits_for == WaitsFor::Caller;
            *this.timer = is_blocked.then(|| Box::pin(sleep(WRITE_TIME)));
        }
        if polled.is_pending()
            && let Some(timer) = this.timer
        {
            ready!(timer.as_mut().poll(cx));
            on_fault(Fault::SlowReader);
            return Poll::Ready(());
        }
        polled
    }
}

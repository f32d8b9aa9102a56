//! Closes a connection that is idle for too long, or too slow to send a request's head.

use std::{
    cell::Cell,
    future::poll_fn,
    pin::{Pin, pin},
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::CancellationToken;

use super::write_timeout::{BodyState, WaitsFor};
use crate::config::limits::HEAD_TIME;

/// How long a connection may stay idle once a drain wants it closed. Closing one that is in steady
/// use would race with its next request. That request is answered instead, with `Connection: close`.
const CLOSING_IDLE_TIME: Duration = Duration::from_millis(500);

/// Whether a connection is in use, and since when it is not.
pub(super) struct Activity {
    busy: Cell<usize>,
    idle_since: Cell<Instant>,
    pub(super) has_had_request: Cell<bool>,
    /// Set by the socket when bytes arrive. With no call open, they begin a request's head.
    pub(super) has_received: Arc<AtomicBool>,
    pub(super) body_state: BodyState,
}

impl Activity {
    pub(super) fn new() -> Rc<Self> {
        Rc::new(Self {
            busy: Cell::new(0),
            idle_since: Cell::new(Instant::now()),
            has_had_request: Cell::new(false),
            has_received: Arc::default(),
            body_state: BodyState::default(),
        })
    }
}

/// While one lives, its connection is not idle. A call holds one, and so does each part of its body until
/// it has been read or written.
pub(super) struct BusyGuard(Rc<Activity>);

impl BusyGuard {
    pub(super) fn new(activity: &Rc<Activity>) -> Self {
        activity.busy.set(activity.busy.get() + 1);
        activity.has_had_request.set(true);
        Self(activity.clone())
    }

    /// Tells the write timeout how the reply of this guard's call stands.
    pub(super) fn set_body_state(&self, waits_for: WaitsFor) {
        self.0.body_state.set(Some(waits_for));
    }
}

impl Clone for BusyGuard {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for BusyGuard {
    fn drop(&mut self) {
        let activity = &self.0;
        activity.busy.set(activity.busy.get() - 1);
        if activity.busy.get() == 0 {
            activity.idle_since.set(Instant::now());
            activity.has_received.store(false, Relaxed);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeout {
    Idle,
    /// A request's head is taking too long.
    Head,
}

/// One timer for all of a connection's limits. It moves only when it has to, so a busy connection
/// pays nothing for each request.
pub(super) struct ConnectionTimeouts {
    activity: Rc<Activity>,
    /// Cancelled when a drain wants the connection closed.
    pub(super) closing: CancellationToken,
    timer: Pin<Box<Sleep>>,
    /// When the head that is arriving began, and the start of the idle period in which it began.
    head: Option<(Instant, Instant)>,
}

impl ConnectionTimeouts {
    pub(super) fn new(activity: &Rc<Activity>, closing: CancellationToken) -> Self {
        Self { activity: activity.clone(), closing, timer: Box::pin(sleep(HEAD_TIME)), head: None }
    }

    /// Drives `work` until it ends or the connection times out.
    pub(super) async fn run<F: Future + Unpin>(
        &mut self,
        mut work: F,
        mut idle_time: Duration,
    ) -> Result<F::Output, Timeout> {
        let mut closing = pin!(self.closing.clone().cancelled_owned().fuse());
        poll_fn(|cx| {
            if closing.as_mut().poll(cx).is_ready() {
                idle_time = CLOSING_IDLE_TIME;
            }
            match work.poll_unpin(cx) {
                Poll::Ready(output) => Poll::Ready(Ok(output)),
                Poll::Pending => self.poll(cx, idle_time).map(Err),
            }
        })
        .await
    }

    /// Must be polled after the connection, which is woken by whatever changes the answer.
    fn poll(&mut self, cx: &mut Context<'_>, idle_time: Duration) -> Poll<Timeout> {
        if self.activity.busy.get() > 0 {
            return Poll::Pending;
        }
        let idle_since = self.activity.idle_since.get();
        let (deadline, timeout) = if self.activity.has_received.load(Relaxed) {
            self.head.take_if(|(_, since)| *since != idle_since);
            let (began, _) = self.head.get_or_insert_with(|| (Instant::now(), idle_since));
            (*began + HEAD_TIME, Timeout::Head)
        } else {
            (idle_since + idle_time, Timeout::Idle)
        };
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        while self.timer.as_mut().poll(cx).is_ready() {
            if self.timer.deadline() >= deadline {
                return Poll::Ready(timeout);
            }
            self.timer.as_mut().reset(deadline);
        }
        Poll::Pending
    }
}

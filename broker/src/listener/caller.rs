//! Who is on a connection, and whether it is in use.

use std::{
    cell::Cell,
    net::SocketAddr,
    pin::Pin,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use http::HeaderValue;
use tokio::time::{Instant, Sleep, sleep};

use super::accept::Ticket;
use crate::limits::HEAD_TIME;

/// The other end of a connection. The connection counts as open while this lives.
pub(crate) struct Caller {
    /// Its IP address.
    pub(crate) address: HeaderValue,
    /// The broker's address that it connected to.
    pub(crate) reached: SocketAddr,
    pub(crate) secure: bool,
    /// It has proved that it is another broker of the same agent.
    pub(crate) is_sibling: bool,
    pub(super) activity: Rc<Activity>,
    pub(super) _ticket: Ticket,
}

impl Caller {
    pub(crate) fn busy(&self) -> Busy {
        Busy::new(&self.activity)
    }
}

pub(super) struct Activity {
    busy: Cell<usize>,
    quiet_since: Cell<Instant>,
    pub(super) has_called: Cell<bool>,
    /// Set by the socket when bytes arrive. With no call open, they begin a request's head.
    pub(super) heard: Arc<AtomicBool>,
}

impl Activity {
    pub(super) fn new() -> Rc<Self> {
        Rc::new(Self {
            busy: Cell::new(0),
            quiet_since: Cell::new(Instant::now()),
            has_called: Cell::new(false),
            heard: Arc::default(),
        })
    }
}

/// Keeps every timer off a connection. A call holds one, and so does each part of its body until
/// it has been read or written.
pub(crate) struct Busy(Rc<Activity>);

impl Busy {
    fn new(activity: &Rc<Activity>) -> Self {
        activity.busy.set(activity.busy.get() + 1);
        activity.has_called.set(true);
        Self(activity.clone())
    }
}

impl Clone for Busy {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let activity = &self.0;
        activity.busy.set(activity.busy.get() - 1);
        if activity.busy.get() == 0 {
            activity.quiet_since.set(Instant::now());
            activity.heard.store(false, Relaxed);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expiry {
    Idle,
    /// A request's head is taking too long.
    Head,
}

/// One timer for all of a connection's limits. It moves only when it has to, so a busy connection
/// pays nothing for each request.
pub(super) struct Watchdog {
    activity: Rc<Activity>,
    timer: Pin<Box<Sleep>>,
    /// When the head that is arriving began, and the quiet spell in which that was.
    head: Option<(Instant, Instant)>,
}

impl Watchdog {
    pub(super) fn new(activity: &Rc<Activity>) -> Self {
        Self { activity: activity.clone(), timer: Box::pin(sleep(HEAD_TIME)), head: None }
    }

    /// Must be polled after the connection, which is woken by whatever changes the answer.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>, idle_time: Duration) -> Poll<Expiry> {
        if self.activity.busy.get() > 0 {
            return Poll::Pending;
        }
        let quiet_since = self.activity.quiet_since.get();
        let (deadline, expiry) = if self.activity.heard.load(Relaxed) {
            self.head.take_if(|(_, spell)| *spell != quiet_since);
            let (began, _) = self.head.get_or_insert_with(|| (Instant::now(), quiet_since));
            (*began + HEAD_TIME, Expiry::Head)
        } else {
            (quiet_since + idle_time, Expiry::Idle)
        };
        if deadline < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        while self.timer.as_mut().poll(cx).is_ready() {
            if self.timer.deadline() >= deadline {
                return Poll::Ready(expiry);
            }
            self.timer.as_mut().reset(deadline);
        }
        Poll::Pending
    }
}

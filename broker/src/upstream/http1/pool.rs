//! One worker's HTTP/1.1 connections to the agent.

use std::{
    cell::{Cell, RefCell},
    io,
    pin::Pin,
    rc::{Rc, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::OwnedSemaphorePermit,
    task,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::limits,
    net::{Fault, Io},
};

/// How long after a reply began its connection may be used again.
///
/// If the agent closes an idle connection just as a request is written to it, nobody can tell
/// whether the request ran, so it can be neither repeated nor answered. Staying far below any
/// server's keep-alive time avoids that race, and a local connection is cheap to make.
const REUSE_TIME: Duration = Duration::from_millis(100);
const SWEEP_PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Pool {
    /// With the time at which each one's last reply began.
    idle: RefCell<Vec<(Rc<Connection>, Instant)>>,
    is_sweeping: Cell<bool>,
    /// Every open connection. A drain's deadline closes them, so that no call has to watch for it.
    all: RefCell<Vec<Weak<Connection>>>,
    /// Every read goes through this, and leaves as a copy of its own size.
    scratch: RefCell<Vec<u8>>,
}

impl Pool {
    /// The most recently used connection that is fresh and, as far as is known, open.
    pub(super) fn take(&self) -> Option<Rc<Connection>> {
        let (now, mut cx) = (Instant::now(), Context::from_waker(Waker::noop()));
        std::iter::from_fn(|| self.idle.borrow_mut().pop())
            .find(|(connection, replied)| {
                now - *replied < REUSE_TIME && connection.poll_read(&mut cx).is_pending()
            })
            .map(|(connection, _)| connection)
    }

    /// Takes a new connection into use. At `drain_deadline` it is closed.
    pub(super) fn add(
        self: &Rc<Self>,
        io: Box<dyn Io>,
        descriptor: Option<OwnedSemaphorePermit>,
        drain_deadline: &CancellationToken,
    ) -> Rc<Connection> {
        let io = RefCell::new(if drain_deadline.is_cancelled() {
            Err(Fault::DrainDeadline)
        } else {
            Ok(io)
        });
        let reader = RefCell::new(Waker::noop().clone());
        let connection =
            Rc::new(Connection { io, reader, pool: self.clone(), _descriptor: descriptor });
        let mut all = self.all.borrow_mut();
        if all.capacity() == 0 {
            self.scratch.replace(vec![0; limits::HEAD_BYTES]);
            task::spawn_local(self.clone().close_all(drain_deadline.clone()));
        } else if all.len() == all.capacity() {
            all.retain(|it| it.strong_count() > 0);
            let live = all.len();
            all.reserve(live);
        }
        all.push(Rc::downgrade(&connection));
        connection
    }

    async fn close_all(self: Rc<Self>, drain_deadline: CancellationToken) {
        drain_deadline.cancelled().await;
        self.all
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|it| it.close(Fault::DrainDeadline));
    }

    /// Closes stale connections, for as long as there are any to watch.
    async fn sweep(self: Rc<Self>) {
        while self.is_sweeping.get() {
            sleep(SWEEP_PERIOD).await;
            let mut idle = self.idle.borrow_mut();
            idle.retain(|(_, replied)| replied.elapsed() < REUSE_TIME);
            self.is_sweeping.set(!idle.is_empty());
        }
    }
}

/// One task may read it while another writes.
pub(super) struct Connection {
    /// The socket, or why the broker has closed it.
    io: RefCell<Result<Box<dyn Io>, Fault>>,
    reader: RefCell<Waker>,
    pool: Rc<Pool>,
    _descriptor: Option<OwnedSemaphorePermit>,
}

impl Connection {
    /// Empty bytes mean that the agent has closed the connection.
    pub(super) fn poll_read(&self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let mut scratch = self.pool.scratch.borrow_mut();
        let mut buffer = ReadBuf::new(&mut scratch);
        if self.with_io(|io| io.poll_read(cx, &mut buffer))?.is_ready() {
            return Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled())));
        }
        self.reader.borrow_mut().clone_from(cx.waker());
        Poll::Pending
    }

    pub(super) fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.with_io(|io| io.poll_write(cx, bytes))
    }

    pub(super) fn close(&self, fault: Fault) {
        drop(self.io.replace(Err(fault)));
        self.reader.borrow().wake_by_ref();
    }

    pub(super) fn take_io(&self) -> io::Result<Box<dyn Io>> {
        self.io.replace(Err(Fault::AgentFailed)).map_err(io::Error::other)
    }

    pub(super) fn return_to_pool(self: &Rc<Self>, replied: Instant) {
        self.pool.idle.borrow_mut().push((self.clone(), replied));
        if !self.pool.is_sweeping.replace(true) {
            task::spawn_local(self.pool.clone().sweep());
        }
    }

    fn with_io<T>(
        &self,
        poll: impl FnOnce(Pin<&mut Box<dyn Io>>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        poll(Pin::new(self.io.borrow_mut().as_mut().map_err(|fault| io::Error::other(*fault))?))
    }
}

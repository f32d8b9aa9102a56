//! One worker's HTTP/1.1 connections to the agent.

use std::{
    cell::{Cell, RefCell},
    io,
    pin::Pin,
    rc::{Rc, Weak},
    sync::Arc,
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

use super::reuse_time::{ALWAYS_SAFE, ReuseTime};
use crate::{
    config::limits,
    net::{Fault, Io},
};

const MIN_SWEEP_PERIOD: Duration = Duration::from_millis(500);
const MAX_SWEEP_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    reuse_time: Arc<ReuseTime>,
    /// With the time since which each has been idle. The most recently used is last.
    idle: RefCell<Vec<(Rc<Connection>, Instant)>>,
    is_sweeping: Cell<bool>,
    /// Every open connection. A drain's deadline closes them, so that no call has to watch for it.
    all: RefCell<Vec<Weak<Connection>>>,
    pub(super) connections_made: Cell<u64>,
    /// Every read goes through this, and leaves as a copy of its own size.
    scratch: RefCell<Vec<u8>>,
}

impl Pool {
    pub(super) fn new(reuse_time: Arc<ReuseTime>) -> Self {
        Self {
            reuse_time,
            idle: RefCell::default(),
            is_sweeping: Cell::default(),
            all: RefCell::default(),
            connections_made: Cell::default(),
            scratch: RefCell::default(),
        }
    }

    /// The most recently used connection that is safe to use again.
    pub(super) fn take(&self) -> Option<Rc<Connection>> {
        let now = Instant::now();
        std::iter::from_fn(|| self.idle.borrow_mut().pop())
            .find(|(connection, since)| self.is_usable(connection, now - *since))
            .map(|(connection, _)| connection)
    }

    /// Whether it has not been idle for too long and is, as far as is known, open.
    fn is_usable(&self, connection: &Connection, idle: Duration) -> bool {
        if idle >= self.reuse_time.get() {
            return false;
        }
        let is_open = connection.poll_read(&mut Context::from_waker(Waker::noop())).is_pending();
        if !is_open {
            self.reuse_time.disprove();
        }
        is_open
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
        let reader = Cell::new(None);
        let connection = Rc::new(Connection { io, reader, pool: self.clone(), descriptor });
        self.connections_made.update(|count| count + 1);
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

    /// Closes stale and spare connections, for as long as there are any to watch.
    async fn sweep(self: Rc<Self>) {
        while self.is_sweeping.get() {
            sleep(self.sweep_period()).await;
            let mut idle = self.idle.borrow_mut();
            let mut left = idle.len();
            idle.retain(|(connection, since)| {
                let is_spare = connection.is_spare(left);
                left -= 1;
                let time = since.elapsed();
                (!is_spare || time < ALWAYS_SAFE) && self.is_usable(connection, time)
            });
            self.is_sweeping.set(!idle.is_empty());
        }
    }

    /// Each sweep wakes the worker, so they are rare while no connection is spare or soon stale.
    fn sweep_period(&self) -> Duration {
        let idle = self.idle.borrow();
        if idle.iter().any(|(connection, _)| connection.is_spare(idle.len())) {
            return MIN_SWEEP_PERIOD;
        }
        (self.reuse_time.get() / 2).clamp(MIN_SWEEP_PERIOD, MAX_SWEEP_PERIOD)
    }
}

/// One task may read it while another writes.
pub(super) struct Connection {
    /// The socket, or why the broker has closed it.
    io: RefCell<Result<Box<dyn Io>, Fault>>,
    reader: Cell<Option<Waker>>,
    pool: Rc<Pool>,
    descriptor: Option<OwnedSemaphorePermit>,
}

impl Connection {
    /// Empty bytes mean that the agent has closed the connection.
    pub(super) fn poll_read(&self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let mut scratch = self.pool.scratch.borrow_mut();
        let mut buffer = ReadBuf::new(&mut scratch);
        if self.with_io(|io| io.poll_read(cx, &mut buffer))?.is_ready() {
            return Poll::Ready(Ok(Bytes::copy_from_slice(buffer.filled())));
        }
        let known = self.reader.take().filter(|it| it.will_wake(cx.waker()));
        self.reader.set(known.or_else(|| Some(cx.waker().clone())));
        Poll::Pending
    }

    pub(super) fn poll_write(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.with_io(|io| io.poll_write(cx, bytes))
    }

    pub(super) fn close(&self, fault: Fault) {
        drop(self.io.replace(Err(fault)));
        self.reader.take().into_iter().for_each(Waker::wake);
    }

    pub(super) fn take_io(&self) -> io::Result<Box<dyn Io>> {
        self.io.replace(Err(Fault::AgentFailed)).map_err(io::Error::other)
    }

    pub(super) fn return_to_pool(self: &Rc<Self>, idle_since: Instant) {
        self.pool.idle.borrow_mut().push((self.clone(), idle_since));
        if !self.pool.is_sweeping.replace(true) {
            task::spawn_local(self.pool.clone().sweep());
        }
    }

    /// Whether more are `idle` than are kept, or so few file descriptors are left that callers need
    /// this one more.
    fn is_spare(&self, idle: usize) -> bool {
        let left = self.descriptor.as_ref().map(|it| it.semaphore().available_permits());
        idle > limits::IDLE_CONNECTIONS || left.is_some_and(|left| left < limits::IDLE_CONNECTIONS)
    }

    fn with_io<T>(
        &self,
        poll: impl FnOnce(Pin<&mut Box<dyn Io>>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        poll(Pin::new(self.io.borrow_mut().as_mut().map_err(|fault| io::Error::other(*fault))?))
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::duplex, task::LocalSet};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn spare_connections_close_soon_and_the_others_once_they_are_stale() {
        let test = async {
            let reuse_time = Arc::new(ReuseTime::default());
            reuse_time.set_proven(Duration::from_secs(10));
            let (pool, mut agent_ends) = (Rc::new(Pool::new(reuse_time)), Vec::new());
            for _ in 0..limits::IDLE_CONNECTIONS + 2 {
                let (io, agent_end) = duplex(1);
                agent_ends.push(agent_end);
                let connection = pool.add(Box::new(io), None, &CancellationToken::new());
                connection.return_to_pool(Instant::now());
            }
            let idle_after = async |millis| {
                sleep(Duration::from_millis(millis)).await;
                pool.idle.borrow().len()
            };
            assert_eq!(idle_after(600).await, limits::IDLE_CONNECTIONS);
            assert_eq!(pool.sweep_period(), MAX_SWEEP_PERIOD);
            assert_eq!(idle_after(7000).await, limits::IDLE_CONNECTIONS);
            assert_eq!(idle_after(1000).await, 0);
            assert!(!pool.is_sweeping.get());
        };
        LocalSet::new().run_until(test).await;
    }
}

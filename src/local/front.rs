//! An agent's stable address. Each connection goes to the ready replica that has the fewest.

use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    rc::Rc,
    time::Duration,
};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
    task,
    time::{sleep, timeout},
};
use tracing::warn;

/// How long a connection waits for a ready replica. After that, an unready one's broker answers
/// with its own error.
const READY_TIME: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Front(Rc<Inner>);

struct Inner {
    address: SocketAddr,
    backends: RefCell<Vec<Rc<Backend>>>,
    became_ready: Notify,
    is_closed: Cell<bool>,
}

/// A replica's broker.
pub(super) struct Backend {
    address: SocketAddr,
    is_ready: Cell<bool>,
    connections: Cell<usize>,
}

impl Backend {
    pub(super) fn is_ready(&self) -> bool {
        self.is_ready.get()
    }

    pub(super) fn connections(&self) -> usize {
        self.connections.get()
    }

    async fn carry(&self, caller: &mut TcpStream) -> io::Result<()> {
        let mut broker = TcpStream::connect(self.address).await?;
        let _ = (caller.set_nodelay(true), broker.set_nodelay(true));
        let _ = copy_bidirectional(caller, &mut broker).await;
        Ok(())
    }
}

impl Front {
    pub(super) fn start(listener: TcpListener) -> io::Result<Self> {
        let front = Self(Rc::new(Inner {
            address: listener.local_addr()?,
            backends: RefCell::default(),
            became_ready: Notify::new(),
            is_closed: Cell::new(false),
        }));
        task::spawn_local(front.clone().accept(listener));
        Ok(front)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub(super) fn add(&self, address: SocketAddr) -> Rc<Backend> {
        let backend = Rc::new(Backend { address, is_ready: false.into(), connections: 0.into() });
        self.0.backends.borrow_mut().push(backend.clone());
        backend
    }

    pub(super) fn remove(&self, backend: &Rc<Backend>) {
        self.0.backends.borrow_mut().retain(|other| !Rc::ptr_eq(other, backend));
    }

    /// No replica will come any more, so no connection waits for one.
    pub(super) fn close(&self) {
        self.0.is_closed.set(true);
    }

    pub(super) fn set_ready(&self, backend: &Backend, is_ready: bool) {
        backend.is_ready.set(is_ready);
        self.0.became_ready.notify_waiters();
    }

    pub(super) fn ready_count(&self) -> usize {
        self.0.backends.borrow().iter().filter(|backend| backend.is_ready()).count()
    }

    /// Waits until some replica is ready.
    pub(super) async fn ready(&self) {
        while self.ready_count() == 0 && !self.0.is_closed.get() {
            self.0.became_ready.notified().await;
        }
    }

    async fn accept(self, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((caller, _)) => drop(task::spawn_local(self.clone().serve(caller))),
                Err(error) => {
                    warn!(%error, "cannot accept a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    /// Another replica is tried only while no byte has been passed on.
    async fn serve(self, mut caller: TcpStream) {
        let _ = timeout(READY_TIME, self.ready()).await;
        let mut tried = Vec::new();
        while let Some(backend) = self.best_but(&tried) {
            backend.connections.update(|count| count + 1);
            let carried = backend.carry(&mut caller).await;
            backend.connections.update(|count| count - 1);
            if carried.is_ok() {
                return;
            }
            tried.push(backend.address);
        }
    }

    fn best_but(&self, tried: &[SocketAddr]) -> Option<Rc<Backend>> {
        let backends = self.0.backends.borrow();
        let untried = backends.iter().filter(|backend| !tried.contains(&backend.address));
        untried.min_by_key(|backend| (!backend.is_ready(), backend.connections())).cloned()
    }
}

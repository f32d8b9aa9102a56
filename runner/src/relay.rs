//! A TCP relay that gives an agent a stable address. Each connection goes to the ready replica that
//! has the fewest connections, or with none to the activator.

use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    rc::Rc,
    time::Duration,
};

use kynomesh_os::net;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::Notify,
    task,
    time::{Instant, sleep, timeout_at},
};

/// How long a connection waits for a ready replica. After that it goes to an unready one, whose
/// broker replies with its own error.
const READY_TIMEOUT: Duration = Duration::from_secs(10);
/// Between tries at an activator that is starting.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct TcpRelay(Rc<Inner>);

struct Inner {
    address: SocketAddr,
    endpoints: RefCell<Vec<Rc<Endpoint>>>,
    activator: Cell<Option<SocketAddr>>,
    became_ready: Notify,
    is_closed: Cell<bool>,
}

/// The address of one replica's broker, with its state.
pub(crate) struct Endpoint {
    address: SocketAddr,
    is_ready: Cell<bool>,
    connections: Cell<usize>,
}

impl Endpoint {
    pub(crate) fn is_ready(&self) -> bool {
        self.is_ready.get()
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.get()
    }
}

/// It fails only if no byte has been passed on.
async fn forward(caller: &mut TcpStream, address: SocketAddr) -> io::Result<()> {
    let mut broker = TcpStream::connect(address).await?;
    let _ = (caller.set_nodelay(true), broker.set_nodelay(true));
    let _ = copy_bidirectional(caller, &mut broker).await;
    Ok(())
}

impl TcpRelay {
    pub(crate) fn start(listener: TcpListener) -> io::Result<Self> {
        let relay = Self(Rc::new(Inner {
            address: listener.local_addr()?,
            endpoints: RefCell::default(),
            activator: Cell::new(None),
            became_ready: Notify::new(),
            is_closed: Cell::new(false),
        }));
        task::spawn_local(relay.clone().accept(listener));
        Ok(relay)
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub(crate) fn add(&self, address: SocketAddr) -> Rc<Endpoint> {
        let endpoint = Rc::new(Endpoint { address, is_ready: false.into(), connections: 0.into() });
        self.0.endpoints.borrow_mut().push(endpoint.clone());
        endpoint
    }

    pub(crate) fn remove(&self, endpoint: &Rc<Endpoint>) {
        self.0.endpoints.borrow_mut().retain(|other| !Rc::ptr_eq(other, endpoint));
    }

    pub(crate) fn set_activator(&self, address: Option<SocketAddr>) {
        self.0.activator.set(address);
    }

    /// Records that no more replicas will start, so that new connections do not wait for one.
    pub(crate) fn close(&self) {
        self.0.is_closed.set(true);
        self.set_activator(None);
    }

    pub(crate) fn set_ready(&self, endpoint: &Endpoint, is_ready: bool) {
        endpoint.is_ready.set(is_ready);
        self.0.became_ready.notify_waiters();
    }

    pub(crate) fn ready_count(&self) -> usize {
        self.0.endpoints.borrow().iter().filter(|endpoint| endpoint.is_ready()).count()
    }

    /// Waits until some replica is ready.
    pub(crate) async fn ready(&self) {
        while self.ready_count() == 0 && !self.0.is_closed.get() {
            self.0.became_ready.notified().await;
        }
    }

    async fn accept(self, listener: TcpListener) {
        loop {
            let (caller, _) = net::accept(&listener).await;
            task::spawn_local(self.clone().serve(caller));
        }
    }

    /// Another replica is tried only while no byte has been passed on.
    async fn serve(self, mut caller: TcpStream) {
        let deadline = Instant::now() + READY_TIMEOUT;
        while let Some(activator) = self.0.activator.get().filter(|_| self.ready_count() == 0)
            && Instant::now() < deadline
        {
            if forward(&mut caller, activator).await.is_ok() {
                return;
            }
            sleep(RETRY_PAUSE).await;
        }
        let _ = timeout_at(deadline, self.ready()).await;
        let mut tried = Vec::new();
        while let Some(endpoint) = self.least_loaded_except(&tried) {
            endpoint.connections.update(|count| count + 1);
            let forwarded = forward(&mut caller, endpoint.address).await;
            endpoint.connections.update(|count| count - 1);
            if forwarded.is_ok() {
                return;
            }
            tried.push(endpoint.address);
        }
    }

    fn least_loaded_except(&self, tried: &[SocketAddr]) -> Option<Rc<Endpoint>> {
        let endpoints = self.0.endpoints.borrow();
        let untried = endpoints.iter().filter(|endpoint| !tried.contains(&endpoint.address));
        // As behind a Service, calls that do not overlap still spread over the replicas.
        untried.min_by_key(|it| (!it.is_ready(), it.connections(), fastrand::u32(..))).cloned()
    }
}

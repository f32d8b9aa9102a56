//! Accepts connections, up to a limit and until a drain no longer needs any.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use futures::FutureExt;
use kynomesh_os::net::accept;
use rustix::net::sockopt;
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::unconstrained,
};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::fault::{Fault, FaultListener};
use crate::config::limits;

const BACKLOG: u32 = 4096;
/// Descriptors kept for the listeners, the runtimes, probes and refusals.
const SPARE_DESCRIPTORS: usize = 32 + limits::OVERFLOW_CONNECTIONS;
/// The silence after which TCP asks whether a caller is still there. A stream to a machine that
/// has vanished would otherwise hold its slot for ever.
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

/// Raises the limit on open files as far as is allowed, and returns how many callers fit in it.
/// Each needs a second descriptor for the agent.
pub(crate) fn connection_limit() -> usize {
    let descriptors = kynomesh_os::net::raise_open_file_limit(
        (2 * limits::CONNECTIONS + SPARE_DESCRIPTORS) as u64,
    );
    ((descriptors as usize).saturating_sub(SPARE_DESCRIPTORS) / 2).max(1)
}

/// An accepted connection, which any worker thread can take over.
pub(crate) struct Accepted {
    pub(super) stream: std::net::TcpStream,
    pub(crate) peer: SocketAddr,
    pub(super) permit: ConnectionPermit,
}

/// While it lives, the connection counts under the limits, and a drain waits for it.
pub(super) struct ConnectionPermit {
    /// It is past the limit, and is served only to say so.
    pub(super) is_overflow: bool,
    _connection: OwnedSemaphorePermit,
    _descriptor: Option<OwnedSemaphorePermit>,
    _open: TaskTrackerToken,
}

pub(crate) struct Listener {
    listener: TcpListener,
    connections: Arc<Semaphore>,
    descriptors: Option<Arc<Semaphore>>,
    overflow: Arc<Semaphore>,
    on_fault: Option<FaultListener>,
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, connections: usize) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        // Accepted sockets inherit these.
        socket.set_nodelay(true)?;
        socket.set_keepalive(true)?;
        sockopt::set_tcp_keepidle(&socket, KEEPALIVE_TIME)?;
        sockopt::set_tcp_keepintvl(&socket, KEEPALIVE_INTERVAL)?;
        socket.bind(address)?;
        Ok(Self {
            listener: socket.listen(BACKLOG)?,
            connections: Arc::new(Semaphore::new(connections)),
            descriptors: None,
            overflow: Arc::new(Semaphore::new(limits::OVERFLOW_CONNECTIONS)),
            on_fault: None,
        })
    }

    /// Its connections count against this budget too, so that probes always find a descriptor.
    pub(crate) fn with_descriptor_budget(self, descriptors: &Arc<Semaphore>) -> Self {
        Self { descriptors: Some(descriptors.clone()), ..self }
    }

    /// `on_fault` is told of each connection that is closed with no answer.
    pub(crate) fn reporting_to(self, on_fault: &FaultListener) -> Self {
        Self { on_fault: Some(on_fault.clone()), ..self }
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Hands connections to `serve`, and returns when the last has closed after `closing`.
    ///
    /// New connections are served while connections from before `closing` remain, since the process
    /// has to stay for those anyway. Then the port closes, or steady traffic would keep it open.
    pub(crate) async fn run(self, closing: &CancellationToken, mut serve: impl FnMut(Accepted)) {
        let (early, late) = (TaskTracker::new(), TaskTracker::new());
        self.accept_until(closing.cancelled(), &early, &mut serve).await;
        early.close();
        self.accept_until(early.wait(), &late, &mut serve).await;
        // The kernel has completed the handshakes in the backlog, so those callers are served too.
        for _ in 0..BACKLOG {
            let Some(Ok(connection)) = unconstrained(self.listener.accept()).now_or_never() else {
                break;
            };
            self.start_serving(connection, &late, &mut serve);
        }
        drop(self);
        late.close();
        late.wait().await;
    }

    async fn accept_until(
        &self,
        end: impl Future,
        open: &TaskTracker,
        serve: &mut impl FnMut(Accepted),
    ) {
        let accepting = async {
            loop {
                self.start_serving(accept(&self.listener).await, open, serve);
            }
        };
        tokio::select! {
            _ = end => {}
            () = accepting => {}
        }
    }

    /// Closes the connection if there is not even room to refuse it.
    fn start_serving(
        &self,
        (stream, peer): (TcpStream, SocketAddr),
        open: &TaskTracker,
        serve: &mut impl FnMut(Accepted),
    ) {
        let descriptor = self.descriptors.clone().map(Semaphore::try_acquire_owned).transpose();
        let connection_permit =
            descriptor.and_then(|it| Ok((self.connections.clone().try_acquire_owned()?, it)));
        let is_overflow = connection_permit.is_err();
        if let Ok((connection_permit, descriptor)) = connection_permit
            .or_else(|_| self.overflow.clone().try_acquire_owned().map(|it| (it, None)))
            && let Ok(stream) = stream.into_std()
        {
            let permit = ConnectionPermit {
                is_overflow,
                _connection: connection_permit,
                _descriptor: descriptor,
                _open: open.token(),
            };
            serve(Accepted { stream, peer, permit });
        } else if let Some(on_fault) = &self.on_fault {
            on_fault(Fault::TooManyConnections);
        }
    }
}

//! The threads that carry traffic.
//!
//! Each has its own runtime and its own connections to the agent, so a call never changes thread.

use std::{cell::Cell, io, rc::Rc, sync::Arc, thread};

use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    sync::mpsc,
    task,
};
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{stacks, state::BrokerState};
use crate::net::{Accepted, Brokers, PortConfig, SharedService, serve_connection};

/// Tasks that run between two polls for I/O. With tokio's 61, a batch of calls is split up.
const TASKS_PER_IO_POLL: u32 = 512;

pub(super) fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .event_interval(TASKS_PER_IO_POLL)
        .enable_all()
        .build_local(LocalOptions::default())
}

/// The port to which a connection came.
pub(super) enum Port {
    Callers,
    Siblings,
    /// The one through which the agent calls the peer with this index.
    Peer(usize),
}

/// The limit on connections bounds it.
type Queue = mpsc::UnboundedSender<(Port, Accepted)>;

/// The threads end when the last copy of this is dropped.
#[derive(Clone)]
pub(super) struct Workers {
    queues: Vec<Queue>,
    turn: Cell<usize>,
}

impl Workers {
    pub(super) fn start(state: &Arc<BrokerState>, port: &PortConfig) -> io::Result<Self> {
        let queues =
            (0..state.config.workers.get()).map(|index| start(index, state.clone(), port.clone()));
        Ok(Self { queues: queues.collect::<io::Result<_>>()?, turn: Cell::new(0) })
    }

    /// Gives a connection to the next worker in turn.
    pub(super) fn serve(&self, port: Port, connection: Accepted) {
        self.turn.update(|turn| (turn + 1) % self.queues.len());
        let _ = self.queues[self.turn.get()].send((port, connection));
    }
}

/// Serves a connection on this thread.
pub(super) fn spawn_connection(connection: Accepted, port: &Rc<PortConfig>, stack: &SharedService) {
    let (peer, port, stack) = (connection.peer, port.clone(), stack.clone());
    task::spawn_local(async move {
        if let Err(error) = serve_connection(connection, &port, stack).await {
            debug!(%peer, ?error, "a connection failed");
        }
    });
}

fn start(index: usize, state: Arc<BrokerState>, port: PortConfig) -> io::Result<Queue> {
    let (queue, mut connections) = mpsc::unbounded_channel();
    let (started, has_started) = std::sync::mpsc::channel();
    let mut work = async move || {
        let (stacks, own) = (stacks::build(&state), state.config.membership.clone().map(Arc::new));
        let caller_port = Rc::new(PortConfig {
            brokers: own.clone().map_or(Brokers::None, Brokers::Peers),
            ..port.clone()
        });
        let sibling_port = Rc::new(PortConfig {
            closing: state.drain.closing_siblings.clone(),
            brokers: own.map_or(Brokers::None, Brokers::Siblings),
            ..port.clone()
        });
        let peer_port = Rc::new(PortConfig {
            closing: CancellationToken::new(),
            require_tls: false,
            ..port.clone()
        });
        while let Some((port, connection)) = connections.recv().await {
            let (port, stack) = match port {
                Port::Callers => (&caller_port, Some(&stacks.callers)),
                Port::Siblings => (&sibling_port, stacks.siblings.as_ref()),
                Port::Peer(index) => (&peer_port, stacks.peers.get(index)),
            };
            if let Some(stack) = stack {
                spawn_connection(connection, port, stack);
            }
        }
    };
    thread::Builder::new().name(format!("worker-{index}")).spawn(move || match runtime() {
        Ok(runtime) => {
            let _ = started.send(Ok(()));
            runtime.block_on(work());
        }
        Err(error) => drop(started.send(Err(error))),
    })?;
    has_started.recv().map_err(io::Error::other)?.map(|()| queue)
}

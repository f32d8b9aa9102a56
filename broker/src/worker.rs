//! The threads that carry traffic.
//!
//! Each has its own runtime and its own connections to the agent, so a call never changes thread.

use std::{io, sync::Arc, thread};

use tokio::{
    runtime::{Builder, LocalOptions, LocalRuntime},
    sync::mpsc,
    task,
};

use crate::{
    listener::{self, Accepted, Door},
    server::Shared,
    stack,
};

/// Tasks that run between two looks for I/O. With tokio's 61, a batch of calls is split up.
const TASKS_PER_LOOK: u32 = 512;

pub(crate) fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .event_interval(TASKS_PER_LOOK)
        .enable_all()
        .build_local(LocalOptions::default())
}

/// The threads end when the last copy of this is dropped.
#[derive(Clone)]
pub(crate) struct Workers {
    /// The limit on connections bounds these queues.
    queues: Vec<mpsc::UnboundedSender<Accepted>>,
    turn: usize,
}

impl Workers {
    pub(crate) fn start(shared: &Arc<Shared>, door: &Door) -> io::Result<Self> {
        let queues = (0..shared.config.workers.get())
            .map(|index| start(index, shared.clone(), door.clone()));
        Ok(Self { queues: queues.collect::<io::Result<_>>()?, turn: 0 })
    }

    /// Gives a connection to the next worker in turn.
    pub(crate) fn serve(&mut self, connection: Accepted) {
        self.turn = (self.turn + 1) % self.queues.len();
        let _ = self.queues[self.turn].send(connection);
    }
}

fn start(
    index: usize,
    shared: Arc<Shared>,
    door: Door,
) -> io::Result<mpsc::UnboundedSender<Accepted>> {
    let (queue, mut connections) = mpsc::unbounded_channel::<Accepted>();
    let (started, has_started) = std::sync::mpsc::channel();
    let mut work = async move || {
        let stack = stack::build(&shared);
        let siblings_of = shared.config.membership.clone().map(Arc::new);
        let for_siblings =
            Door { closing: shared.drain.leaving.clone(), siblings_of, ..door.clone() };
        while let Some(connection) = connections.recv().await {
            let door = if connection.for_siblings { &for_siblings } else { &door };
            task::spawn_local(listener::serve(connection, door.clone(), stack.clone()));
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

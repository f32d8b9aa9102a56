//! One worker's HTTP/1.1 connections to the agent.

use std::{
    cell::{Cell, RefCell},
    io,
    rc::Rc,
    time::Duration,
};

use futures::FutureExt;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::rt::Executor;
use hyper_util::rt::TokioIo;
use tokio::{
    sync::OwnedSemaphorePermit,
    task,
    time::{Instant, sleep},
};

use super::{AgentAddress, UntilCut};
use crate::{limits, request_body::RequestBody};

/// How long after a reply began its connection may be used again.
///
/// If the agent closes an idle connection just as a request is written to it, nobody can tell
/// whether the request ran, so it can be neither repeated nor answered. Staying far below any
/// server's keep-alive time avoids that race, and a local connection is cheap to make.
const REUSE_TIME: Duration = Duration::from_millis(100);
const SWEEP_PERIOD: Duration = Duration::from_millis(500);

pub(super) type Sender = SendRequest<RequestBody>;

#[derive(Default)]
pub(super) struct Pool {
    /// With the time at which each one's last reply began.
    idle: RefCell<Vec<(Sender, Instant)>>,
    is_sweeping: Cell<bool>,
}

impl Pool {
    /// The most recently used connection that is free and fresh.
    pub(super) fn take(&self) -> Option<Sender> {
        let mut idle = self.idle.borrow_mut();
        let now = Instant::now();
        while let Some(at) = idle.iter().rposition(|(sender, _)| sender.is_ready()) {
            let (sender, replied) = idle.remove(at);
            if now - replied < REUSE_TIME {
                return Some(sender);
            }
        }
        None
    }

    pub(super) fn give_back(self: &Rc<Self>, sender: Sender, replied: Instant) {
        self.idle.borrow_mut().push((sender, replied));
        if !self.is_sweeping.replace(true) {
            task::spawn_local(self.clone().sweep());
        }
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

pub(super) async fn connect(
    address: &AgentAddress,
    executor: &UntilCut,
    descriptor: Option<OwnedSemaphorePermit>,
) -> io::Result<Sender> {
    let io = TokioIo::new(address.connect().await?);
    // One plain write costs the kernel less than a vectored one.
    let handshake = Builder::new().max_buf_size(limits::HEAD_BYTES).writev(false).handshake(io);
    let (sender, connection) = handshake.await.map_err(io::Error::other)?;
    executor.execute(connection.with_upgrades().map(|_| drop(descriptor)));
    Ok(sender)
}

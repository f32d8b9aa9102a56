//! The signals that stop a broker.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::drain::Drain;

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    retire: Signal,
}

impl Signals {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            retire: signal(SignalKind::user_defined1())?,
        })
    }

    /// Returns when a signal has come and the drain is over. After `kynomesh drain` the broker lives
    /// on until its signal, or the hook that runs that command would be killed.
    ///
    /// SIGUSR1 has it retire first. SIGTERM and SIGINT start the drain at once, and a SIGINT after
    /// those brings its deadline forward.
    pub(super) async fn stop(&mut self, drain: &Drain, force_deadline: &CancellationToken) {
        let retired = async {
            drain.leaving.run_until_cancelled(self.retire.recv()).await;
            drain.leave();
            drain.finished.wait().await;
        };
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            () = retired => {}
        }
        drain.terminated.cancel();
        drain.started.cancel();
        tokio::select! {
            _ = drain.finished.wait() => {}
            _ = self.interrupt.recv() => force_deadline.cancel(),
        }
        drain.finished.wait().await;
    }
}

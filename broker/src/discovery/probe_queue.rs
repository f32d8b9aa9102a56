//! Runs one kind of probe periodically and on demand. All who ask meanwhile share one run.

use std::{iter, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until, timeout},
};

/// The least time between two runs, however many ask.
const PAUSE: Duration = Duration::from_millis(20);
/// How many may wait for one run.
const WAITERS: usize = 1024;

/// The side that asks for a result of type `T`.
pub(super) struct ProbeQueue<T>(mpsc::Sender<oneshot::Sender<T>>);
/// The side that runs the probe.
pub(super) struct ProbeRunner<T>(mpsc::Receiver<oneshot::Sender<T>>);

pub(super) fn probe_queue<T>() -> (ProbeQueue<T>, ProbeRunner<T>) {
    let (sender, receiver) = mpsc::channel(WAITERS);
    (ProbeQueue(sender), ProbeRunner(receiver))
}

impl<T> ProbeQueue<T> {
    /// The result of a run that begins after now. There is none if the broker is stopping.
    pub(super) async fn fresh_result(&self) -> Option<T> {
        let (sender, result) = oneshot::channel();
        self.0.send(sender).await.ok()?;
        result.await.ok()
    }

    /// Asks for a run, and does not wait for it.
    pub(super) fn request(&self) {
        let _ = self.0.try_send(oneshot::channel().0);
    }
}

impl<T: Clone> ProbeRunner<T> {
    /// Never returns. `probe` gives its result, and when to run again if nobody asks sooner.
    pub(super) async fn run(mut self, mut probe: impl AsyncFnMut() -> (T, Duration)) {
        let mut waiters: Vec<oneshot::Sender<T>> = Vec::new();
        loop {
            let (result, period) = probe().await;
            for waiter in waiters.drain(..) {
                let _ = waiter.send(result.clone());
            }
            let pause_end = Instant::now() + PAUSE;
            // The pause comes second, so that a broker at rest does not wake for it.
            if let Ok(first) = timeout(period, self.0.recv()).await {
                sleep_until(pause_end).await;
                let others = iter::from_fn(|| self.0.try_recv().ok());
                waiters.extend(first.into_iter().chain(others).take(WAITERS));
            }
        }
    }
}

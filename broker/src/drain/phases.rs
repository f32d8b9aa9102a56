//! The drain: go unready, wait for that to be noticed, close connections, wait for the calls.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::{
    sync::SetOnce,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

/// The most of the grace period that is left for the agent's own shutdown.
const AGENT_SHUTDOWN_TIME: Duration = Duration::from_secs(10);
/// How long callers get to receive their errors after the deadline, if the grace period allows.
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// How a drain ended.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Drained {
    /// The requests that were still running at the deadline, and the tasks that ran on after theirs.
    pub cut: u64,
}

/// The phases of the one drain that a broker goes through. Each is entered once and never left.
pub(crate) struct Drain {
    /// The replica is to go, and takes no new conversation. A drain that starts enters this too.
    pub(crate) retiring: CancellationToken,
    /// It retires, and exits after the drain with no wait for a signal.
    pub(crate) leaving: CancellationToken,
    /// SIGTERM or SIGINT has come, or it is leaving and the drain is over.
    pub(crate) terminated: CancellationToken,
    /// The broker is unready, and serves as usual. The grace period runs from now.
    pub(crate) started: CancellationToken,
    /// Half of the time has passed, so the deadline might cut a send that began now.
    pub(crate) refusing_sends: CancellationToken,
    /// Connections are told to close.
    pub(crate) closing: CancellationToken,
    /// Callers have gone and tasks are over, so siblings are told to close too.
    pub(crate) closing_siblings: CancellationToken,
    /// Time is up, and whatever still runs is cut.
    pub(crate) deadline: CancellationToken,
    /// Set as soon as the deadline comes, which leaves time to tell the daemon.
    cut_requests: AtomicU64,
    pub(crate) finished: SetOnce<Drained>,
}

/// When a drain gives up: a tenth of the grace period, or ten seconds, before its end.
pub(crate) fn deadline(grace: Duration) -> Duration {
    grace - AGENT_SHUTDOWN_TIME.min(grace / 10)
}

impl Default for Drain {
    fn default() -> Self {
        let started = CancellationToken::new();
        Self {
            retiring: started.child_token(),
            leaving: CancellationToken::new(),
            terminated: CancellationToken::new(),
            started,
            refusing_sends: CancellationToken::new(),
            closing: CancellationToken::new(),
            closing_siblings: CancellationToken::new(),
            deadline: CancellationToken::new(),
            cut_requests: 0.into(),
            finished: SetOnce::new(),
        }
    }
}

impl Drain {
    /// Has the broker retire, drain and exit.
    pub(crate) fn leave(&self) {
        self.retiring.cancel();
        self.leaving.cancel();
    }

    pub(crate) fn cut_requests(&self) -> u64 {
        self.cut_requests.load(Relaxed)
    }

    /// Waits for a drain to start, and sees it through.
    ///
    /// Connections stay until `tasks` completes, since a caller may want its result on one.
    /// `connections_closed` completes when the last connection has closed, and `force_deadline` brings the deadline
    /// forward to now.
    pub(crate) async fn run(
        &self,
        (propagation, grace): (Duration, Duration),
        tasks: impl Future,
        connections_closed: impl Future,
        force_deadline: impl Future,
        inflight: impl Fn() -> u64,
    ) {
        self.started.cancelled().await;
        info!(inflight = inflight(), "draining");
        tokio::pin!(connections_closed);
        let orderly = async {
            sleep(propagation).await;
            tasks.await;
            self.closing.cancel();
            (&mut connections_closed).await;
        };
        let time_out = async {
            let half = propagation.max(deadline(grace) / 2);
            sleep(half).await;
            self.refusing_sends.cancel();
            sleep(deadline(grace).saturating_sub(half)).await;
        };
        let in_time = tokio::select! {
            biased;
            () = orderly => true,
            () = time_out => false,
            _ = force_deadline => false,
        };
        let cut = if in_time { 0 } else { inflight() };
        if !in_time {
            self.cut_requests.store(cut, Relaxed);
            self.refusing_sends.cancel();
            self.closing.cancel();
            self.closing_siblings.cancel();
            self.deadline.cancel();
            let _ =
                timeout(FLUSH_TIME.min((grace - deadline(grace)) / 2), connections_closed).await;
        }
        match cut {
            0 => info!("drained"),
            _ => warn!(
                cut,
                "requests outlasted the drain and were cut; consider a longer --grace-seconds"
            ),
        }
        let _ = self.finished.set(Drained { cut });
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::Instant;

    use super::*;

    /// Returns the seconds until closing and until the end, and how many requests were cut.
    async fn drain_with_a_call_of(seconds: u64) -> (u64, u64, u64) {
        let (drain, start) = (Drain::default(), Instant::now());
        let call = drain.deadline.run_until_cancelled(sleep(Duration::from_secs(seconds)));
        let timing = (Duration::from_secs(6), Duration::from_secs(120));
        drain.started.cancel();
        let closing = async {
            drain.closing.cancelled().await;
            start.elapsed().as_secs()
        };
        let (closing, ()) =
            tokio::join!(closing, drain.run(timing, async {}, call, pending::<()>(), || 1));
        (closing, start.elapsed().as_secs(), drain.finished.get().unwrap().cut)
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_broker_still_waits_for_propagation() {
        assert_eq!(drain_with_a_call_of(0).await, (6, 6, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_drain_ends_with_its_last_call() {
        assert_eq!(drain_with_a_call_of(45).await, (6, 45, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn the_deadline_leaves_the_agent_time_to_stop() {
        assert_eq!(drain_with_a_call_of(1000).await, (6, 110, 1));
    }
}

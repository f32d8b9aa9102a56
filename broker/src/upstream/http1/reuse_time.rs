//! How long a connection to the agent may be idle, and still be used again.
//!
//! If the agent closes an idle connection just as a request is written to it, nobody can tell
//! whether the request ran, so it can be neither repeated nor answered. The broker avoids that race
//! by staying below the idle time that `discovery/keep_alive.rs` has seen the agent allow.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use tokio::sync::Notify;

/// Far below any server's keep-alive timeout. It holds until a longer time has been proven.
pub(super) const ALWAYS_SAFE: Duration = Duration::from_millis(100);

/// All workers share it.
#[derive(Default)]
pub(crate) struct ReuseTime {
    proven_millis: AtomicU64,
    disproven: Notify,
}

impl ReuseTime {
    /// Four fifths of the proven time, which leaves room for delays on either side.
    pub(super) fn get(&self) -> Duration {
        (self.proven() * 4 / 5).max(ALWAYS_SAFE)
    }

    /// The longest idle time after which the agent has been seen to answer.
    pub(crate) fn proven(&self) -> Duration {
        Duration::from_millis(self.proven_millis.load(Relaxed))
    }

    pub(crate) fn set_proven(&self, idle: Duration) {
        self.proven_millis.store(idle.as_millis() as u64, Relaxed);
    }

    /// The agent has closed a connection sooner than that. It may be a new process, with another
    /// timeout.
    pub(super) fn disprove(&self) {
        if self.proven_millis.swap(0, Relaxed) > 0 {
            self.disproven.notify_one();
        }
    }

    pub(crate) async fn disproven(&self) {
        self.disproven.notified().await;
    }
}

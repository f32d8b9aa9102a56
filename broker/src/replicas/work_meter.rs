//! Times the work that the agent is given, so that the daemon can learn its capacity.

use std::{sync::Arc, time::Duration};

use kynomesh_proto::{
    daemon::Work,
    meter::{Meter, StartedCall},
};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct WorkMeter {
    meter: Mutex<Meter>,
    started: Instant,
}

impl Default for WorkMeter {
    fn default() -> Self {
        Self { meter: Mutex::default(), started: Instant::now() }
    }
}

impl WorkMeter {
    pub(crate) fn count_refusal(&self) {
        self.meter.lock().refuse();
    }

    /// Sends in flight, and tasks that have outlived theirs.
    pub(crate) fn load(&self) -> u32 {
        self.meter.lock().inflight()
    }

    pub(super) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn read(&self, uptime: Duration) -> Work {
        self.meter.lock().read(uptime)
    }
}

/// One send or task, which counts as load until this is dropped.
pub(super) struct WorkTimer {
    meter: Arc<WorkMeter>,
    begun: Option<StartedCall>,
    /// Only then is its duration learned from. Failures end early, and would look like speed.
    pub(super) has_succeeded: bool,
}

impl WorkTimer {
    pub(super) fn start(meter: &Arc<WorkMeter>) -> Self {
        let begun = Some(meter.meter.lock().begin(meter.uptime()));
        Self { meter: meter.clone(), begun, has_succeeded: false }
    }
}

impl Drop for WorkTimer {
    fn drop(&mut self) {
        if let Some(begun) = self.begun.take() {
            self.meter.meter.lock().end(begun, self.meter.uptime(), self.has_succeeded);
        }
    }
}

//! Times the work that the agent is given, so that the daemon can learn its capacity.

use std::{sync::Arc, time::Duration};

use kynomesh_proto::{
    daemon::Work,
    meter::{Begun, Meter},
};
use parking_lot::Mutex;

use super::Set;

#[derive(Default)]
pub(crate) struct WorkMeter(Mutex<Meter>);

impl WorkMeter {
    pub(crate) fn refuse(&self) {
        self.0.lock().refuse();
    }

    /// Sends in flight, and tasks that run on after theirs.
    pub(crate) fn load(&self) -> u32 {
        self.0.lock().inflight()
    }

    pub(super) fn read(&self, uptime: Duration) -> Work {
        self.0.lock().read(uptime)
    }
}

/// Work on the meter, until this is dropped.
pub(crate) struct Timing {
    set: Arc<Set>,
    begun: Option<Begun>,
    /// Failures end early, and would look like speed.
    pub(crate) did_its_work: bool,
}

impl Timing {
    pub(crate) fn begin(set: &Arc<Set>) -> Self {
        let begun = Some(set.meter.0.lock().begin(set.started.elapsed()));
        Self { set: set.clone(), begun, did_its_work: false }
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        if let Some(begun) = self.begun.take() {
            self.set.meter.0.lock().end(begun, self.set.started.elapsed(), self.did_its_work);
        }
    }
}

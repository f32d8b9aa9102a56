//! Times the work that the agent is given, so that the daemon can learn its capacity and judge
//! its health.

use std::{sync::Arc, time::Duration};

use kynomesh_load::meter::{Meter, StartedCall};
use kynomesh_proto::daemon::{Results, Work};
use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) struct WorkMeter {
    counters: Mutex<Counters>,
    started: Instant,
}

#[derive(Default)]
struct Counters {
    load: Meter,
    results: Results,
    waiting: u32,
}

impl Default for WorkMeter {
    fn default() -> Self {
        let counters = Counters { load: Meter::for_new_replica(), ..Counters::default() };
        Self { counters: counters.into(), started: Instant::now() }
    }
}

impl WorkMeter {
    pub(crate) fn count_refusal(&self) {
        self.counters.lock().load.refuse();
    }

    /// Sends in flight, and tasks that have outlived theirs.
    pub(crate) fn load(&self) -> u32 {
        self.counters.lock().load.inflight()
    }

    /// That load, and the calls that wait here for a slot.
    pub(crate) fn load_with_waiting(&self) -> u32 {
        let counters = self.counters.lock();
        counters.load.inflight() + counters.waiting
    }

    pub(crate) fn has_waiting(&self) -> bool {
        self.counters.lock().waiting > 0
    }

    /// A call counts as waiting until the result is dropped. That time is no part of its duration.
    pub(crate) fn count_waiting(&self) -> WaitingCall<'_> {
        self.counters.lock().waiting += 1;
        WaitingCall(self)
    }

    pub(crate) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn read(&self, uptime: Duration) -> Work {
        self.counters.lock().load.read(uptime)
    }

    pub(crate) fn results(&self) -> Results {
        self.counters.lock().results.clone()
    }
}

pub(crate) struct WaitingCall<'a>(&'a WorkMeter);

impl Drop for WaitingCall<'_> {
    fn drop(&mut self) {
        self.0.counters.lock().waiting -= 1;
    }
}

/// One send or task, which counts as load until this is dropped.
pub(crate) struct WorkTimer {
    meter: Arc<WorkMeter>,
    begun: Option<StartedCall>,
    /// Only then is its duration learned from. Failures end early, and would look like speed.
    pub(crate) has_succeeded: bool,
    /// Whether it has failed through no fault of its caller.
    pub(crate) has_failed: bool,
    /// Whether the agent has refused it as one too many.
    pub(crate) is_shed: bool,
}

impl WorkTimer {
    pub(crate) fn start(meter: &Arc<WorkMeter>) -> Self {
        let begun = Some(meter.counters.lock().load.begin(meter.uptime()));
        Self {
            meter: meter.clone(),
            begun,
            has_succeeded: false,
            has_failed: false,
            is_shed: false,
        }
    }
}

impl Drop for WorkTimer {
    fn drop(&mut self) {
        if let Some(begun) = self.begun.take() {
            let (mut counters, now) = (self.meter.counters.lock(), self.meter.uptime());
            let result = (self.has_failed || self.has_succeeded).then_some(!self.has_failed);
            counters.results.add(now.saturating_sub(begun.began_at()), result);
            match self.is_shed {
                true => counters.load.shed(begun, now),
                false => counters.load.end(begun, now, self.has_succeeded),
            }
        }
    }
}

//! A replica with knee K and n calls runs each at a speed of min(1, K / n).

use std::time::Duration;

use kynomesh_proto::{
    daemon::LoadReport,
    meter::{Meter, StartedCall},
};

use crate::trace::Call;

pub(crate) struct Replica {
    name: String,
    pub(crate) serves_from: f64,
    pub(crate) is_draining: bool,
    now: f64,
    /// The work that a call would have completed if it had run since the replica started.
    progress: f64,
    /// Each call with the `progress` at which it ends. The next to end is last.
    running: Vec<(f64, Call, StartedCall)>,
    meter: Meter,
}

/// How an agent behaves at one time.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    pub(crate) knee: f64,
    pub(crate) slowness: f64,
}

impl Replica {
    pub(crate) fn new(number: usize, now: f64, serves_from: f64) -> Self {
        let (name, running, meter) = (number.to_string(), Vec::new(), Meter::default());
        Self { name, serves_from, is_draining: false, now, progress: 0.0, running, meter }
    }

    pub(crate) fn inflight(&self) -> usize {
        self.running.len()
    }

    /// Runs until `end`, and returns how many calls ended after more than twice their work.
    pub(crate) fn run_until(&mut self, end: f64, conditions: Conditions) -> usize {
        let mut misses = 0;
        while let Some(&(done_at, ..)) = self.running.last() {
            let speed = (conditions.knee / self.inflight() as f64).min(1.0) / conditions.slowness;
            let next = self.now + (done_at - self.progress).max(0.0) / speed;
            self.progress += (next.min(end) - self.now) * speed;
            self.now = next.min(end);
            let Some((_, call, begun)) = self.running.pop_if(|_| next <= end) else {
                break;
            };
            self.meter.end(begun, Duration::from_secs_f64(next), true);
            misses += usize::from(next - call.at > 2.0 * call.work);
        }
        self.now = end;
        misses
    }

    pub(crate) fn begin(&mut self, call: Call) {
        let done_at = self.progress + call.work;
        let place = self.running.partition_point(|(other, ..)| *other > done_at);
        self.running
            .insert(place, (done_at, call, self.meter.begin(Duration::from_secs_f64(self.now))));
    }

    pub(crate) fn report(&mut self) -> LoadReport {
        LoadReport {
            replica: self.name.clone(),
            uptime_seconds: self.now,
            draining: self.is_draining,
            work: Some(self.meter.read(Duration::from_secs_f64(self.now))),
            ..LoadReport::default()
        }
    }
}

//! A replica with knee K and n calls runs each at a speed of min(1, K / n).

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use kynomesh_daemon::CapacityTest;
use kynomesh_load::meter::{Meter, StartedCall};
use kynomesh_proto::daemon::LoadReport;

use crate::trace::Call;

pub(crate) struct Replica {
    pub(crate) name: String,
    pub(crate) serves_from: f64,
    pub(crate) is_draining: bool,
    pub(crate) is_cordoned: bool,
    now: f64,
    /// The work that a call would have completed if it had run since the replica started.
    progress: f64,
    /// Each call with the `progress` at which its work ends, and its request. The next to end is last.
    running: Vec<(f64, Call, usize, StartedCall)>,
    /// The calls that wait for peers, by request; and the requests that have just joined those.
    waiting: BTreeMap<usize, StartedCall>,
    pub(crate) worked: Vec<usize>,
    meter: Meter,
    quirks: Quirks,
}

/// How an agent behaves at one time.
#[derive(Clone, Copy)]
pub(crate) struct Conditions {
    pub(crate) knee: f64,
    pub(crate) slowness: f64,
}

/// How an agent differs from the plain model.
#[derive(Clone, Copy)]
pub(crate) struct Quirks {
    /// For so many seconds after it begins to serve, a replica is so many times slower.
    pub(crate) cold_start: (f64, f64),
    /// It refuses a call at once while it has this many.
    pub(crate) limit: usize,
    /// It refuses this share of its calls in the same way, whatever its load.
    pub(crate) refused_share: f64,
    /// It works on this many calls at a time, at full speed, and the others wait in a queue.
    pub(crate) workers: Option<usize>,
    /// A call stays in flight after its work, until [`Replica::answer`].
    pub(crate) waits_for_peers: bool,
}

impl Quirks {
    pub(crate) const NONE: Self = Self {
        cold_start: (0.0, 1.0),
        limit: usize::MAX,
        refused_share: 0.0,
        workers: None,
        waits_for_peers: false,
    };
}

impl Replica {
    pub(crate) fn new(number: usize, now: f64, serves_from: f64, quirks: Quirks) -> Self {
        let (name, running, meter) = (number.to_string(), Vec::new(), Meter::for_new_replica());
        Self {
            name,
            serves_from,
            is_draining: false,
            is_cordoned: false,
            now,
            progress: 0.0,
            running,
            waiting: BTreeMap::new(),
            worked: Vec::new(),
            meter,
            quirks,
        }
    }

    pub(crate) fn inflight(&self) -> usize {
        self.running.len() + self.waiting.len()
    }

    /// The load that it tells its siblings of.
    pub(crate) fn advertised_load(&self, test: Option<&CapacityTest>) -> u32 {
        (self.inflight() as u32).saturating_sub(test.map_or(0, |it| it.extra_load_of(&self.name)))
    }

    /// Runs until `end`, and returns how many calls ended after more than twice their work.
    pub(crate) fn run_until(&mut self, end: f64, conditions: Conditions) -> usize {
        let (mut misses, (cold_seconds, coldness)) = (0, self.quirks.cold_start);
        let is_cold = self.now < self.serves_from + cold_seconds;
        let slowness = conditions.slowness * if is_cold { coldness } else { 1.0 };
        while let Some(&(done_at, ..)) = self.running.last() {
            let speed = (conditions.knee / self.inflight() as f64).min(1.0) / slowness;
            let next = self.now + (done_at - self.progress).max(0.0) / speed;
            self.progress += (next.min(end) - self.now) * speed;
            self.now = next.min(end);
            let Some((_, call, request, begun)) = self.running.pop_if(|_| next <= end) else {
                break;
            };
            if self.quirks.waits_for_peers {
                self.waiting.insert(request, begun);
                self.worked.push(request);
            } else {
                self.meter.end(begun, Duration::from_secs_f64(next), true);
            }
            misses += usize::from(next - call.at > 2.0 * call.work);
        }
        self.now = end;
        misses
    }

    /// Ends this request's call, if that waits here.
    pub(crate) fn answer(&mut self, request: usize) {
        if let Some(begun) = self.waiting.remove(&request) {
            self.meter.end(begun, Duration::from_secs_f64(self.now), true);
        }
    }

    /// Returns false if the agent refuses it.
    pub(crate) fn begin(&mut self, call: Call, request: usize, rng: &mut Rng) -> bool {
        let (Quirks { limit, refused_share, .. }, now) =
            (self.quirks, Duration::from_secs_f64(self.now));
        let begun = self.meter.begin(now);
        if self.inflight() >= limit || refused_share > 0.0 && rng.f64() < refused_share {
            self.meter.shed(begun, now);
            return false;
        }
        // Of the calls that end last, one for each worker, the first to end frees a worker for this one.
        let before = self.quirks.workers.and_then(|workers| self.running.get(workers - 1));
        let done_at = before.map_or(self.progress, |(done_at, ..)| *done_at) + call.work;
        let place = self.running.partition_point(|(other, ..)| *other > done_at);
        self.running.insert(place, (done_at, call, request, begun));
        true
    }

    pub(crate) fn report(&mut self) -> LoadReport {
        LoadReport {
            replica: self.name.clone(),
            uptime_seconds: self.now,
            draining: self.is_draining,
            ready: !self.is_draining,
            is_cordoned: Some(self.is_cordoned),
            work: Some(self.meter.read(Duration::from_secs_f64(self.now))),
            ..LoadReport::default()
        }
    }
}

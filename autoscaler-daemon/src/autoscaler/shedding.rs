//! Finds the capacity of an agent that never slows down, because it refuses the calls beyond a limit.
//!
//! Such an agent refuses only at its highest load. One whose model provider is down refuses with the
//! same status, but at any load, and more replicas would not help it.

use std::time::Duration;

use kynomesh_proto::daemon::Loads;

/// A sample is full when it has this many calls that were shed, and as many that were taken.
const SAMPLE_CALLS: u64 = 10;
/// A sample that takes longer to fill is of calls that have too little to do with each other.
const MAX_SAMPLE_TIME: Duration = Duration::from_secs(300);
/// So many samples in a row have to show a limit.
const SAMPLES: u32 = 2;
/// How many standard errors higher the load has to be for the calls that were shed.
const SIGNIFICANCE: f64 = 3.0;
/// A limit that has not been met for this long is forgotten, since it may have been raised.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(crate) struct Shedding {
    /// It begins with a call that was shed.
    sample: Option<Sample>,
    samples_in_a_row: u32,
    /// The calls that a replica takes, and when that was last seen.
    limit: Option<(f64, Duration)>,
}

#[derive(Debug, Default)]
struct Sample {
    since: Duration,
    begun: Loads,
    shed: Loads,
}

impl Shedding {
    /// Takes the calls between two reports of one replica.
    pub(crate) fn add(&mut self, begun: Loads, shed: Loads, now: Duration) {
        self.sample.take_if(|it| now.saturating_sub(it.since) > MAX_SAMPLE_TIME);
        if self.sample.is_none() && shed.calls == 0 {
            return;
        }
        let sample = self.sample.get_or_insert(Sample { since: now, ..Sample::default() });
        (sample.begun, sample.shed) = (sample.begun.plus(begun), sample.shed.plus(shed));
        let (taken, shed) = (sample.begun.minus(sample.shed), sample.shed);
        if taken.calls.min(shed.calls) < SAMPLE_CALLS {
            // While all calls are refused, no limit is at work.
            self.sample.take_if(|_| taken.calls == 0);
            return;
        }
        let limit = limit_in(taken, shed);
        self.samples_in_a_row = limit.map_or(0, |_| self.samples_in_a_row + 1);
        if self.samples_in_a_row >= SAMPLES {
            self.limit = limit.map(|calls| (calls, now));
        }
        self.sample = None;
    }

    /// The most calls that one replica takes, if it has been seen to refuse more.
    pub(crate) fn limit(&self, now: Duration) -> Option<f64> {
        self.limit.filter(|(_, seen)| now.saturating_sub(*seen) < MEMORY).map(|(calls, _)| calls)
    }
}

fn limit_in(taken: Loads, shed: Loads) -> Option<f64> {
    let [(taken_mean, taken_variance), (shed_mean, shed_variance)] = [taken, shed].map(|loads| {
        let mean = loads.sum / loads.calls as f64;
        (mean, (loads.sum_of_squares / loads.calls as f64 - mean * mean).max(0.0))
    });
    let error = (taken_variance / taken.calls as f64 + shed_variance / shed.calls as f64).sqrt();
    // A call that is shed is at least one above each that is taken. Those that are shed together
    // count each other, so their loads differ a little.
    let is_higher = shed_mean - taken_mean >= (SIGNIFICANCE * error).max(0.9);
    let is_one_load = shed_variance.sqrt() <= 0.5 + 0.1 * shed_mean;
    (is_higher && is_one_load).then(|| (shed_mean - 1.0).floor().max(1.0))
}

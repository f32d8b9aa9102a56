//! The results of an agent's calls in the last few minutes.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use kynomesh_proto::{
    daemon::LoadReport,
    results::{DURATION_BUCKETS, bucket_seconds},
};
use serde::{Deserialize, Serialize};

/// Fewer failures or refusals than this are never trouble.
pub(super) const MIN_BAD_CALLS: u64 = 3;
pub(super) const FAILING_RATIO: f64 = 0.1;
pub(super) const REFUSAL_WINDOW: Duration = Duration::from_secs(30);
pub(super) const KEPT_TIME: Duration = Duration::from_secs(300);
/// "Recent" calls are those of this time, and as many earlier ones as make up the number. So the
/// figures follow a busy agent closely, and still mean something for a quiet one.
pub(super) const RECENT_TIME: Duration = Duration::from_secs(10);
pub(super) const RECENT_CALLS: u64 = 20;

/// Oldest first.
#[derive(Default)]
pub(super) struct CallLog(VecDeque<Sample>);

/// What one replica has done between two reports.
pub(super) struct Sample {
    pub(super) at: Duration,
    pub(super) replica: String,
    pub(super) version: String,
    pub(super) counts: CallCounts,
    /// The buckets that have calls, each with their number.
    durations: Vec<(usize, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct CallCounts {
    pub(super) ended: u64,
    pub(super) failed: u64,
    pub(super) refused: u64,
}

/// An agent's recent sends: those of the last ten seconds, or the last 20 within five minutes.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RecentCalls {
    /// How many there are.
    pub count: u64,
    /// The share that has failed through no fault of the caller, from 0 to 1.
    pub failure_ratio: f64,
    /// The median of their durations.
    pub median_seconds: f64,
    /// The 95th percentile of their durations.
    pub p95_seconds: f64,
}

impl CallCounts {
    pub(super) fn sum<'a>(samples: impl Iterator<Item = &'a Sample>) -> Self {
        samples.fold(Self::default(), |sum, sample| sum.plus(sample.counts))
    }

    fn plus(self, other: Self) -> Self {
        Self {
            ended: self.ended.saturating_add(other.ended),
            failed: self.failed.saturating_add(other.failed),
            refused: self.refused.saturating_add(other.refused),
        }
    }

    pub(super) fn failure_ratio(self) -> f64 {
        self.failed as f64 / self.ended.max(1) as f64
    }
}

impl CallLog {
    /// Adds what has happened between two reports of one broker.
    pub(super) fn add(&mut self, before: &LoadReport, report: &LoadReport, now: Duration) {
        let (Some(old), Some(new)) = (&before.results, &report.results) else { return };
        let refused = |report: &LoadReport| report.work.as_ref().map_or(0, |work| work.refused);
        let ended = new.ended.saturating_sub(old.ended);
        let counts = CallCounts {
            ended,
            failed: new.failed.saturating_sub(old.failed).min(ended),
            refused: refused(report).saturating_sub(refused(before)),
        };
        let old = old.durations.iter().chain(std::iter::repeat(&0));
        let added = new.durations.iter().zip(old).map(|(new, old)| new.saturating_sub(*old));
        let durations = added.take(DURATION_BUCKETS).enumerate().filter(|(_, calls)| *calls > 0);
        if counts != CallCounts::default() {
            let (replica, version) = (report.replica.clone(), report.version.clone());
            let durations = durations.collect();
            self.0.push_back(Sample { at: now, replica, version, counts, durations });
        }
    }

    pub(super) fn expire(&mut self, now: Duration) {
        while self.0.pop_front_if(|sample| sample.at + KEPT_TIME <= now).is_some() {}
    }

    /// Latest first.
    pub(super) fn samples(&self) -> impl Iterator<Item = &Sample> + Clone {
        self.0.iter().rev()
    }

    /// The recent ones among the samples that pass `test`.
    pub(super) fn recent(&self, now: Duration, test: impl Fn(&Sample) -> bool) -> Vec<&Sample> {
        let mut taken = CallCounts::default();
        let samples = self.samples().filter(|sample| test(sample));
        samples.take_while(|sample| add_if_recent(&mut taken, sample, now)).collect()
    }

    /// By its name, the sum of each replica's own recent samples.
    pub(super) fn recent_by_replica(&self, now: Duration) -> HashMap<&str, CallCounts> {
        let mut all = HashMap::new();
        for sample in self.samples() {
            add_if_recent(all.entry(sample.replica.as_str()).or_default(), sample, now);
        }
        all
    }
}

/// `taken` is the sum of the later samples. Returns whether this one has been added to it.
fn add_if_recent(taken: &mut CallCounts, sample: &Sample, now: Duration) -> bool {
    let is_recent = taken.ended < RECENT_CALLS || sample.at > now.saturating_sub(RECENT_TIME);
    if is_recent {
        *taken = taken.plus(sample.counts);
    }
    is_recent
}

impl RecentCalls {
    pub(super) fn of(samples: &[&Sample]) -> Option<Self> {
        let counts = CallCounts::sum(samples.iter().copied());
        let mut buckets = [0.0; DURATION_BUCKETS];
        for (bucket, calls) in samples.iter().flat_map(|sample| &sample.durations) {
            buckets[*bucket] += *calls as f64;
        }
        let percentile = |share: f64| {
            let mut left = share * buckets.iter().sum::<f64>();
            let is_reached = |calls: &f64| {
                left -= calls;
                left <= 0.0
            };
            buckets.iter().position(is_reached).map_or(0.0, bucket_seconds)
        };
        (counts.ended > 0).then(|| Self {
            count: counts.ended,
            failure_ratio: counts.failure_ratio(),
            median_seconds: percentile(0.5),
            p95_seconds: percentile(0.95),
        })
    }
}

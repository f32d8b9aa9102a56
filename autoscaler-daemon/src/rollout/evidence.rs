//! The calls of both versions in one step of a trial, by the second in which they began.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_proto::{
    daemon::{CallGroup, CallState, LoadReport},
    results::{DURATION_BUCKETS, bucket_seconds},
};

/// Calls that began longer ago are forgotten.
pub(super) const KEPT_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    New,
    Old,
}

#[derive(Clone, Default)]
pub(super) struct Evidence {
    /// Calls that began earlier had another share, or none.
    since: Duration,
    /// The two kinds differ in how often they fail, so each is compared with its like.
    pub(super) first_sends: Timeline,
    pub(super) follow_ups: Timeline,
}

/// By the second in which the calls began.
pub(super) type Timeline = BTreeMap<u64, Cohort>;

/// The calls that began in one second.
#[derive(Clone, Default)]
pub(super) struct Cohort {
    pub(super) new: Calls,
    pub(super) old: Calls,
}

#[derive(Clone, Default)]
pub(super) struct Calls {
    pub(super) running: u64,
    pub(super) failed: u64,
    /// By the bucket of their duration.
    served: BTreeMap<usize, u64>,
}

impl Evidence {
    pub(super) fn since(since: Duration) -> Self {
        Self { since, ..Self::default() }
    }

    /// Adds the calls that have ended, by a report that came at `at`.
    pub(super) fn add_ended(&mut self, side: Side, report: &LoadReport, at: Duration) {
        self.add(side, groups(report).filter(|it| it.state() != CallState::Running), at);
    }

    /// Adds the calls that still run. Each report has them anew, so do this to a copy.
    pub(super) fn add_running(&mut self, side: Side, report: &LoadReport, at: Duration) {
        self.add(side, groups(report).filter(|it| it.state() == CallState::Running), at);
    }

    fn add<'a>(&mut self, side: Side, groups: impl Iterator<Item = &'a CallGroup>, at: Duration) {
        let oldest = self.since.max(at.saturating_sub(KEPT_TIME));
        for group in groups {
            let began = at.saturating_sub(Duration::from_millis(group.began_millis_ago.into()));
            if began < oldest {
                continue;
            }
            let timeline =
                if group.is_follow_up { &mut self.follow_ups } else { &mut self.first_sends };
            while let Some(first) = timeline.first_entry().filter(|it| *it.key() < oldest.as_secs())
            {
                first.remove();
            }
            let Cohort { new, old } = timeline.entry(began.as_secs()).or_default();
            let calls = if side == Side::New { new } else { old };
            let bucket = (group.duration_bucket as usize).min(DURATION_BUCKETS - 1);
            *match group.state() {
                CallState::Running => &mut calls.running,
                CallState::Failed => &mut calls.failed,
                CallState::Served => calls.served.entry(bucket).or_default(),
            } += u64::from(group.calls);
        }
    }
}

fn groups(report: &LoadReport) -> impl Iterator<Item = &CallGroup> {
    report.trial.iter().flat_map(|trial| &trial.groups)
}

impl Calls {
    pub(super) fn sum<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut sum = Self::default();
        for calls in all {
            (sum.running, sum.failed) = (sum.running + calls.running, sum.failed + calls.failed);
            for (bucket, count) in &calls.served {
                *sum.served.entry(*bucket).or_default() += count;
            }
        }
        sum
    }

    pub(super) fn begun(&self) -> u64 {
        self.running + self.failed + self.served()
    }

    pub(super) fn served(&self) -> u64 {
        self.served.values().sum()
    }

    pub(super) fn served_in_over(&self, seconds: f64) -> u64 {
        let slow = self.served.iter().rev().take_while(|(it, _)| bucket_seconds(**it) > seconds);
        slow.map(|(_, count)| count).sum()
    }

    /// The duration within which this share of the served calls has ended.
    pub(super) fn percentile(&self, share: f64) -> Option<f64> {
        self.duration_of_rank(share * self.served() as f64)
    }

    /// The median, with the running calls taken as the longest. Short calls end first, so without
    /// them it would be too low at first.
    pub(super) fn median_with_running(&self) -> Option<f64> {
        self.duration_of_rank((self.served() + self.running) as f64 / 2.0)
    }

    fn duration_of_rank(&self, rank: f64) -> Option<f64> {
        let mut passed = 0;
        let reached = self.served.iter().find(|(_, count)| {
            passed += **count;
            passed as f64 >= rank
        });
        reached.map(|(bucket, _)| bucket_seconds(*bucket))
    }
}

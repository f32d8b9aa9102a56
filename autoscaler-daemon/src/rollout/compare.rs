//! Weighs the evidence of a step: whether the new version fails, hangs or is slow beside the old.

use std::time::Duration;

use kynomesh_api::{Halt, VersionFigures};

use super::{
    evidence::{Calls, Cohort, Evidence, Timeline},
    odds::{Batch, CLEAR_SCORE, Counts, LIKELY_SCORE, batches, score},
};

/// A call that still runs has failed once it is `maxSlowdown` times as old as nearly all of the old
/// version's have become, and at least this old.
const MIN_OVERDUE_SECONDS: f64 = 10.0;
/// Calls that begin this soon after the new version's first are not timed. It may be filling caches.
const WARM_UP_SECONDS: u64 = 10;
/// A difference of the medians below this is no slowdown.
const MIN_SLOWDOWN_SECONDS: f64 = 0.05;
/// By how many standard errors the slow calls have to be more than half.
const CLEAR_MAJORITY: f64 = 2.0;
/// The most batches that are weighed, and the latest few, in which a version may have broken down.
const MAX_BATCHES: usize = 300;
const LATEST_BATCHES: usize = 5;

/// What the evidence says so far.
#[derive(Default)]
pub(super) struct Comparison {
    /// How the new version is clearly worse, if it is.
    pub(super) fault: Option<String>,
    /// Whether it looks worse, though that may yet be chance.
    pub(super) is_suspect: bool,
    /// Whether it fails more by a margin that decides, if no more calls will come.
    pub(super) likely_fails: bool,
    /// Whether the old version fails most calls, and the new one clearly fewer.
    pub(super) is_mend: bool,
    /// The calls of both kinds, and those among them that are overdue.
    new: (Calls, u64),
    old: (Calls, u64),
}

impl Comparison {
    pub(super) fn of(evidence: &Evidence, rule: Halt, now: Duration) -> Self {
        let mut this = Self::default();
        let kinds = [(&evidence.first_sends, "calls"), (&evidence.follow_ups, "follow-ups")];
        for (timeline, noun) in kinds {
            let new = Calls::sum(timeline.values().map(|it| &it.new));
            let old = Calls::sum(timeline.values().map(|it| &it.old));
            let kind = Kind { timeline, noun, rule, old: &old, now: now.as_secs() };
            let overdue_new = kind.overdue().map(|it| it.new.running).sum();
            let overdue_old: u64 = kind.overdue().map(|it| it.old.running).sum();
            kind.weigh_failures(&new, overdue_new, &mut this);
            kind.weigh_durations(&new, &mut this);
            this.new = (Calls::sum([&this.new.0, &new].into_iter()), this.new.1 + overdue_new);
            this.old = (Calls::sum([&this.old.0, &old].into_iter()), this.old.1 + overdue_old);
        }
        this
    }

    /// The calls that the new version has served, and the old one.
    pub(super) fn served(&self) -> [u64; 2] {
        [&self.new, &self.old].map(|(calls, _)| calls.served())
    }

    /// The calls that are overdue on the new version, and on the old one.
    pub(super) fn overdue(&self) -> [u64; 2] {
        [self.new.1, self.old.1]
    }

    /// Whether either version has a call that runs.
    pub(super) fn has_running(&self) -> bool {
        self.new.0.running + self.old.0.running > 0
    }

    /// Those of the new version and of the old, but for their names and replicas.
    pub(super) fn figures(&self) -> [VersionFigures; 2] {
        let small = |count: u64| count.try_into().unwrap_or(u32::MAX);
        [&self.new, &self.old].map(|(calls, overdue)| VersionFigures {
            calls: small(calls.begun()),
            failed_calls: small(calls.failed + overdue),
            median_seconds: calls.percentile(0.5).map(to_millis),
            p95_seconds: calls.percentile(0.95).map(to_millis),
            ..VersionFigures::default()
        })
    }
}

fn to_millis(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

fn latest(batches: &[Batch], count: usize) -> &[Batch] {
    &batches[batches.len().saturating_sub(count)..]
}

/// The calls of one kind.
struct Kind<'a> {
    timeline: &'a Timeline,
    noun: &'static str,
    rule: Halt,
    old: &'a Calls,
    now: u64,
}

impl Kind<'_> {
    /// The first second whose calls may all be younger than this.
    fn younger_than(&self, seconds: f64) -> u64 {
        self.now.saturating_sub(seconds.ceil() as u64)
    }

    /// The first second whose running calls are not overdue.
    fn in_time_from(&self) -> u64 {
        let limit = |longest: f64| (longest * self.rule.max_slowdown()).max(MIN_OVERDUE_SECONDS);
        self.old.percentile(0.99).map_or(0, |longest| self.younger_than(limit(longest)))
    }

    fn overdue(&self) -> impl Iterator<Item = &Cohort> {
        self.timeline.range(..self.in_time_from()).map(|(_, cohort)| cohort)
    }

    /// Calls that run and are in time are taken at their best for the new version: its own as served,
    /// and the old version's as yet to be seen.
    fn weigh_failures(&self, all_new: &Calls, overdue: u64, into: &mut Comparison) {
        let in_time_from = self.in_time_from();
        let seconds = self.timeline.iter().map(|(second, Cohort { new, old })| {
            let late = |calls: &Calls| if *second < in_time_from { calls.running } else { 0 };
            let old_bad = old.failed + late(old);
            Batch {
                new: Counts { calls: new.begun(), bad: new.failed + late(new) },
                old: Counts { calls: old.served() + old_bad, bad: old_bad },
            }
        });
        let (batches, allowed) = (batches(seconds), self.rule.max_failure_ratio());
        let [all, last] = [MAX_BATCHES, LATEST_BATCHES].map(|count| latest(&batches, count));
        for (batches, allowed) in [(all, allowed), (last, allowed.max(0.5))] {
            let Batch { new, old } = Batch::sum(batches.iter().copied());
            let score = if new.bad_ratio() > allowed { score(batches) } else { 0.0 };
            into.is_suspect |= score > 0.0;
            into.likely_fails |= score >= LIKELY_SCORE;
            // A version that serves nothing may soon hold every caller, and then no more calls come.
            let needed = if all_new.served() == 0 { LIKELY_SCORE } else { CLEAR_SCORE };
            if score >= needed && new.calls >= self.rule.min_calls().into() {
                let verb = if overdue * 2 > new.bad { "did not answer" } else { "failed" };
                into.fault.get_or_insert(format!(
                    "it {verb} {} of {} {}, while the old one failed {} of {}",
                    new.bad, new.calls, self.noun, old.bad, old.calls
                ));
            }
        }
        let Batch { new, old } = Batch::sum(all.iter().copied());
        if old.bad_ratio() > 0.5 && new.bad_ratio() <= allowed {
            let swapped: Vec<_> = all.iter().map(|batch| batch.swapped()).collect();
            let served = Counts { calls: all_new.served(), bad: 0 };
            into.is_mend |= self.is_clear(score(&swapped), served);
        }
    }

    /// The new version's median is over the limit if most of its calls are. Only calls that began
    /// longer ago than the limit count, since of those it is known.
    fn weigh_durations(&self, new: &Calls, into: &mut Comparison) {
        let first = self.timeline.iter().find(|(_, it)| it.new.begun() > 0);
        let Some((median, (first, _))) = self.old.median_with_running().zip(first) else { return };
        let limit = (median * self.rule.max_slowdown()).max(median + MIN_SLOWDOWN_SECONDS);
        let counts = |calls: &Calls| Counts {
            calls: calls.served() + calls.running,
            bad: calls.served_in_over(limit) + calls.running,
        };
        // A call that was running at its broker's last report may have ended since.
        let known = self.timeline.range(..self.younger_than(limit + 1.0));
        let timed = known.filter(|(second, _)| **second >= first + WARM_UP_SECONDS);
        let batches =
            batches(timed.map(|(_, it)| Batch { new: counts(&it.new), old: counts(&it.old) }));
        let batches = latest(&batches, MAX_BATCHES);
        let timed = Batch::sum(batches.iter().copied()).new;
        let own = new.percentile(0.5).filter(|own| *own > limit);
        into.is_suspect |= own.is_some() && timed.calls < self.rule.min_calls().into();
        let is_majority =
            timed.bad_ratio() > 0.5 + CLEAR_MAJORITY * 0.5 / (timed.calls as f64).sqrt();
        let score = if timed.bad_ratio() > 0.5 { score(batches) } else { 0.0 };
        into.is_suspect |= score > 0.0;
        if let Some(own) = own.filter(|_| is_majority && self.is_clear(score, timed)) {
            into.fault.get_or_insert(format!(
                "its {} took {:.1} times as long as the old one's, with a median of {} s against {} s",
                self.noun,
                own / median,
                to_millis(own),
                to_millis(median)
            ));
        }
    }

    fn is_clear(&self, score: f64, new: Counts) -> bool {
        score >= CLEAR_SCORE && new.calls >= self.rule.min_calls().into()
    }
}

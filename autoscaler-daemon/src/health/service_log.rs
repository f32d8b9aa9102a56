//! What has become of an agent's calls in the last few minutes: how many were served, and why the
//! others were not.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use kynomesh_proto::{
    daemon::{HeldCalls, LoadReport},
    unserved::{Kind, OVERLOADED, REASONS, Reason},
};
use serde::{Deserialize, Serialize};

use super::calls::KEPT_TIME;

/// The rate of refusals is the mean over this time.
const RATE_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct ServiceLog {
    /// Oldest first.
    entries: VecDeque<Entry>,
    /// Since the daemon's start, by the reason's name.
    totals: BTreeMap<&'static str, u64>,
}

/// What has happened between two reports of a broker or an activator.
#[derive(Default)]
pub(super) struct Entry {
    pub(super) at: Duration,
    /// Absent for an activator.
    pub(super) replica: Option<String>,
    pub(super) version: Option<String>,
    /// The A2A calls that have gone to the agent, and the sends among them.
    pub(super) admitted: u64,
    pub(super) sends: u64,
    /// The sends that have ended well.
    pub(super) served: u64,
    pub(super) stream_messages: u64,
    pub(super) unserved: Vec<(&'static Reason, u64)>,
}

/// The calls that have gone unserved for one reason.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnservedCalls {
    /// Its name, such as `CALLER_AT_LIMIT`.
    pub reason: String,
    /// What has happened, in words that follow "3 calls".
    pub description: String,
    /// How many in the last five minutes.
    pub recent: u64,
    /// How many since the daemon started.
    pub total: u64,
}

impl Entry {
    pub(super) fn between(before: &LoadReport, report: &LoadReport, at: Duration) -> Self {
        let added = |count: fn(&LoadReport) -> u64| count(report).saturating_sub(count(before));
        let mut unserved = added_reasons(&before.unserved, &report.unserved);
        // An older broker has only this count.
        let refused = added(|it| it.work.as_ref().map_or(0, |it| it.refused));
        if refused > 0 && report.unserved.is_empty() {
            unserved.push((Reason::named(OVERLOADED), refused));
        }
        Self {
            at,
            replica: Some(report.replica.clone()),
            version: Some(report.version.clone()),
            admitted: added(|it| {
                let a2a = it.transports.iter().filter(|(name, _)| *name != "passthrough");
                sum(a2a.flat_map(|(_, it)| [it.requests, it.inflight]))
            }),
            sends: added(|it| it.work.as_ref().and_then(|it| it.begun).map_or(0, |it| it.calls)),
            served: added(served),
            stream_messages: added(|it| sum(it.transports.values().map(|it| it.stream_messages))),
            unserved,
        }
    }

    pub(super) fn of_activator(before: &HeldCalls, report: &HeldCalls, at: Duration) -> Self {
        Self { at, unserved: added_reasons(&before.unserved, &report.unserved), ..Self::default() }
    }

    /// The unserved calls whose reason passes `test`.
    pub(super) fn count(&self, test: impl Fn(&Reason) -> bool) -> u64 {
        sum(self.unserved.iter().filter(|(reason, _)| test(reason)).map(|(_, calls)| *calls))
    }
}

/// The sends that have ended well since the broker's start.
pub(super) fn served(report: &LoadReport) -> u64 {
    report.results.as_ref().map_or(0, |it| it.served.max(it.succeeded))
}

/// No report can make it overflow.
pub(super) fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

fn added_reasons(
    before: &HashMap<String, u64>,
    after: &HashMap<String, u64>,
) -> Vec<(&'static Reason, u64)> {
    let added = after.iter().map(|(name, calls)| {
        (Reason::named(name), calls.saturating_sub(before.get(name).copied().unwrap_or(0)))
    });
    added.filter(|(_, calls)| *calls > 0).take(REASONS.len()).collect()
}

impl ServiceLog {
    pub(super) fn add(&mut self, entry: Entry) {
        for (reason, calls) in &entry.unserved {
            let total = self.totals.entry(reason.name).or_default();
            *total = total.saturating_add(*calls);
        }
        let counts = [entry.admitted, entry.sends, entry.served, entry.stream_messages];
        if counts != [0; 4] || !entry.unserved.is_empty() {
            self.entries.push_back(entry);
        }
    }

    pub(super) fn expire(&mut self, now: Duration) {
        while self.entries.pop_front_if(|entry| entry.at + KEPT_TIME <= now).is_some() {}
    }

    /// Latest first.
    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().rev()
    }

    /// Those of the last `time`, latest first.
    pub(super) fn within(&self, time: Duration, now: Duration) -> impl Iterator<Item = &Entry> {
        self.entries().take_while(move |entry| entry.at + time > now)
    }

    pub(super) fn refused_per_second(&self, now: Duration) -> f64 {
        let is_refusal = |it: &Reason| {
            matches!(it.kind, Kind::NoRoom | Kind::CallerAtLimit | Kind::CallerLeftQueue)
        };
        let refused = sum(self.within(RATE_TIME, now).map(|entry| entry.count(is_refusal)));
        refused as f64 / RATE_TIME.as_secs_f64()
    }

    /// Each reason that has had a call, the most frequent of late first.
    pub(super) fn unserved(&self) -> Vec<UnservedCalls> {
        let calls = |(name, total): (&&str, &u64)| UnservedCalls {
            reason: name.to_string(),
            description: Reason::named(name).description.to_owned(),
            recent: sum(self.entries().map(|entry| entry.count(|it| it.name == *name))),
            total: *total,
        };
        let mut all: Vec<_> = self.totals.iter().map(calls).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.recent));
        all
    }
}

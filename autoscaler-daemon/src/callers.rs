//! Who really calls an agent, summed over its brokers and activators, beside who the pattern says may.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use kynomesh_api::AgentDeploySpec;
use kynomesh_proto::daemon::{CallerCounts, LoadReport};
use serde::{Deserialize, Serialize};

/// Rates are means over this time.
const WINDOW: Duration = Duration::from_secs(10);
/// A broker that has been silent for so long is forgotten.
const BROKER_MEMORY: Duration = Duration::from_secs(300);
/// Callers that come after so many others are left out.
const MAX_CALLERS: usize = 256;

/// One caller's requests to one agent.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallerTraffic {
    /// `agent:NAME`, `key:NAME`, `jwt:ISSUER`, `anonymous` or `other`.
    pub name: String,
    /// Whether the pattern provides for this caller.
    pub is_in_pattern: bool,
    /// All its requests, over the last ten seconds.
    pub requests_per_second: f64,
    /// Those of them that were refused with 401 or 403.
    pub denied_per_second: f64,
    /// How many have been refused in that way since the daemon started.
    pub denied: u64,
    /// How many have been served since then that Enforce would refuse.
    pub audited: u64,
}

type Totals = BTreeMap<String, CallerCounts>;

#[derive(Default)]
pub(crate) struct CallerTracker {
    /// By its id, each broker's last counts and when they came.
    last_reports: HashMap<u64, (HashMap<String, CallerCounts>, Duration)>,
    totals: Totals,
    /// The totals at each assessment within the window, the oldest first.
    earlier: VecDeque<(Duration, Totals)>,
    called_by: Vec<String>,
    is_entry: bool,
}

impl CallerTracker {
    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) {
        let last = match self.last_reports.insert(report.id, (report.callers.clone(), now)) {
            Some((last, _)) => last,
            // What a broker has counted long before this daemon heard of it is not recent.
            None if report.uptime_seconds > WINDOW.as_secs_f64() => return,
            None => HashMap::new(),
        };
        self.add(&last, &report.callers);
    }

    /// Adds what a broker or an activator has counted between two reports.
    pub(crate) fn add(
        &mut self,
        last: &HashMap<String, CallerCounts>,
        new: &HashMap<String, CallerCounts>,
    ) {
        for (name, counts) in new {
            if self.totals.len() < MAX_CALLERS || self.totals.contains_key(name) {
                let (total, last) = (
                    self.totals.entry(name.clone()).or_default(),
                    last.get(name).copied().unwrap_or_default(),
                );
                let add =
                    |total: u64, now: u64, last| total.saturating_add(now.saturating_sub(last));
                total.allowed = add(total.allowed, counts.allowed, last.allowed);
                total.audited = add(total.audited, counts.audited, last.audited);
                total.denied = add(total.denied, counts.denied, last.denied);
            }
        }
    }

    pub(crate) fn assess(&mut self, spec: &AgentDeploySpec, now: Duration) {
        self.called_by = spec.security.as_ref().map(|it| it.called_by.clone()).unwrap_or_default();
        self.is_entry = spec.topology.as_ref().is_some_and(|it| it.is_entry);
        self.last_reports.retain(|_, (_, at)| now.saturating_sub(*at) < BROKER_MEMORY);
        self.earlier.retain(|(at, _)| now.saturating_sub(*at) <= WINDOW);
        self.earlier.push_back((now, self.totals.clone()));
    }

    /// Sorted by name.
    pub(crate) fn traffic(&self) -> Vec<CallerTraffic> {
        let Some(((from, first), (to, last))) = self.earlier.front().zip(self.earlier.back())
        else {
            return Vec::new();
        };
        let seconds = to.saturating_sub(*from).as_secs_f64().max(1.0);
        let all = |it: &CallerCounts| it.allowed as f64 + it.audited as f64 + it.denied as f64;
        let traffic = |(name, total): (&String, &CallerCounts)| {
            let before = first.get(name).copied().unwrap_or_default();
            CallerTraffic {
                name: name.clone(),
                is_in_pattern: match name.strip_prefix("agent:") {
                    Some(agent) => self.called_by.iter().any(|it| it == agent),
                    None => self.is_entry,
                },
                requests_per_second: (all(total) - all(&before)) / seconds,
                denied_per_second: (total.denied - before.denied) as f64 / seconds,
                denied: total.denied,
                audited: total.audited,
            }
        };
        last.iter().map(traffic).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_summed_over_brokers_and_leave_out_what_came_before_the_daemon() {
        let mut tracker = CallerTracker::default();
        for second in 0..30 {
            let now = Duration::from_secs(second);
            for (id, before) in [(1, 0), (2, 5000)] {
                let counts = CallerCounts {
                    allowed: before + 3 * second,
                    audited: 0,
                    denied: before + second,
                };
                let (callers, uptime_seconds) =
                    ([("agent:a".to_owned(), counts)].into(), (before + second) as f64);
                tracker.on_report(
                    &LoadReport { id, callers, uptime_seconds, ..LoadReport::default() },
                    now,
                );
            }
            tracker.assess(&AgentDeploySpec::default(), now);
        }
        let [traffic] = &tracker.traffic()[..] else { panic!("not one caller") };
        assert_eq!((traffic.requests_per_second, traffic.denied_per_second), (8.0, 2.0));
        assert_eq!((traffic.denied, traffic.is_in_pattern), (58, false));
    }
}

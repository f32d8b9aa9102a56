//! Counts the calls that each caller makes, and what becomes of them.

use std::collections::{BTreeMap, HashMap};

use kynomesh_a2a::Caller;
use kynomesh_proto::{daemon, security::ANONYMOUS};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec};
use tracing::warn;

use crate::config::limits::CALLER_LABELS;

/// In the order of their labels.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Decision {
    Allowed,
    /// Served, but it would be denied if the topology were enforced.
    Audited,
    Denied,
}

const DECISIONS: [&str; 3] = ["allowed", "audited", "denied"];

pub(crate) struct CallerCounts {
    series: IntCounterVec,
    /// Each series with our own part of its count, since an activator's agents share the series.
    by_label: Mutex<BTreeMap<String, [(IntCounter, u64); 3]>>,
}

impl CallerCounts {
    /// `series` has the labels `caller` and `decision`.
    pub(super) fn new(series: IntCounterVec) -> Self {
        Self { series, by_label: Mutex::default() }
    }

    /// Counts from zero, and adds to the same series.
    pub(crate) fn for_another_agent(&self) -> Self {
        Self::new(self.series.clone())
    }

    /// Also logs a caller's 1st, 2nd, 4th, 8th… call that is not simply allowed.
    pub(crate) fn count(&self, caller: Option<&Caller>, decision: Decision) {
        let (label, mut by_label) = (caller.map_or(ANONYMOUS, Caller::group), self.by_label.lock());
        let is_full = by_label.len() >= CALLER_LABELS;
        let counters = match by_label.get_mut(label) {
            Some(counters) => counters,
            None => {
                let label = if is_full && caller.is_some() { "other" } else { label };
                let new = || DECISIONS.map(|it| (self.series.with_label_values(&[label, it]), 0));
                by_label.entry(label.to_owned()).or_insert_with(new)
            }
        };
        let (series, calls) = &mut counters[decision as usize];
        series.inc();
        *calls += 1;
        let (caller, calls) = (caller.map_or(ANONYMOUS, Caller::name), *calls);
        drop(by_label);
        match decision {
            Decision::Audited if calls.is_power_of_two() => {
                warn!(
                    caller,
                    calls, "the pattern does not allow this caller; Enforce would refuse it"
                )
            }
            Decision::Denied if calls.is_power_of_two() => warn!(caller, calls, "refused a caller"),
            _ => {}
        }
    }

    pub(crate) fn report(&self) -> HashMap<String, daemon::CallerCounts> {
        let counts = |(label, counters): (&String, &[(IntCounter, u64); 3])| {
            let [allowed, audited, denied] = counters.each_ref().map(|(_, calls)| *calls);
            (label.clone(), daemon::CallerCounts { allowed, audited, denied })
        };
        self.by_label.lock().iter().map(counts).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Metrics, *};

    #[test]
    fn neither_many_subjects_nor_many_keys_make_many_labels() {
        let counts = Metrics::new().unwrap().callers;
        for number in 0..1000 {
            counts.count(Some(&Caller::of_token("i", &number.to_string())), Decision::Allowed);
            counts.count(Some(&Caller::of_key(&number.to_string())), Decision::Allowed);
        }
        let report = counts.report();
        assert_eq!((report.len(), report["jwt:i"].allowed), (CALLER_LABELS + 1, 1000));
        assert_eq!(report.values().map(|it| it.allowed).sum::<u64>(), 2000);
    }
}

//! Which of an agent's brokers gets the whole of its shared cap, if any does.
//!
//! Fairness and a limit for each caller need one place that sees every call. That costs the other
//! brokers' calls a round trip, so a queue has a leader only while calls are waiting.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use kynomesh_proto::daemon::{AdmissionRules, LoadReport, QueueReport};

use crate::share::REPORT_TIMEOUT;

/// How long a leader stays after a call has last had to wait.
const LEADER_HOLD: Duration = Duration::from_secs(10);

/// Chooses the leader from brokers' reports. Times may be measured from any fixed point.
#[derive(Debug, Default)]
pub struct LeaderChoice {
    brokers: BTreeMap<u64, Candidate>,
    leader: Option<u64>,
    waited_at: Option<Duration>,
}

#[derive(Debug)]
struct Candidate {
    queue: QueueReport,
    held: u32,
    is_staying: bool,
    can_lead: bool,
    reported_at: Duration,
}

impl LeaderChoice {
    /// Records a report. A broker that `gives_up_share` cannot lead.
    pub fn on_report(&mut self, report: &LoadReport, gives_up_share: bool, now: Duration) {
        let queue = report.queue.clone().unwrap_or_default();
        let joined_before = self.brokers.get(&report.id).map_or(0, |it| it.queue.joined);
        if queue.length > 0 || queue.joined > joined_before {
            self.waited_at = Some(now);
        }
        let candidate = Candidate {
            queue,
            held: report.held,
            is_staying: !report.draining,
            can_lead: !gives_up_share,
            reported_at: now,
        };
        self.brokers.insert(report.id, candidate);
    }

    /// The leader from now on. It stays for as long as it can, since each change stalls some slots.
    pub fn choose(&mut self, rules: AdmissionRules, now: Duration) -> Option<u64> {
        self.brokers.retain(|_, it| now.saturating_sub(it.reported_at) < REPORT_TIMEOUT);
        let has_waited = self.waited_at.is_some_and(|at| now.saturating_sub(at) < LEADER_HOLD);
        let is_needed = rules.per_caller > 0 || rules.has_queue() && has_waited;
        let able = self.brokers.iter().filter(|(_, it)| is_needed && it.can_lead);
        let best = able.max_by_key(|(id, it)| (Some(**id) == self.leader, it.is_staying, it.held));
        self.leader = best.map(|(id, _)| *id);
        self.leader
    }

    /// The slots that each caller holds at the brokers that do not lead.
    pub fn held_elsewhere(&self) -> HashMap<u64, u32> {
        let mut sums = HashMap::new();
        let others = self.brokers.iter().filter(|(id, _)| Some(**id) != self.leader);
        for (caller, count) in others.flat_map(|(_, it)| &it.queue.held_by_caller) {
            sums.entry(*caller)
                .and_modify(|sum: &mut u32| *sum = sum.saturating_add(*count))
                .or_insert(*count);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leader_is_told_what_callers_hold_at_the_others() {
        let mut choice = LeaderChoice::default();
        for id in 1..=3 {
            let queue =
                Some(QueueReport { held_by_caller: [(7, id)].into(), ..Default::default() });
            let report = LoadReport { id: id.into(), held: id, queue, ..Default::default() };
            choice.on_report(&report, id == 3, Duration::ZERO);
        }
        assert_eq!(choice.choose(AdmissionRules::new(0, 1, 0, None), Duration::ZERO), Some(2));
        assert_eq!(choice.held_elsewhere(), [(7, 4)].into());
    }

    #[test]
    fn a_queue_has_a_leader_while_calls_wait() {
        let (mut choice, rules) = (LeaderChoice::default(), AdmissionRules::new(4, 0, 30, None));
        let mut after = |second, joined| {
            let now = Duration::from_secs(second);
            let queue = Some(QueueReport { joined, ..QueueReport::default() });
            choice.on_report(
                &LoadReport { id: 1, held: 1, queue, ..Default::default() },
                false,
                now,
            );
            choice.choose(rules, now)
        };
        assert_eq!(
            [after(0, 0), after(1, 1), after(10, 1), after(11, 1)],
            [None, Some(1), Some(1), None]
        );
    }
}

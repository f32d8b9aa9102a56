//! The daemon's decisions about one agent's slots: who leads, and what share each broker has.

use std::time::Duration;

use kynomesh_proto::daemon::{AdmissionRules, Leader, LoadReport, Plan, plan::Cap};

use crate::{leader::LeaderChoice, share::ShareAllocator};

/// An agent's `rateLimit`.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// The most calls in flight.
    pub cap: Option<u32>,
    /// Whether that and the rules hold for all replicas together.
    pub is_shared: bool,
    /// What happens to a call beyond it.
    pub rules: AdmissionRules,
}

/// Times may be measured from any fixed point.
#[derive(Debug, Default)]
pub struct CapPlanner {
    allocator: ShareAllocator,
    leader: LeaderChoice,
}

impl CapPlanner {
    /// Records a report. A broker that `gives_up_share` cannot lead either.
    pub fn on_report(&mut self, report: &LoadReport, gives_up_share: bool, now: Duration) {
        self.allocator.on_report(report.id, (report.number, report.held), gives_up_share, now);
        if report.has_ended {
            self.allocator.note_end(report.id);
        }
        self.leader.on_report(report, gives_up_share, now);
    }

    /// Records that the agent has no replica, so that its next broker gets a share at once.
    pub fn note_no_brokers(&mut self) {
        self.allocator.note_no_brokers();
    }

    /// Decides, and returns a function from a broker's id to the parts of its plan that are about
    /// slots. `ready` is the number of replicas that should be reporting.
    pub fn plan(
        &mut self,
        Limit { cap, is_shared, rules }: Limit,
        ready: u32,
        now: Duration,
    ) -> impl Fn(u64) -> Plan + use<> {
        let shared_cap = cap.filter(|_| is_shared);
        let leader = self.leader.choose(if is_shared { rules } else { Default::default() }, now);
        self.allocator.set_leader(leader);
        let shares = shared_cap.map(|cap| self.allocator.shares(cap, ready, now));
        let given = shares.as_ref().map(|all| all.values().map(|(_, share)| share).sum());
        let held_elsewhere = leader.map(|_| self.leader.held_elsewhere()).unwrap_or_default();
        move |to| Plan {
            cap: match (&shares, cap) {
                (Some(shares), _) => shares.get(&to).map(|(_, share)| Cap::Share(*share)),
                (None, Some(cap)) => Some(Cap::Own(cap)),
                (None, None) => Some(Cap::Unlimited(true)),
            },
            shared_cap: shared_cap.unwrap_or(0),
            has_slots_in_transit: given < shared_cap,
            rules: Some(rules),
            leader: leader.map(|id| Leader {
                id,
                cap: shared_cap.unwrap_or(0),
                held_elsewhere: if id == to { held_elsewhere.clone() } else { Default::default() },
            }),
            ..Plan::default()
        }
    }
}

//! Makes the plan for each of an agent's brokers: its siblings, and its share of the cap.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_api::{RateLimit, RateLimitScope};
use kynomesh_proto::{
    daemon::{LoadReport, Plan, Sibling, plan::Cap},
    share::{REPORT_TIMEOUT, ShareAllocator},
};
use tokio::sync::watch;

/// How long a broker that stopped reporting stays in its siblings' plans, since it may still own
/// tasks. A new daemon also has a report from every broker within this time.
const SIBLING_TIMEOUT: Duration = Duration::from_secs(15);

/// Sends plans to one broker.
pub(crate) type PlanSender = watch::Sender<Plan>;

#[derive(Default)]
pub(crate) struct BrokerPlanner {
    brokers: BTreeMap<u64, Broker>,
    allocator: ShareAllocator,
    first_report_at: Option<Duration>,
    /// The agent's cap and its ready replicas, which are updated at each assessment.
    pub(crate) limit: RateLimit,
    pub(crate) ready: u32,
}

struct Broker {
    sibling: Sibling,
    last_report: u64,
    is_draining: bool,
    reported_at: Duration,
    plans: PlanSender,
}

impl BrokerPlanner {
    /// Sends a plan to the broker that reported. The other brokers get one too if their cap, the
    /// list of siblings or a sibling's readiness has changed.
    pub(crate) fn on_report(&mut self, report: &LoadReport, plans: &PlanSender, now: Duration) {
        let LoadReport { id, number, draining, .. } = *report;
        let first_report_at = *self.first_report_at.get_or_insert(now);
        self.allocator.on_report(id, (number, report.held), draining, now);
        let load = report.work.as_ref().map_or(0, |work| work.inflight);
        let sibling =
            Sibling { id, address: report.sibling_address.clone(), ready: report.ready, load };
        let was_ready = self.brokers.get(&id).map(|broker| broker.sibling.ready);
        let mut siblings_changed = was_ready != Some(sibling.ready);
        let broker = Broker {
            sibling,
            last_report: number,
            is_draining: draining,
            reported_at: now,
            plans: plans.clone(),
        };
        self.brokers.insert(id, broker);
        let has_left = |it: &mut Broker| {
            now.saturating_sub(it.reported_at) >= SIBLING_TIMEOUT
                || it.is_draining && it.plans.is_closed()
        };
        siblings_changed |= self.brokers.extract_if(.., |_, broker| has_left(broker)).count() > 0;

        let shared_cap =
            self.limit.cap().filter(|_| self.limit.scope != Some(RateLimitScope::Replica));
        let shares = shared_cap.map(|cap| self.allocator.shares(cap.get(), self.ready, now));
        for (to, broker) in &self.brokers {
            let cap = match (&shares, self.limit.cap()) {
                (Some(shares), _) => shares.get(to).map(|(_, share)| Cap::Share(*share)),
                (None, Some(cap)) => Some(Cap::Own(cap.get())),
                (None, None) => Some(Cap::Unlimited(true)),
            };
            if *to != id && !siblings_changed && broker.plans.borrow().cap == cap {
                continue;
            }
            let others = self.brokers.values().filter(|other| other.sibling.id != *to);
            let sibling = |other: &Broker| Sibling {
                ready: other.sibling.ready
                    && now.saturating_sub(other.reported_at) < REPORT_TIMEOUT,
                ..other.sibling.clone()
            };
            broker.plans.send_replace(Plan {
                answers: broker.last_report,
                siblings: others.map(sibling).collect(),
                lists_all: now.saturating_sub(first_report_at) >= SIBLING_TIMEOUT,
                count_tasks: self.limit.count_tasks == Some(true),
                cap,
            });
        }
    }
}

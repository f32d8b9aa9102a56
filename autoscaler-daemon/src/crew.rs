//! One agent's brokers, and the plan that each is sent: its siblings, and its share of the cap.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_api::{RateLimit, RateLimitScope};
use kynomesh_proto::{
    daemon::{LoadReport, Plan, Sibling, plan::Cap},
    share::{Ledger, SILENCE},
};
use tokio::sync::watch;

/// How long a silent broker stays listed, as it may still own tasks. A new daemon has heard every
/// broker within this time.
const LISTED: Duration = Duration::from_secs(15);

pub(crate) type Plans = watch::Sender<Plan>;

#[derive(Default)]
pub(crate) struct Crew {
    members: BTreeMap<u64, Member>,
    ledger: Ledger,
    first_heard: Option<Duration>,
    /// These two follow the spec and the fleet.
    pub(crate) limit: RateLimit,
    pub(crate) ready: u32,
}

struct Member {
    sibling: Sibling,
    last_report: u64,
    is_draining: bool,
    heard: Duration,
    plans: Plans,
}

impl Crew {
    /// Answers a report. The others get a plan at once too, if theirs has changed in more than load.
    pub(crate) fn hear(&mut self, report: &LoadReport, plans: &Plans, now: Duration) {
        let LoadReport { id, number, draining, .. } = *report;
        let first_heard = *self.first_heard.get_or_insert(now);
        self.ledger.hear(id, (number, report.held), draining, now);
        let load = report.work.as_ref().map_or(0, |work| work.inflight);
        let sibling =
            Sibling { id, address: report.sibling_address.clone(), ready: report.ready, load };
        let was_ready = self.members.get(&id).map(|member| member.sibling.ready);
        let mut is_news = was_ready != Some(sibling.ready);
        let member = Member {
            sibling,
            last_report: number,
            is_draining: draining,
            heard: now,
            plans: plans.clone(),
        };
        self.members.insert(id, member);
        let has_left = |it: &mut Member| {
            now.saturating_sub(it.heard) >= LISTED || it.is_draining && it.plans.is_closed()
        };
        is_news |= self.members.extract_if(.., |_, member| has_left(member)).count() > 0;

        let shared_cap =
            self.limit.cap().filter(|_| self.limit.scope != Some(RateLimitScope::Replica));
        let shares = shared_cap.map(|cap| self.ledger.shares(cap.get(), self.ready, now));
        for (to, member) in &self.members {
            let cap = match (&shares, self.limit.cap()) {
                (Some(shares), _) => shares.get(to).map(|(_, share)| Cap::Share(*share)),
                (None, Some(cap)) => Some(Cap::Own(cap.get())),
                (None, None) => Some(Cap::Unlimited(true)),
            };
            if *to != id && !is_news && member.plans.borrow().cap == cap {
                continue;
            }
            let others = self.members.values().filter(|other| other.sibling.id != *to);
            let sibling = |other: &Member| Sibling {
                ready: other.sibling.ready && now.saturating_sub(other.heard) < SILENCE,
                ..other.sibling.clone()
            };
            member.plans.send_replace(Plan {
                answers: member.last_report,
                siblings: others.map(sibling).collect(),
                lists_all: now.saturating_sub(first_heard) >= LISTED,
                count_tasks: self.limit.count_tasks == Some(true),
                cap,
            });
        }
    }
}

//! A broker's part in a cap that it shares. The daemon's plans set it. While none come, the brokers
//! that still answer each other divide the cap, so that one that has gone keeps no slot and no lead.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use kynomesh_load::division::{self, Standing};
use kynomesh_proto::daemon::{self, Plan, plan};
use tokio::{sync::watch, time::sleep};

use super::loans::Loans;
use crate::{
    admission::{Cap, Leader},
    config::limits,
};

/// A plan comes each second. Until it is this late, a broker with no loan does not wake for each period.
const LATE_PLAN_PERIODS: u32 = 3;

/// All workers share it.
pub(crate) struct Leases {
    pub(super) id: u64,
    pub(super) loans: Loans,
    cap: Arc<Cap>,
    /// The whole cap as of the last plan, or 0 if none is shared.
    shared_cap: AtomicU32,
    periods_without_plan: AtomicU32,
    /// Whether the last plan has left the brokers anything to share. Each plan sets it.
    may_share: watch::Sender<bool>,
}

impl Leases {
    pub(crate) fn new(id: u64, cap: Arc<Cap>) -> Self {
        let loans = Loans::new(cap.clone());
        Self {
            id,
            loans,
            cap,
            shared_cap: 0.into(),
            periods_without_plan: 0.into(),
            may_share: watch::Sender::new(true),
        }
    }

    /// Applies the parts of a plan that are about slots. Returns its cap, unless that is void.
    pub(crate) fn apply_plan(&self, plan: &Plan) -> Option<plan::Cap> {
        self.periods_without_plan.store(0, Relaxed);
        self.cap.set_counts_tasks(plan.count_tasks);
        plan.rules.into_iter().for_each(|rules| self.cap.set_rules(rules));
        let daemon::Leader { id, cap, held_elsewhere } = plan.leader.clone().unwrap_or_default();
        self.cap.set_leader(self.leader_of(Some(id).filter(|id| *id != 0)), held_elsewhere);
        // The daemon of the last release gives the cap only with a leader.
        self.shared_cap.store(plan.shared_cap.max(cap), Relaxed);
        // Set before the share and cleared after it, so that no call finds neither.
        if plan.has_slots_in_transit {
            self.cap.set_has_slots_in_transit(true);
        }
        let applied = plan.cap.filter(|it| self.cap.apply_plan(plan.answers, *it));
        self.cap.set_has_slots_in_transit(plan.has_slots_in_transit);
        let may_share = self.cap.is_shared() || plan.shared_cap > 0 || id != 0;
        self.may_share.send_replace(may_share);
        applied
    }

    /// Returns when periods have to be counted: while there are loans, or a plan is late.
    pub(super) async fn until_in_use(&self) {
        let mut may_share = self.may_share.subscribe();
        while self.loans.is_empty() {
            let left = LATE_PLAN_PERIODS.saturating_sub(self.periods_without_plan.load(Relaxed));
            let needs_plans = *may_share.borrow_and_update();
            tokio::select! {
                biased;
                _ = may_share.changed() => {}
                () = self.loans.has_new_sibling.notified() => {}
                () = sleep(limits::RENEWAL_PERIOD * left), if needs_plans => {
                    // The period that ends now is yet to be counted.
                    self.periods_without_plan.fetch_add(left.saturating_sub(1), Relaxed);
                    return;
                }
            }
        }
    }

    /// Renews the lease of the sibling that asks, and returns what it is told.
    pub(super) fn answer_renewal(&self, asker: u64) -> Standing {
        self.loans.renew(Some(asker));
        self.standing()
    }

    /// Call it once in each renewal period. Returns whether all siblings have to be asked how they stand.
    pub(super) fn count_period(&self) -> bool {
        self.loans.age_leases();
        let periods = self.periods_without_plan.load(Relaxed);
        self.periods_without_plan.store(periods.saturating_add(1), Relaxed);
        let Standing { leader, takes_part, has_daemon, .. } = self.standing();
        !has_daemon && (takes_part || leader.is_some())
    }

    /// Takes the daemon's place, once each sibling has had the time of a lease to answer. `siblings`
    /// are those that have. One of the last release says nothing, and is taken to hold what it should.
    pub(super) fn divide_cap(&self, siblings: impl Iterator<Item = (u64, Option<Standing>)>) {
        if self.periods_without_plan.load(Relaxed) <= limits::PLAN_PERIODS + limits::LEASE_PERIODS {
            return;
        }
        let (own, cap) = (self.standing(), self.shared_cap.load(Relaxed));
        let said: Vec<_> = siblings.chain([(self.id, Some(own))]).collect();
        let due = |id| match own.leader {
            Some(leader) => cap * u32::from(leader == id),
            None => cap / said.len() as u32,
        };
        let standing = |id, it: Option<_>| it.unwrap_or(Standing { held: due(id), ..own });
        let brokers: BTreeMap<_, _> = said.iter().map(|&(id, it)| (id, standing(id, it))).collect();
        let leader = division::agreed_leader(self.id, &brokers);
        // What callers held at other brokers is no longer known, and must not count for ever.
        self.cap.set_leader(self.leader_of(leader), Default::default());
        self.cap.set_has_slots_in_transit(false);
        if own.takes_part {
            // With a limit for each caller a broker cannot borrow, so it needs a slot of its own.
            let least = u32::from(leader.is_none() && self.cap.rules().per_caller > 0);
            self.cap.assume_share(division::share_of(self.id, cap, leader, &brokers).max(least));
        }
    }

    fn standing(&self) -> Standing {
        Standing {
            held: self.cap.held(),
            leader: match self.cap.leader() {
                Leader::Nobody => None,
                Leader::ThisBroker => Some(self.id),
                Leader::Sibling(id) => Some(id),
            },
            takes_part: self.cap.is_shared() && self.shared_cap.load(Relaxed) > 0,
            has_daemon: self.periods_without_plan.load(Relaxed) <= limits::PLAN_PERIODS,
        }
    }

    fn leader_of(&self, id: Option<u64>) -> Leader {
        match id {
            None => Leader::Nobody,
            Some(id) if id == self.id => Leader::ThisBroker,
            Some(id) => Leader::Sibling(id),
        }
    }
}

//! The load that a replica tells its siblings of.

use std::sync::Arc;

use kynomesh_proto::daemon::RolloutRole;

use crate::{
    load::{FailureBackoff, WorkMeter},
    owners::Claims,
    siblings::{LastPlan, Member},
    tasks::Trial,
};

#[derive(Clone)]
pub(crate) struct AdvertisedLoad {
    pub(crate) member: Arc<Member>,
    pub(crate) meter: Arc<WorkMeter>,
    pub(crate) failures: Arc<FailureBackoff>,
    pub(crate) claims: Arc<Claims>,
    pub(crate) trial: Arc<Trial>,
}

impl AdvertisedLoad {
    /// Whether the daemon keeps new conversations away from this replica.
    pub(crate) fn is_closed(&self) -> bool {
        self.member.last_plan.lock().is_some_and(LastPlan::is_closed)
    }

    /// A replica that should get no new work reports `u32::MAX`. Calls that wait for a slot or for
    /// their context count as load, or a burst of them would all stay here. A replica whose capacity
    /// is being tested reports less than it has, and so draws more.
    pub(crate) fn get(&self) -> u32 {
        let (plan, is_recent) =
            (*self.member.last_plan.lock(), || self.member.recent_plan().is_some());
        let role = plan.map(|plan| plan.rollout_role);
        let is_on_trial =
            || role == Some(RolloutRole::OnTrial) && (self.trial.is_on() || is_recent());
        if plan.is_some_and(LastPlan::is_closed) || self.failures.is_active() && !is_on_trial() {
            return u32::MAX;
        }
        let tested = plan.filter(|it| it.extra_load > 0 && is_recent());
        let load = self.meter.load_with_waiting() + self.claims.count();
        load.saturating_sub(tested.map_or(0, |plan| plan.extra_load))
    }
}

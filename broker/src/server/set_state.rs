//! The parts that a broker has only in a set. No layer sees this whole.

use std::sync::Arc;

use super::work_state::WorkState;
use crate::{
    admission::Cap,
    config::Membership,
    daemon_link::Retirement,
    lineage::RunningSends,
    load::{FailureBackoff, WorkMeter},
    owners::SearchState,
    siblings::Member,
    slots::{AdvertisedLoad, Leases},
    tasks::ReplicaTasks,
};

pub(super) struct SetState {
    pub(super) meter: Arc<WorkMeter>,
    pub(super) failures: Arc<FailureBackoff>,
    pub(super) tasks: Arc<ReplicaTasks>,
    pub(super) member: Arc<Member>,
    pub(super) leases: Arc<Leases>,
    pub(super) search: Arc<SearchState>,
    pub(super) retirement: Arc<Retirement>,
    /// Absent unless the set's agents call each other through their brokers.
    pub(super) running_sends: Option<Arc<RunningSends>>,
}

impl SetState {
    pub(super) fn new(
        membership: Membership,
        WorkState { meter, failures, tasks }: WorkState,
        cap: Arc<Cap>,
    ) -> Self {
        let running_sends = membership.max_hops.map(|it| RunningSends::new(it).into());
        let member = Arc::new(Member::new(membership));
        let search = SearchState::new(member.clone(), tasks.clone(), meter.clone()).into();
        let retirement = Retirement::new(member.clone(), tasks.clone(), meter.clone()).into();
        let leases = Leases::new(member.id, cap).into();
        Self { meter, failures, tasks, member, leases, search, retirement, running_sends }
    }

    pub(super) fn advertised_load(&self) -> AdvertisedLoad {
        AdvertisedLoad {
            member: self.member.clone(),
            meter: self.meter.clone(),
            failures: self.failures.clone(),
            claims: self.search.claims.clone(),
            trial: self.tasks.trial.clone(),
        }
    }
}

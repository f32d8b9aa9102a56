//! The parts that a broker has only in a set. No layer sees this whole.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use crate::{
    config::Membership,
    daemon_link::Retirement,
    load::{FailureBackoff, WorkMeter},
    owners::SearchState,
    siblings::Member,
    slots::AdvertisedLoad,
    tasks::ReplicaTasks,
};

const EXPIRY_PERIOD: Duration = Duration::from_secs(5);

pub(super) struct SetState {
    pub(super) meter: Arc<WorkMeter>,
    pub(super) failures: Arc<FailureBackoff>,
    pub(super) tasks: Arc<ReplicaTasks>,
    pub(super) member: Arc<Member>,
    pub(super) search: Arc<SearchState>,
    pub(super) retirement: Arc<Retirement>,
}

impl SetState {
    pub(super) fn new(membership: Membership, has_private_tasks: bool, is_restart: bool) -> Self {
        let tasks = Arc::new(ReplicaTasks::new(membership.hold, has_private_tasks, is_restart));
        let (member, meter) = (Arc::new(Member::new(membership)), Arc::<WorkMeter>::default());
        let search = SearchState::new(member.clone(), tasks.clone(), meter.clone()).into();
        let retirement = Retirement::new(member.clone(), tasks.clone(), meter.clone()).into();
        Self { meter, failures: Arc::default(), tasks, member, search, retirement }
    }

    pub(super) fn advertised_load(&self) -> AdvertisedLoad {
        AdvertisedLoad {
            member: self.member.clone(),
            meter: self.meter.clone(),
            failures: self.failures.clone(),
            claims: self.search.claims.clone(),
        }
    }

    pub(super) fn background_tasks(&self) -> usize {
        self.tasks.table.background_tasks()
    }

    /// Drops old entries from the tables, for the life of the broker.
    pub(super) async fn expire_tables(self: Arc<Self>) {
        loop {
            sleep(EXPIRY_PERIOD).await;
            self.tasks.table.expire();
            self.search.expire();
        }
    }
}

//! This broker as one replica of an agent.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    background_tasks::BackgroundTasks, owners::TaskOwners, siblings::Siblings,
    work_meter::WorkMeter,
};
use crate::config::Membership;

/// How long a new broker stays unready while it waits for the daemon's first plan.
const JOIN_TIME: Duration = Duration::from_secs(6);
const EXPIRY_PERIOD: Duration = Duration::from_secs(5);

/// All workers share it.
pub(crate) struct Replica {
    /// Tells this run of a broker from any other.
    pub(super) id: u64,
    pub(super) membership: Membership,
    pub(crate) siblings: Arc<Siblings>,
    pub(crate) owners: TaskOwners,
    pub(crate) background: Arc<BackgroundTasks>,
    pub(crate) meter: Arc<WorkMeter>,
    /// Cancelled when the daemon has given it a share of the cap.
    pub(crate) joined: CancellationToken,
}

impl Replica {
    pub(crate) fn new(membership: Membership) -> Self {
        Self {
            id: fastrand::u64(..),
            membership,
            siblings: Arc::default(),
            owners: TaskOwners::default(),
            background: Arc::default(),
            meter: Arc::default(),
            joined: CancellationToken::new(),
        }
    }

    /// Whether it should stay unready, because its siblings may not know of it yet.
    pub(crate) fn is_waiting_for_daemon(&self) -> bool {
        !self.joined.is_cancelled() && self.meter.uptime() <= JOIN_TIME
    }

    /// Drops old entries from the tables, for the life of the broker.
    pub(crate) async fn expire_tables(self: Arc<Self>) {
        loop {
            sleep(EXPIRY_PERIOD).await;
            self.owners.expire();
            self.background.expire();
        }
    }
}

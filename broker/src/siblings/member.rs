//! This broker's place among its siblings, as the daemon has last described it.

use std::{sync::Arc, time::Duration};

use kynomesh_proto::daemon::{Plan, RolloutRole};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::sibling_list::Siblings;
use crate::config::{Membership, limits};

/// How long a new broker stays unready while it waits for the daemon's first plan.
const JOIN_TIME: Duration = Duration::from_secs(6);
/// How long a cordon outlasts its plan. That covers a restart of the daemon. After it, nobody would
/// lift the cordon for a surge.
const CORDON_TIME: Duration = Duration::from_secs(30);

/// All workers share it.
pub(crate) struct Member {
    /// Tells this run of a broker from any other.
    pub(crate) id: u64,
    pub(crate) membership: Membership,
    pub(crate) siblings: Arc<Siblings>,
    /// Cancelled when the daemon has given it a share of the cap.
    pub(crate) joined: CancellationToken,
    joins_by: Instant,
    pub(crate) last_plan: Mutex<Option<LastPlan>>,
    /// One permit, for the listing that may hold large pages in memory.
    pub(super) large_list: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
pub(crate) struct LastPlan {
    pub(crate) at: Instant,
    is_only_replica: bool,
    pub(crate) wants_card: bool,
    pub(crate) uses_directory: bool,
    pub(crate) rollout_role: RolloutRole,
    pub(crate) extra_load: u32,
    has_cordon: bool,
}

impl LastPlan {
    /// Whether the replica takes a new conversation only if no sibling does.
    pub(crate) fn is_closed(self) -> bool {
        self.rollout_role == RolloutRole::Halted || self.is_cordoned()
    }

    fn is_cordoned(self) -> bool {
        self.has_cordon && self.at.elapsed() < CORDON_TIME
    }
}

impl Member {
    pub(crate) fn new(membership: Membership) -> Self {
        Self {
            id: fastrand::u64(1..),
            membership,
            siblings: Arc::default(),
            joined: CancellationToken::new(),
            joins_by: Instant::now() + JOIN_TIME,
            last_plan: Mutex::default(),
            large_list: Arc::new(Semaphore::new(1)),
        }
    }

    /// Whether the agent keeps conversations that no other replica has.
    pub(crate) fn has_own_store(&self) -> bool {
        !self.membership.hold.is_zero()
    }

    /// Whether it would still wait for the daemon.
    pub(crate) fn is_new(&self) -> bool {
        Instant::now() <= self.joins_by
    }

    /// Whether it should stay unready, because its siblings may not know of it yet.
    pub(crate) fn is_waiting_for_daemon(&self) -> bool {
        !self.joined.is_cancelled() && self.is_new()
    }

    /// Returns when that wait is over.
    pub(crate) async fn wait_for_daemon(&self) {
        let _ = timeout_at(self.joins_by, self.joined.cancelled()).await;
    }

    /// Whether a daemon that is still there has said that no other replica gets traffic.
    pub(crate) fn is_only_replica(&self) -> bool {
        self.recent_plan().is_some_and(|plan| plan.is_only_replica)
    }

    pub(crate) fn is_cordoned(&self) -> bool {
        self.last_plan.lock().is_some_and(LastPlan::is_cordoned)
    }

    pub(crate) fn recent_plan(&self) -> Option<LastPlan> {
        self.last_plan.lock().filter(|plan| plan.at.elapsed() < limits::PLAN_TIMEOUT)
    }

    pub(crate) fn apply_plan(&self, plan: &Plan) {
        self.siblings.apply_plan(plan);
        *self.last_plan.lock() = Some(LastPlan {
            at: Instant::now(),
            is_only_replica: plan.is_only_replica,
            wants_card: plan.wants_card,
            uses_directory: plan.uses_directory,
            rollout_role: plan.rollout_role(),
            extra_load: plan.extra_load,
            has_cordon: plan.is_cordoned,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_cordon_outlasts_a_restart_of_the_daemon_and_not_a_long_absence() {
        let plan = LastPlan {
            at: Instant::now(),
            is_only_replica: false,
            wants_card: false,
            rollout_role: RolloutRole::None,
            extra_load: 0,
            has_cordon: true,
            uses_directory: false,
        };
        for (seconds, is_cordoned) in [(29, true), (1, false)] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            assert_eq!(plan.is_cordoned(), is_cordoned);
        }
    }
}

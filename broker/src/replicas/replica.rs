//! This broker as one replica of an agent.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use kynomesh_a2a::strict::normalize_context_id;
use kynomesh_proto::daemon::{Conversations, Plan, RolloutRole};
use kynomesh_recent_map::RecentMap;
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{
    claims::Claims,
    directory::Directory,
    early_askers::EarlyAskers,
    failure_backoff::FailureBackoff,
    id_hash::IdHash,
    owner_search::answer,
    protocol::{Answers, read_ids},
    siblings::Siblings,
    task_table::TaskTable,
    work_meter::WorkMeter,
};
use crate::{
    config::{Membership, Security, limits},
    discovery::Discovery,
};

/// How long a new broker stays unready while it waits for the daemon's first plan.
const JOIN_TIME: Duration = Duration::from_secs(6);
const EXPIRY_PERIOD: Duration = Duration::from_secs(5);
const LAST_REPORT_TIME: Duration = Duration::from_secs(1);
const POLLS_AT_ONCE: usize = 8;

/// All workers share it.
pub(crate) struct Replica {
    /// Tells this run of a broker from any other.
    pub(super) id: u64,
    pub(super) membership: Membership,
    has_private_tasks: bool,
    pub(crate) siblings: Arc<Siblings>,
    pub(crate) tasks: Arc<TaskTable>,
    pub(super) claims: Arc<Claims>,
    early_askers: EarlyAskers,
    /// The id of the sibling at which each task or context was last found.
    pub(super) found_at: Mutex<RecentMap<IdHash, u64>>,
    pub(super) directory: Directory,
    pub(crate) meter: Arc<WorkMeter>,
    pub(crate) failures: FailureBackoff,
    /// A permit for each `GetTask` that the broker itself has in flight.
    pub(super) polls: Semaphore,
    /// One permit, for the listing that may hold large pages in memory.
    pub(super) large_list: Arc<Semaphore>,
    /// Cancelled when the daemon has given it a share of the cap.
    pub(crate) joined: CancellationToken,
    /// Whether an earlier broker of this agent was killed, so that the agent may have conversations.
    is_restart: bool,
    /// Cancelled once the task table has all that can be learned of those.
    pub(super) restored: CancellationToken,
    pub(super) last_plan: Mutex<Option<LastPlan>>,
    /// Set when it begins to retire.
    pub(super) retires_by: OnceLock<Instant>,
    /// Cancelled when the drain is over, and then when the daemon has answered a report of that.
    pub(super) ended: CancellationToken,
    pub(super) end_reported: CancellationToken,
    lost_at_deadline: AtomicU64,
    lost_to_crash: AtomicU64,
}

#[derive(Clone, Copy)]
pub(super) struct LastPlan {
    pub(super) at: Instant,
    pub(super) is_only_replica: bool,
    pub(super) wants_card: bool,
    pub(super) rollout_role: RolloutRole,
    extra_load: u32,
}

impl Replica {
    pub(crate) fn new(membership: Membership, security: &Security, is_restart: bool) -> Self {
        let hold = membership.hold;
        let (is_restart, restored) = (is_restart && !hold.is_zero(), CancellationToken::new());
        if !is_restart {
            restored.cancel();
        }
        Self {
            id: fastrand::u64(1..),
            membership,
            has_private_tasks: security.isolate_tasks,
            siblings: Arc::default(),
            tasks: Arc::new(TaskTable::new(hold)),
            claims: Arc::default(),
            early_askers: EarlyAskers::default(),
            found_at: RecentMap::new(limits::REMOTE_IDS, limits::OWNED_TIME).into(),
            directory: Directory::default(),
            meter: Arc::default(),
            failures: FailureBackoff::default(),
            polls: Semaphore::new(POLLS_AT_ONCE),
            large_list: Arc::new(Semaphore::new(1)),
            joined: CancellationToken::new(),
            is_restart,
            restored,
            last_plan: Mutex::default(),
            retires_by: OnceLock::new(),
            ended: CancellationToken::new(),
            end_reported: CancellationToken::new(),
            lost_at_deadline: 0.into(),
            lost_to_crash: 0.into(),
        }
    }

    /// With private tasks, every spelling of a context has to reach the replica that knows whose it is.
    pub(crate) fn hash_context(&self, id: &[u8]) -> Option<IdHash> {
        IdHash::of_context(&if self.has_private_tasks {
            normalize_context_id(id)
        } else {
            id.into()
        })
    }

    /// Whether the agent keeps conversations that no other replica has.
    pub(crate) fn has_own_store(&self) -> bool {
        !self.tasks.hold.is_zero()
    }

    /// Whether it should stay unready, because its siblings may not know of it yet.
    pub(crate) fn is_waiting_for_daemon(&self) -> bool {
        !self.joined.is_cancelled() && self.meter.uptime() <= JOIN_TIME
    }

    /// Returns when that wait is over.
    pub(crate) async fn wait_for_daemon(&self) {
        let _ =
            timeout(JOIN_TIME.saturating_sub(self.meter.uptime()), self.joined.cancelled()).await;
    }

    /// Whether it knows enough to search for an owner. It waits for the daemon only while it is new.
    pub(super) fn can_search(&self) -> bool {
        let is_listed = |id| self.siblings.get(id).is_some();
        let has_joined =
            self.joined.is_cancelled() && self.early_askers.have_been_listed(is_listed);
        (has_joined || self.meter.uptime() > JOIN_TIME) && self.restored.is_cancelled()
    }

    /// Whether a daemon that is still there has said that no other replica gets traffic.
    pub(crate) fn is_only_replica(&self) -> bool {
        self.recent_plan().is_some_and(|plan| plan.is_only_replica)
    }

    pub(super) fn recent_plan(&self) -> Option<LastPlan> {
        self.last_plan.lock().filter(|plan| plan.at.elapsed() < limits::PLAN_TIMEOUT)
    }

    /// The load that it tells its siblings of. One that should get no new work gives the most that
    /// there is. Calls that wait for a slot or for their context count too, or a burst of them
    /// would all stay here. One whose capacity is being tested gives less, and so draws more.
    pub(crate) fn advertised_load(&self) -> u32 {
        let plan = *self.last_plan.lock();
        let role = plan.map(|plan| plan.rollout_role);
        let is_on_trial = || role == Some(RolloutRole::OnTrial) && self.recent_plan().is_some();
        if role == Some(RolloutRole::Halted) || self.failures.is_active() && !is_on_trial() {
            return u32::MAX;
        }
        let tested = plan.filter(|it| it.extra_load > 0 && self.recent_plan().is_some());
        let load = self.meter.load_with_waiting() + self.claims.count();
        load.saturating_sub(tested.map_or(0, |plan| plan.extra_load))
    }

    pub(super) fn apply_plan(&self, plan: &Plan) {
        self.siblings.apply_plan(plan);
        self.tasks.set_callers_return_elsewhere(plan.callers_return);
        self.tasks.set_reports_ids(plan.uses_directory);
        *self.last_plan.lock() = Some(LastPlan {
            at: Instant::now(),
            is_only_replica: plan.is_only_replica,
            wants_card: plan.wants_card,
            rollout_role: plan.rollout_role(),
            extra_load: plan.extra_load,
        });
    }

    /// The reply to a sibling that asks about the ids in `body`, or nothing if it has to ask again.
    pub(crate) fn answer_search(&self, asker: u64, body: &[u8]) -> Option<Vec<u8>> {
        let last_plan = self.last_plan.lock();
        if last_plan.is_none() && self.is_waiting_for_daemon() {
            self.early_askers.add(asker);
        }
        let is_known = last_plan.is_none() || self.siblings.get(asker).is_some();
        drop(last_plan);
        let answers = || Answers {
            may_have_unseen_tasks: self.is_restart || self.meter.load() > 0,
            each: read_ids(body).map(|id| answer(id, &self.tasks, &self.claims)).collect(),
        };
        (is_known && self.restored.is_cancelled()).then(|| answers().to_bytes())
    }

    pub(super) fn report_conversations(&self, is_retiring: bool) -> Conversations {
        let left = self.retires_by.get().map(|by| by.saturating_duration_since(Instant::now()));
        Conversations {
            live: self.tasks.live_conversations() as u32,
            retiring_seconds_left: left.filter(|_| is_retiring).map(|it| it.as_secs() as u32),
            lost_at_deadline: self.lost_at_deadline.load(Relaxed),
            lost_to_crash: self.lost_to_crash.load(Relaxed),
            callers_return: self.tasks.has_seen_callers_return(),
        }
    }

    /// Call it when the drain is over. The conversations that are still live end with the agent.
    pub(crate) fn end(&self) {
        if let lost @ 1.. = self.tasks.end_conversations() as u64 {
            self.lost_at_deadline.fetch_add(lost, Relaxed);
            warn!(lost, "the replica is stopping, and its live conversations end with it");
        }
        self.ended.cancel();
    }

    /// Waits until the daemon knows what [`Self::end`] has counted. No scrape would come in time.
    /// The daemon may list a new broker before that has a plan, and so has to hear of its end too.
    pub(crate) async fn report_end(&self) {
        if self.recent_plan().is_some() || self.is_waiting_for_daemon() {
            let _ = timeout(LAST_REPORT_TIME, self.end_reported.cancelled()).await;
        }
    }

    /// Call it when nothing listens at the agent's address any more.
    pub(super) fn count_crash(&self) {
        if self.has_own_store()
            && let lost @ 1.. = self.tasks.end_conversations() as u64
        {
            self.lost_to_crash.fetch_add(lost, Relaxed);
            warn!(lost, "the agent has stopped, and its live conversations have ended with it");
        }
    }

    /// Runs for the life of the broker.
    pub(crate) async fn watch_for_crashes(self: Arc<Self>, discovery: Arc<Discovery>) {
        let mut view = discovery.watch_view();
        while view.wait_for(|it| !it.is_absent).await.is_ok()
            && view.wait_for(|it| it.is_absent).await.is_ok()
        {
            self.count_crash();
        }
    }

    /// Drops old entries from the tables, for the life of the broker.
    pub(crate) async fn expire_tables(self: Arc<Self>) {
        loop {
            sleep(EXPIRY_PERIOD).await;
            self.tasks.expire();
            self.found_at.lock().expire();
        }
    }
}

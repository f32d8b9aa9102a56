//! This replica's table of tasks, through a restart of its broker and the end of its agent.

use std::{
    io::ErrorKind,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use kynomesh_a2a::strict::normalize_context_id;
use kynomesh_proto::daemon::Conversations;
use tokio::{sync::Semaphore, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::{
    context_promise::ContextPromise, id_hash::IdHash, task_table::TaskTable, trial::Trial,
};
use crate::{config::AgentAddress, discovery::Discovery, journal::Journal, net};

const POLLS_AT_ONCE: usize = 8;
/// Shorter than `kynomesh up` or a kubelet takes to restart a process.
const DIAL_PERIOD: Duration = Duration::from_millis(200);

/// All workers share it.
pub(crate) struct ReplicaTasks {
    pub(crate) table: Arc<TaskTable>,
    pub(crate) promise: Arc<ContextPromise>,
    pub(crate) trial: Arc<Trial>,
    pub(crate) journal: Option<Arc<Journal>>,
    are_private: bool,
    /// A permit for each `GetTask` that the broker itself has in flight.
    pub(super) polls: Semaphore,
    /// Whether an earlier broker of this agent was killed, so that the agent may have conversations.
    pub(crate) is_restart: bool,
    /// Cancelled once the table has all that can be learned of those.
    pub(crate) restored: CancellationToken,
    /// Cancelled once the journal has said which tasks still run, or has taken too long.
    pub(crate) resumed: CancellationToken,
    /// Whether the autoscaler waits for its tasks to end.
    pub(super) is_cordoned: AtomicBool,
    lost_at_deadline: AtomicU64,
    lost_to_crash: AtomicU64,
}

impl ReplicaTasks {
    pub(crate) fn new(
        hold: Duration,
        are_private: bool,
        is_restart: bool,
        journal: Option<Arc<Journal>>,
    ) -> Self {
        let (is_restart, restored) = (is_restart && !hold.is_zero(), CancellationToken::new());
        if !is_restart {
            restored.cancel();
        }
        let resumed = if journal.is_some() { CancellationToken::new() } else { restored.clone() };
        Self {
            table: Arc::new(TaskTable::new(hold)),
            promise: Arc::default(),
            trial: Arc::default(),
            journal,
            are_private,
            polls: Semaphore::new(POLLS_AT_ONCE),
            is_restart,
            restored,
            resumed,
            is_cordoned: false.into(),
            lost_at_deadline: 0.into(),
            lost_to_crash: 0.into(),
        }
    }

    /// With private tasks, every spelling of a context has to reach the replica that knows whose it is.
    pub(crate) fn hash_context(&self, id: &[u8]) -> Option<IdHash> {
        IdHash::of_context(&if self.are_private { normalize_context_id(id) } else { id.into() })
    }

    /// The hash by which replicas without private tasks know a context, if that is another. Both
    /// kinds run side by side while privacy is rolled out.
    pub(crate) fn hash_context_as_written(&self, id: &[u8]) -> Option<IdHash> {
        (self.are_private && *normalize_context_id(id) != *id).then(|| IdHash::of_context(id))?
    }

    /// Call it before a context is recorded that may not have been claimed.
    pub(super) fn pause_promise_unless_owned(&self, context: IdHash) {
        if !self.table.owns(context) {
            self.promise.pause();
        }
    }

    /// Lets those replicas find a context of this one.
    pub(super) fn own_as_written(&self, context: &[u8]) {
        if let Some(hash) = self.hash_context_as_written(context) {
            self.table.own(hash);
        }
    }

    pub(crate) fn set_is_cordoned(&self, is_cordoned: bool) {
        self.is_cordoned.store(is_cordoned, Relaxed);
    }

    /// The parts of a report that the table knows.
    pub(crate) fn report(&self) -> Conversations {
        Conversations {
            live: self.table.live_conversations() as u32,
            lost_at_deadline: self.lost_at_deadline.load(Relaxed),
            lost_to_crash: self.lost_to_crash.load(Relaxed),
            callers_return: self.table.has_seen_callers_return(),
            abandoned_contexts: self.table.abandoned_contexts(),
            ..Conversations::default()
        }
    }

    /// Call it when the drain is over. The conversations that are still live end with the agent.
    pub(crate) fn count_deadline(&self) {
        if let lost @ 1.. = self.table.end_conversations() as u64 {
            self.lost_at_deadline.fetch_add(lost, Relaxed);
            warn!(lost, "the replica is stopping, and its live conversations end with it");
        }
    }

    /// Call it when nothing listens at the agent's address any more.
    pub(super) fn count_crash(&self) {
        self.journal.iter().for_each(|it| it.note_agent_gone());
        if !self.table.hold.is_zero()
            && let lost @ 1.. = self.table.end_conversations() as u64
        {
            self.lost_to_crash.fetch_add(lost, Relaxed);
            warn!(lost, "the agent has stopped, and its live conversations have ended with it");
        }
    }

    /// Call it when the agent has been found to have forgotten a task that was running.
    pub(super) fn count_lost_task(&self) {
        self.lost_to_crash.fetch_add((!self.table.hold.is_zero()).into(), Relaxed);
    }

    /// Call it when the agent has refused a connection. Returns whether it has gone.
    pub(super) async fn check_for_crash(&self, discovery: &Discovery) -> bool {
        discovery.refresh_card().await;
        let is_absent = discovery.view().is_absent;
        if is_absent {
            self.count_crash();
        }
        is_absent
    }

    /// Runs for the life of the broker. A restart can fall between two probes. For some tasks no
    /// answer of the agent's would show that afterwards, so while there are any, it is dialled more often.
    pub(crate) async fn watch_for_quick_restarts(self: Arc<Self>, agent: AgentAddress) {
        let Some(journal) = &self.journal else { return };
        loop {
            journal.until_a_task_is_guarded().await;
            sleep(DIAL_PERIOD).await;
            let refusal = net::connect(&agent).await.err().map(|error| error.kind());
            if matches!(refusal, Some(ErrorKind::ConnectionRefused | ErrorKind::NotFound)) {
                self.count_crash();
            }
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
}

//! What this replica's agent has: the ids that it owns, and the conversations that are live.
//!
//! The scan of each reply feeds it. Routing, retirement, the drain, `countTasks` and the ranking for
//! scale-down read it. A conversation is live while
//!
//! - a task of it runs;
//! - a task of it waits for input, and was used within the hold;
//! - a result has not been fetched, and is less than a minute old; or
//! - its context was used within the hold, and idle contexts are held.

use std::{collections::HashMap, mem, time::Duration};

use kynomesh_a2a::scan::Outcome;
use kynomesh_proto::daemon::Plan;
use kynomesh_recent_map::RecentMap;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use super::{
    id_hash::IdHash,
    idle_contexts::{ACTIVE_TIME, IdleContexts},
};
use crate::{admission::Permit, config::limits};

/// The most ids in one report to the daemon.
const REPORTED_IDS: usize = 4096;
/// The owned ids are most of a busy broker's memory.
const OWNED_GENERATIONS: u32 = 8;

pub(crate) struct TaskTable {
    /// Zero for an agent that loses nothing with a replica. It then has no live conversation.
    pub(crate) hold: Duration,
    tables: Mutex<Tables>,
}

/// Each kind has its own bound, so that a flood of one kind pushes out no other.
struct Tables {
    owned: RecentMap<IdHash, ()>,
    renewal: Renewal,
    /// Tasks that run on after their request. Each has a poller.
    running: HashMap<IdHash, RunningTask>,
    /// Tasks that wait for input or authorization.
    waiting: HashMap<IdHash, IdleTask>,
    /// Tasks that have stopped running, and whose new state no caller has seen.
    unfetched: RecentMap<IdHash, IdleTask>,
    contexts: IdleContexts,
    /// Contexts that are owned, and whose first send has yet to be admitted.
    unused: RecentMap<IdHash, ()>,
    /// The ids for the next report, if the daemon keeps a directory of them.
    unreported: Option<Vec<u64>>,
}

/// When the ids of live conversations are next renewed in `owned`: halfway to their being dropped.
struct Renewal {
    after_ids: usize,
    at: Instant,
}

impl Renewal {
    fn from_now() -> Self {
        Self { after_ids: limits::OWNED_IDS / 2, at: Instant::now() + limits::OWNED_TIME / 2 }
    }
}

struct RunningTask {
    context: Option<IdHash>,
    /// The last state that a caller has seen. The task's poller has the other end.
    seen_by_caller: watch::Sender<Outcome>,
    permit: Option<Permit>,
}

#[derive(Clone, Copy)]
struct IdleTask {
    context: Option<IdHash>,
    since: Instant,
}

impl TaskTable {
    pub(crate) fn new(hold: Duration) -> Self {
        let tables = Tables {
            owned: RecentMap::in_generations(
                OWNED_GENERATIONS,
                limits::OWNED_IDS,
                limits::OWNED_TIME,
            ),
            renewal: Renewal::from_now(),
            running: HashMap::new(),
            waiting: HashMap::new(),
            unfetched: RecentMap::new(limits::BACKGROUND_TASKS, limits::UNFETCHED_TIME),
            contexts: IdleContexts::new(hold),
            unused: RecentMap::new(limits::BACKGROUND_TASKS, ACTIVE_TIME),
            unreported: None,
        };
        Self { hold, tables: tables.into() }
    }

    pub(crate) fn owns(&self, id: IdHash) -> bool {
        self.tables.lock().owned.get(id).is_some()
    }

    pub(crate) fn owned_ids(&self) -> Vec<u64> {
        self.tables.lock().owned.iter().map(|(id, ())| id.0).collect()
    }

    pub(crate) fn own(&self, id: IdHash) {
        self.tables.lock().own(id);
    }

    /// Takes a context that no replica has, for a send that is about to be admitted.
    pub(crate) fn own_new_context(&self, context: IdHash) {
        let mut tables = self.tables.lock();
        tables.own(context);
        tables.unused.insert(context, ());
    }

    /// Notes that a send which names this context, and no task, has been admitted. Returns whether
    /// the context has had an earlier one.
    pub(crate) fn begin_send(&self, context: IdHash) -> bool {
        let (mut tables, now) = (self.tables.lock(), Instant::now());
        let is_return = !tables.unused.remove(context) && tables.owned.get(context).is_some();
        if is_return {
            tables.contexts.note_return(context, now);
        }
        tables.use_context(context, now);
        is_return
    }

    /// Notes that a reply has named this context.
    pub(crate) fn use_context(&self, context: IdHash) {
        self.tables.lock().use_context(context, Instant::now());
    }

    /// Notes a state that has passed on its way to a caller.
    pub(crate) fn caller_saw(&self, task: IdHash, context: Option<IdHash>, outcome: Outcome) {
        let mut tables = self.tables.lock();
        match outcome {
            Outcome::Unknown | Outcome::UnknownState | Outcome::Error => return,
            // A waiting task that is at work again stays in the table until it is seen to end.
            Outcome::Running if !tables.waiting.contains_key(&task) => {}
            Outcome::Running | Outcome::Interrupted => tables.note_waiting(task, context),
            Outcome::Done | Outcome::Canceled | Outcome::Failed => _ = tables.waiting.remove(&task),
        }
        tables.unfetched.remove(task);
        tables.running.get(&task).map(|running| running.seen_by_caller.send_replace(outcome));
    }

    /// Notes an unfinished task that the agent has listed.
    pub(crate) fn restore_waiting(&self, task: IdHash, context: Option<IdHash>) {
        self.tables.lock().note_waiting(task, context);
    }

    /// Adds a running task, and returns the states that callers will see of it. The channel closes
    /// when the entry is removed or replaced.
    pub(crate) fn add_running(
        &self,
        task: IdHash,
        context: Option<IdHash>,
    ) -> watch::Receiver<Outcome> {
        let (seen_by_caller, receiver) = watch::channel(Outcome::Running);
        let mut tables = self.tables.lock();
        tables.waiting.remove(&task);
        tables.running.insert(task, RunningTask { context, seen_by_caller, permit: None });
        receiver
    }

    /// Returns whether it was there.
    pub(crate) fn remove_running(&self, task: IdHash) -> bool {
        let running = &mut self.tables.lock().running;
        !running.is_empty() && running.remove(&task).is_some()
    }

    /// Notes that the agent has said of a running task that it has ended or waits for input.
    pub(crate) fn stop_running(&self, task: IdHash, outcome: Outcome) {
        let mut tables = self.tables.lock();
        let Some(RunningTask { context, seen_by_caller, .. }) = tables.running.remove(&task) else {
            return;
        };
        // However long the task has run, its context is idle only from now.
        context.into_iter().for_each(|it| tables.use_context(it, Instant::now()));
        if *seen_by_caller.borrow() == Outcome::Running {
            tables.unfetched.insert(task, IdleTask { context, since: Instant::now() });
            if outcome == Outcome::Interrupted {
                tables.note_waiting(task, context);
            }
        }
    }

    /// Keeps `permit` for as long as the task runs. If the task is not here, the permit is dropped.
    pub(crate) fn keep_permit(&self, task: IdHash, permit: Permit) {
        if let Some(running) = self.tables.lock().running.get_mut(&task) {
            running.permit.get_or_insert(permit);
        }
    }

    pub(crate) fn release_permit(&self, task: IdHash) {
        self.tables.lock().running.get_mut(&task).map(|running| running.permit.take());
    }

    pub(crate) fn running_tasks(&self) -> usize {
        self.tables.lock().running.len()
    }

    /// The tasks that a drain waits for: those that run, and those with a fresh, unfetched result.
    pub(crate) fn background_tasks(&self) -> usize {
        let tables = self.tables.lock();
        let fresh = tables.unfetched.iter().filter(|it| it.1.since.elapsed() < limits::FETCH_TIME);
        tables.running.len() + fresh.count()
    }

    pub(crate) fn waiting_tasks(&self) -> usize {
        self.tables.lock().waiting.len()
    }

    /// About how many contexts have been used lately.
    pub(crate) fn active_contexts(&self) -> usize {
        self.tables.lock().contexts.active()
    }

    pub(crate) fn abandoned_contexts(&self) -> u64 {
        self.tables.lock().contexts.abandoned
    }

    pub(crate) fn has_live_conversation(&self) -> bool {
        self.tables.lock().live(self.hold).next().is_some()
    }

    pub(crate) fn live_conversations(&self) -> usize {
        let mut live: Vec<_> = self.tables.lock().live(self.hold).collect();
        live.sort_unstable();
        live.dedup();
        live.len()
    }

    /// Forgets all conversations, since the agent no longer has them. Returns how many were live.
    pub(crate) fn end_conversations(&self) -> usize {
        let (live, mut tables) = (self.live_conversations(), self.tables.lock());
        tables.running.clear();
        tables.waiting.clear();
        tables.unfetched.clear();
        tables.contexts.clear();
        live
    }

    /// Whether a caller has lately come back to a context of this replica.
    pub(crate) fn has_seen_callers_return(&self) -> bool {
        self.tables.lock().contexts.has_seen_callers_return()
    }

    pub(crate) fn set_idle_rule(&self, plan: &Plan) {
        self.tables.lock().contexts.apply_plan(plan);
    }

    pub(crate) fn set_reports_ids(&self, reports_ids: bool) {
        let unreported = &mut self.tables.lock().unreported;
        *unreported = reports_ids.then(|| unreported.take().unwrap_or_default());
    }

    pub(crate) fn take_unreported_ids(&self) -> Vec<u64> {
        self.tables.lock().unreported.as_mut().map(mem::take).unwrap_or_default()
    }

    /// Drops what is too old. Call it every few seconds.
    pub(crate) fn expire(&self) {
        let (mut tables, now) = (self.tables.lock(), Instant::now());
        let kept = if self.hold.is_zero() { limits::INTERRUPTED_TIME } else { self.hold };
        tables.waiting.retain(|_, task| now - task.since < kept);
        tables.unfetched.expire();
        let Tables { contexts, running, waiting, .. } = &mut *tables;
        let running = running.values().map(|task| task.context);
        contexts.expire(running.chain(waiting.values().map(|task| task.context)).flatten());
        tables.unused.expire();
        tables.owned.expire();
        if now >= tables.renewal.at {
            tables.keep_conversations_owned();
        }
    }
}

impl Tables {
    fn own(&mut self, id: IdHash) {
        if let Some(unreported) = self.unreported.as_mut().filter(|it| it.len() < REPORTED_IDS) {
            unreported.push(id.0);
        }
        self.owned.insert(id, ());
        self.renewal.after_ids -= 1;
        if self.renewal.after_ids == 0 {
            self.keep_conversations_owned();
        }
    }

    fn keep_conversations_owned(&mut self) {
        self.renewal = Renewal::from_now();
        let running = self.running.iter().map(|(task, it)| (task, it.context));
        let waiting = self.waiting.iter().map(|(task, it)| (task, it.context));
        let of_tasks = running.chain(waiting).flat_map(|(task, context)| [Some(*task), context]);
        for id in of_tasks.flatten().chain(self.contexts.revisited()) {
            self.owned.insert(id, ());
        }
    }

    fn use_context(&mut self, context: IdHash, now: Instant) {
        self.own(context);
        self.contexts.note_use(context, now);
    }

    fn note_waiting(&mut self, task: IdHash, context: Option<IdHash>) {
        if self.waiting.len() < limits::IDLE_CONVERSATIONS || self.waiting.contains_key(&task) {
            self.waiting.insert(task, IdleTask { context, since: Instant::now() });
        }
    }

    /// Each live conversation, once or more: its context, or its task if it has no context.
    fn live(&self, hold: Duration) -> impl Iterator<Item = IdHash> {
        let now = Instant::now();
        let within = |limit: Duration| {
            move |(task, it): (&IdHash, &IdleTask)| {
                (now - it.since < limit.min(hold)).then_some(it.context.unwrap_or(*task))
            }
        };
        let running = self.running.iter().filter(move |_| !hold.is_zero());
        (running.map(|(task, it)| it.context.unwrap_or(*task)))
            .chain(self.waiting.iter().filter_map(within(hold)))
            .chain(self.unfetched.iter().filter_map(within(limits::UNFETCHED_TIME)))
            .chain(self.contexts.live(hold))
    }
}

#[cfg(test)]
mod tests;

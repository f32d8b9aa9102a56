//! What all workers' searches for an owner share, and this broker's answer to a sibling's search.

use std::sync::Arc;

use kynomesh_proto::daemon::Promise;
use kynomesh_recent_map::RecentMap;
use parking_lot::Mutex;

use super::{
    claims::Claims,
    directory::Directory,
    early_askers::EarlyAskers,
    owner_search::{all_ids, answer},
};
use crate::{
    config::limits,
    load::WorkMeter,
    siblings::{Answers, Member, read_ids},
    tasks::{IdHash, ReplicaTasks},
};

pub(crate) struct SearchState {
    member: Arc<Member>,
    pub(super) tasks: Arc<ReplicaTasks>,
    meter: Arc<WorkMeter>,
    pub(crate) claims: Arc<Claims>,
    early_askers: EarlyAskers,
    /// The id of the sibling at which each task or context was last found.
    pub(super) found_at: Mutex<RecentMap<IdHash, u64>>,
    pub(crate) directory: Directory,
}

impl SearchState {
    pub(crate) fn new(
        member: Arc<Member>,
        tasks: Arc<ReplicaTasks>,
        meter: Arc<WorkMeter>,
    ) -> Self {
        Self {
            member,
            tasks,
            meter,
            claims: Arc::default(),
            early_askers: EarlyAskers::default(),
            found_at: RecentMap::new(limits::REMOTE_IDS, limits::OWNED_TIME).into(),
            directory: Directory::default(),
        }
    }

    /// Whether it knows enough to search. It waits for the daemon only while it is new.
    pub(super) fn can_search(&self) -> bool {
        let is_listed = |id| self.member.siblings.get(id).is_some();
        let has_joined =
            self.member.joined.is_cancelled() && self.early_askers.have_been_listed(is_listed);
        (has_joined || !self.member.is_new()) && self.tasks.restored.is_cancelled()
    }

    /// The reply to a sibling that asks about the ids in `body`, or nothing if it has to ask again.
    pub(crate) fn answer(&self, asker: u64, body: &[u8]) -> Option<Vec<u8>> {
        let last_plan = self.member.last_plan.lock();
        if last_plan.is_none() && self.member.is_waiting_for_daemon() {
            self.early_askers.add(asker);
        }
        let is_known = last_plan.is_none() || self.member.siblings.get(asker).is_some();
        drop(last_plan);
        let answers = || Answers {
            may_have_unseen_tasks: self.tasks.is_restart || self.meter.load() > 0,
            each: read_ids(body).map(|id| answer(id, &self.tasks.table, &self.claims)).collect(),
        };
        (is_known && self.tasks.restored.is_cancelled()).then(|| answers().to_bytes())
    }

    /// What the report of this number promises to the arbiter.
    pub(crate) fn promise(&self, number: u64) -> Option<Promise> {
        let ReplicaTasks { table, promise, restored, resumed, .. } = &*self.tasks;
        let knows_all = restored.is_cancelled() && resumed.is_cancelled();
        knows_all.then(|| promise.for_report(number, || all_ids(table, &self.claims)))?
    }

    /// Drops what is too old. Call it every few seconds.
    pub(crate) fn expire(&self) {
        self.found_at.lock().expire();
    }
}

//! Cordon, then remove. A replica that the load does not need takes no new conversation, and the
//! count falls once it is empty. If the load returns first, it takes work again.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_api::{AgentDeployStatus, CordonedReplica};
use kynomesh_proto::daemon::LoadReport;
use serde::{Deserialize, Serialize};

use super::replicas::removal_cost;

/// How long a new daemon waits for unready replicas to report, once the ready ones have.
const RECONNECT_TIME: Duration = Duration::from_secs(5);

/// What outlasts a restart of the daemon.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SavedCordons {
    /// The replicas that the load needs, while the count is higher.
    needed: Option<u32>,
    /// By the replica's name, the second at which it was cordoned.
    since: BTreeMap<String, u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Cordons {
    pub(crate) saved: SavedCordons,
    /// The cordoned replicas that were empty at the last update.
    empty: Vec<String>,
    first_complete_at: Option<Duration>,
}

pub(super) struct CordonInput<'a> {
    pub(super) now: Duration,
    /// The count as it is, and the replicas that the load needs.
    pub(super) count: u32,
    pub(super) needed: u32,
    /// The last report of each replica that has not been told to go.
    pub(super) staying: &'a [&'a LoadReport],
    /// Whether all of those are recent, and every ready replica is among them.
    pub(super) is_complete: bool,
    pub(super) status: &'a AgentDeployStatus,
}

impl Cordons {
    /// How many of `count` replicas are meant to take work.
    pub(super) fn uncordoned(&self, count: u32) -> u32 {
        self.saved.needed.map_or(count, |needed| needed.min(count))
    }

    /// For how long the replica has been cordoned, if it is.
    pub(crate) fn age(&self, replica: &str, now: Duration) -> Option<Duration> {
        self.saved.since.get(replica).map(|at| now.saturating_sub(Duration::from_secs(*at)))
    }

    pub(super) fn contains(&self, replica: &str) -> bool {
        self.saved.since.contains_key(replica)
    }

    /// Sorted by name.
    pub(super) fn list(&self) -> Vec<CordonedReplica> {
        let listed = |name: &String| CordonedReplica {
            name: name.clone(),
            is_empty: self.empty.contains(name),
        };
        self.saved.since.keys().map(listed).collect()
    }

    /// Cordons replicas or lifts their cordons. Returns the count to have now, and why that is
    /// above the need if it is.
    pub(super) fn update(&mut self, input: &CordonInput) -> (u32, Option<String>) {
        let CordonInput { now, count, needed, staying, is_complete, .. } = *input;
        let rise = needed.saturating_sub(self.uncordoned(count)) as usize;
        self.saved.needed = (needed < count).then_some(needed);
        self.first_complete_at = self.first_complete_at.or(is_complete.then_some(now));
        let is_new = self.first_complete_at.is_none_or(|at| now < at + RECONNECT_TIME);
        let obstacle = match is_complete && !is_new {
            true => {
                self.saved.since.retain(|name, _| staying.iter().any(|it| it.replica == *name));
                is_rolling_out(input).then_some("it is not scaled down during a rollout")
            }
            false => Some("waiting for more reports"),
        };
        if let Some(obstacle) = obstacle {
            self.lift(if needed > count { usize::MAX } else { rise }, staying);
            self.empty.clear();
            return (needed.max(count), (needed < count).then(|| obstacle.to_owned()));
        }
        self.choose(input);
        let is_empty = |it: &&&LoadReport| self.contains(&it.replica) && is_empty(it);
        let empty = staying.iter().filter(is_empty).map(|it| it.replica.clone()).collect();
        // A call may have been on its way in as the cordon came, so one sighting is not enough.
        let mut removable = std::mem::replace(&mut self.empty, empty);
        removable.retain(|name| self.empty.contains(name));
        lowest_safe_count(input, &removable)
    }

    /// Those that have the most to lose come back first.
    fn lift(&mut self, count: usize, staying: &[&LoadReport]) {
        let cost = |name: &String| {
            staying.iter().find(|it| it.replica == *name).map(|it| (it.ready, removal_cost(it)))
        };
        for _ in 0..count.min(self.saved.since.len()) {
            let dearest = self.saved.since.keys().max_by_key(|name| cost(name)).cloned();
            dearest.map(|name| self.saved.since.remove(&name));
        }
    }

    /// A cordon stays where it is, unless another replica has nothing to wait for.
    fn choose(&mut self, &CordonInput { now, count, needed, staying, status, .. }: &CordonInput) {
        // Replicas beyond the count are being removed, so it is too late to take them back.
        let surplus = staying.len().saturating_sub(needed.min(count).max(1) as usize);
        let mut ranked = if surplus > 0 { staying.to_vec() } else { Vec::new() };
        ranked.sort_by_key(|&it| {
            let is_next = status.next_to_go.iter().flatten().any(|name| *name == it.replica);
            let (is_useful, is_cordoned) = (has_work(it) || it.ready, self.contains(&it.replica));
            (is_useful, has_work(it), !is_cordoned, !is_next, removal_cost(it), &it.replica)
        });
        let since = |it: &&LoadReport| {
            let at = self.saved.since.get(&it.replica).copied();
            (it.replica.clone(), at.unwrap_or(now.as_secs()))
        };
        self.saved.since = ranked.iter().take(surplus).map(since).collect();
    }
}

fn has_work(report: &LoadReport) -> bool {
    report.work.as_ref().is_some_and(|it| it.inflight > 0)
        || report.conversations.is_some_and(|it| it.live > 0)
        || report.has_pending_work
}

/// A broker that knows no cordons would never empty, so it is left to retire.
fn is_empty(report: &LoadReport) -> bool {
    report.is_cordoned.is_none_or(|is_cordoned| is_cordoned && !has_work(report))
}

/// A lower count would then be taken from both versions, whatever their replicas have.
fn is_rolling_out(CordonInput { staying, status, .. }: &CordonInput) -> bool {
    let wanted = status.update_hash.as_ref();
    status.updated_replicas < status.replicas
        || wanted.is_some_and(|wanted| staying.iter().any(|it| it.version != *wanted))
}

/// The count at which only `removable` replicas go, and those that have never reported.
fn lowest_safe_count(input: &CordonInput, removable: &[String]) -> (u32, Option<String>) {
    let CordonInput { count, needed, staying, status, .. } = *input;
    if needed >= count {
        return (needed, None);
    }
    let mut kept = staying.len() - removable.len();
    if let Some(next) = &status.next_to_go {
        let is_in_the_way = |it: &&&LoadReport| {
            next.contains(&it.replica)
                && !removable.contains(&it.replica)
                && (has_work(it) || it.ready)
        };
        if let Some(LoadReport { replica, .. }) = staying.iter().find(is_in_the_way) {
            return (count, Some(format!("Kubernetes would remove {replica}, which is in use")));
        }
        let others = (status.replicas.unwrap_or(0) as usize).saturating_sub(next.len());
        kept = others.max(kept + removable.iter().filter(|it| !next.contains(it)).count());
    }
    let safe = (kept as u32).clamp(needed, count);
    let why = match safe - needed {
        0 => None,
        1 => Some("1 is cordoned, and goes once it is empty".to_owned()),
        more => Some(format!("{more} are cordoned, and go once they are empty")),
    };
    (safe, why)
}

#[cfg(test)]
mod tests;

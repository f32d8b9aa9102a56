//! The counts that spare every scan. A transaction sums its changes, and writes each count once.

use std::collections::BTreeMap;

use kynomesh_proto::journal::Visibility;

use super::task_row::{Phase, TaskRow};
use crate::{
    error::Result,
    keys::Hash,
    sql::connection::{Connection, Value, values},
};

const ADD_TO_AGENTS: &str = "INSERT INTO agents (agent, tasks, unfinished, hidden, replica_lost,
        hold_expired, evicted, dropped, undelivered) $rows
    ON CONFLICT (agent) DO UPDATE SET tasks = agents.tasks + excluded.tasks,
        unfinished = agents.unfinished + excluded.unfinished,
        hidden = agents.hidden + excluded.hidden,
        replica_lost = agents.replica_lost + excluded.replica_lost,
        hold_expired = agents.hold_expired + excluded.hold_expired,
        evicted = agents.evicted + excluded.evicted,
        dropped = agents.dropped + excluded.dropped,
        undelivered = agents.undelivered + excluded.undelivered";
const ADD_TO_LISTS: &str = "INSERT INTO lists (scope, replica, run, state, tasks, latest) $rows
    ON CONFLICT (scope, replica, run, state) DO UPDATE SET tasks = lists.tasks + excluded.tasks,
        latest = CASE WHEN excluded.latest > lists.latest THEN excluded.latest ELSE lists.latest END";
const PRUNE_LISTS: &str =
    "DELETE FROM lists WHERE scope = $1 AND replica = $2 AND run = $3 AND state = $4 AND tasks = 0";
const ADD_TO_SHARES: &str = "INSERT INTO shares (holder, pool, amount) $rows
    ON CONFLICT (holder, pool) DO UPDATE SET amount = shares.amount + excluded.amount";
const PRUNE_SHARES: &str = "DELETE FROM shares WHERE pool = $1 AND amount = 0";

/// A column of the table `agents`, in its order.
#[derive(Clone, Copy)]
pub(crate) enum Count {
    Tasks,
    Unfinished,
    Hidden,
    ReplicaLost,
    HoldExpired,
    Evicted,
    Dropped,
    Undelivered,
}

/// Something bounded that callers share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pool {
    EndedTaskBytes = 0,
    Owners = 1,
    KeyBytes = 2,
}

#[derive(Default)]
pub(crate) struct Counters {
    agents: BTreeMap<String, [i64; 8]>,
    /// By scope, replica, run and state: the change in tasks, and their latest status.
    lists: BTreeMap<(Hash, i64, i64, i64), (i64, i64)>,
    shares: BTreeMap<(Pool, Hash), i64>,
}

impl Counters {
    pub(crate) fn add(&mut self, agent: &str, count: Count, amount: i64) {
        self.agents.entry(agent.into()).or_default()[count as usize] += amount;
    }

    pub(crate) fn add_share(&mut self, pool: Pool, holder: Hash, amount: i64) {
        *self.shares.entry((pool, holder)).or_default() += amount;
    }

    /// Counts a row in, with a `sign` of 1, or out, with -1.
    pub(crate) fn add_task(&mut self, row: &TaskRow, sign: i64) {
        let counts = self.agents.entry(row.agent.clone()).or_default();
        for (count, applies) in [
            (Count::Tasks, row.phase != Phase::Removed),
            (Count::Unfinished, row.phase < Phase::Ended),
            (Count::Hidden, row.visibility == Visibility::Hidden as i64),
        ] {
            counts[count as usize] += sign * i64::from(applies);
        }
        if row.phase >= Phase::Ended {
            self.add_share(Pool::EndedTaskBytes, row.holder, sign * row.bytes);
        }
        if row.visibility == Visibility::Listed as i64 {
            let list = self.lists.entry((row.scope, row.replica, row.run, row.state));
            let (tasks, latest) = list.or_insert((0, row.status_time));
            (*tasks, *latest) = (*tasks + sign, row.status_time.max(*latest));
        }
    }

    pub(crate) fn flush(&mut self, sql: &mut dyn Connection) -> Result<()> {
        let Self { mut agents, lists, mut shares } = std::mem::take(self);
        agents.retain(|_, counts| *counts != [0; 8]);
        let agents = agents.into_iter().map(|(agent, counts)| {
            [Value::Text(agent)].into_iter().chain(counts.map(Value::Int)).collect()
        });
        sql.execute(ADD_TO_AGENTS, agents.collect())?;

        let (mut added, mut lowered) = (Vec::new(), Vec::new());
        for ((scope, replica, run, state), (tasks, latest)) in lists {
            added.push(values![scope, replica, run, state, tasks, latest]);
            lowered.extend((tasks < 0).then(|| values![scope, replica, run, state]));
        }
        sql.execute(ADD_TO_LISTS, added)?;
        sql.execute(PRUNE_LISTS, lowered)?;

        shares.retain(|_, amount| *amount != 0);
        let rows = shares.iter().map(|(&(pool, holder), &it)| values![holder, pool as i64, it]);
        sql.execute(ADD_TO_SHARES, rows.collect())?;
        let is_lowered = |pool: &Pool| shares.iter().any(|(key, it)| key.0 == *pool && *it < 0);
        let pools =
            [Pool::EndedTaskBytes, Pool::Owners, Pool::KeyBytes].into_iter().filter(is_lowered);
        sql.execute(PRUNE_SHARES, pools.map(|pool| values![pool as i64]).collect())
    }
}

//! `Sync`: hears which replicas exist, and says how the journal stands.

use kynomesh_proto::journal::{AgentRecords, JournalStatus, SetReplicas};

use super::replicas;
use crate::{
    error::Result,
    sql::connection::Row,
    store::{
        session::{Problem, Session},
        usage,
    },
};

const COUNTS: &str = "SELECT agent, tasks, unfinished, hidden, replica_lost, hold_expired, evicted,
    dropped, undelivered FROM agents";

pub(crate) fn sync(session: &mut Session, set: &SetReplicas) -> Result<JournalStatus, Problem> {
    let (used, agents, usage) = session.write(|tx| {
        replicas::note_existing(tx, set)?;
        usage::expire(tx)?;
        Ok((tx.used_bytes()?, tx.select(COUNTS, vec![], read_counts)?, usage::latest(tx)?))
    })?;
    Ok(JournalStatus {
        size_bytes: used.cast_unsigned(),
        max_bytes: session.store.limits.total.cast_unsigned(),
        problem: session.store.recent_problem().map(|problem| problem.0).unwrap_or_default(),
        agents: agents.into_iter().collect(),
        usage: usage.into_iter().map(|(_, usage)| usage).collect(),
    })
}

fn read_counts(row: &mut Row) -> Result<(String, AgentRecords)> {
    let agent = row.text()?;
    let mut next = || row.int().map(i64::cast_unsigned);
    let records = AgentRecords {
        tasks: next()?,
        unfinished: next()?,
        hidden: next()?,
        replica_lost: next()?,
        hold_expired: next()?,
        evicted: next()?,
        dropped: next()?,
        undelivered: next()?,
    };
    Ok((agent, records))
}

//! The owners of private tasks and contexts. They never expire, and have a bound of their own.

use std::collections::{BTreeMap, BTreeSet};

use kynomesh_proto::journal::{Change, Owners, OwnersQuery, Ownership};

use super::fair_share;
use crate::{
    error::Result,
    keys::{Hash, Keys},
    sql::connection::{Row, values},
    store::{counters::Pool, transaction::Transaction},
};

/// One caller holds at most this part of the bound, so it cannot fill the table by itself.
const CALLER_SHARE: i64 = 4;

/// A task or context, and the caller that wants it.
pub(crate) struct Claim {
    id: Hash,
    caller: Hash,
}

/// What a change from a private send claims.
pub(crate) fn claims_of(keys: &Keys, agent: &str, change: &Change) -> Vec<Claim> {
    let Some(sender) = &change.sender else { return vec![] };
    let Some(context) = &sender.private_context else { return vec![] };
    let caller = keys.caller(&sender.caller);
    let task = (!change.task.is_empty()).then(|| keys.task(agent, &change.task));
    let ids = task.into_iter().chain(context_id(keys, agent, context));
    ids.map(|id| Claim { id, caller }).collect()
}

/// `FindOwners`, with nothing claimed.
pub(crate) fn find(tx: &mut Transaction, query: &OwnersQuery) -> Result<Owners> {
    let tasks: Vec<_> = query.tasks.iter().map(|task| tx.keys.task(&query.agent, task)).collect();
    let context = context_id(tx.keys, &query.agent, &query.context);
    let owners = owners_of(tx, tasks.iter().copied().chain(context))?;
    let caller = tx.keys.caller(&query.caller);
    let ownership = |id: Option<Hash>| match id.and_then(|id| owners.get(&id)) {
        None => Ownership::Unknown as i32,
        Some(owner) if *owner == caller => Ownership::Caller as i32,
        Some(_) => Ownership::Other as i32,
    };
    let tasks = tasks.into_iter().map(Some).map(ownership).collect();
    Ok(Owners { tasks, context: ownership(context) })
}

/// `FindOwners`, once the caller has got the context unless it had an owner.
pub(crate) fn claim_and_find(tx: &mut Transaction, query: &OwnersQuery) -> Result<Owners> {
    let caller = tx.keys.caller(&query.caller);
    let context = context_id(tx.keys, &query.agent, &query.context);
    claim(tx, context.map(|id| Claim { id, caller }).as_slice())?;
    find(tx, query)
}

/// Grants each claim whose object has no other owner, and marks it as just used.
pub(crate) fn claim(tx: &mut Transaction, claims: &[Claim]) -> Result<()> {
    let mut owners = owners_of(tx, claims.iter().map(|claim| claim.id))?;
    let (known, mut granted) = (owners.len(), BTreeMap::new());
    for &Claim { id, caller } in claims {
        let owner = owners.entry(id).or_insert_with(|| {
            count(tx, caller, 1);
            caller
        });
        if *owner == caller {
            granted.insert(id, values![id, caller, tx.next_serial()]);
        }
    }
    let add = "INSERT INTO owners (id, holder, serial) $rows
        ON CONFLICT (id) DO UPDATE SET serial = excluded.serial";
    tx.sql.execute(add, granted.into_values().collect())?;
    if owners.len() > known { trim(tx, (owners.len() - known) as i64) } else { Ok(()) }
}

/// Forgets the least recently used of those who hold the most, as far as the bounds ask.
fn trim(tx: &mut Transaction, added: i64) -> Result<()> {
    tx.counters.flush(tx.sql)?;
    let largest = fair_share::largest(tx, Pool::Owners)?;
    let excess = tx.totals.owners - tx.limits.owners;
    let mut allowed = added + tx.limits.rows;
    for (holder, cut) in fair_share::cuts(&largest, excess, tx.limits.owners / CALLER_SHARE) {
        let oldest = "SELECT id FROM owners WHERE holder = $1 ORDER BY serial LIMIT $2";
        let ids = tx.select(oldest, values![holder, cut.min(allowed)], Row::hash)?;
        allowed -= ids.len() as i64;
        count(tx, holder, -(ids.len() as i64));
        let ids = ids.into_iter().map(|id| values![id]).collect();
        tx.sql.execute("DELETE FROM owners WHERE id $any", ids)?;
    }
    Ok(())
}

fn count(tx: &mut Transaction, holder: Hash, amount: i64) {
    tx.counters.add_share(Pool::Owners, holder, amount);
    tx.totals.owners += amount;
}

fn owners_of(
    tx: &mut Transaction,
    ids: impl Iterator<Item = Hash>,
) -> Result<BTreeMap<Hash, Hash>> {
    let ids = ids.collect::<BTreeSet<_>>().into_iter().map(|id| values![id]).collect();
    let mut rows = tx.sql.query("SELECT id, holder FROM owners WHERE id $any", ids)?;
    rows.iter_mut().map(|row| Ok((row.hash()?, row.hash()?))).collect()
}

fn context_id(keys: &Keys, agent: &str, context: &[u8]) -> Option<Hash> {
    (!context.is_empty()).then(|| keys.hash("private context", &[agent.as_bytes(), context]))
}

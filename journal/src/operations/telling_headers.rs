//! The headers by which an agent was seen to tell callers apart. A reader with one is shown nothing.

use std::collections::{BTreeMap, BTreeSet};

use kynomesh_proto::journal::{Reader, Visibility};

use crate::{
    error::Result,
    keys::{Hash, Keys},
    sql::connection::{Row, values},
    store::transaction::Transaction,
    task::apply::ReadChange,
};

/// For each agent. Past it, every header counts as telling.
const MAX_HEADERS: usize = 256;
const EVERY_HEADER: Hash = [0; 16];

pub(crate) fn note(tx: &mut Transaction, changes: &[ReadChange]) -> Result<()> {
    let mut by_agent = BTreeMap::<&str, BTreeSet<Hash>>::new();
    for read in changes.iter().filter(|it| it.change.visibility() == Visibility::Hidden) {
        for name in &read.change.telling_headers {
            by_agent.entry(&read.writer.agent).or_default().insert(hash(tx.keys, name));
        }
    }
    let expires = tx.now.saturating_add(tx.limits.retention_micros);
    for (agent, mut headers) in by_agent {
        let prune = "DELETE FROM telling_headers WHERE agent = $1 AND expires <= $2";
        tx.sql.execute(prune, vec![values![agent, tx.now]])?;
        if headers.union(&current(tx, agent)?).count() > MAX_HEADERS {
            headers = [EVERY_HEADER].into();
        }
        let add = "INSERT INTO telling_headers (agent, header, expires) $rows
            ON CONFLICT (agent, header) DO UPDATE SET expires = excluded.expires";
        tx.sql.execute(add, headers.into_iter().map(|it| values![agent, it, expires]).collect())?;
    }
    Ok(())
}

pub(crate) fn bar(tx: &mut Transaction, reader: &Reader) -> Result<bool> {
    if reader.headers.is_empty() {
        return Ok(false);
    }
    let telling = current(tx, &reader.agent)?;
    let is_telling = |name: &String| telling.contains(&hash(tx.keys, name));
    Ok(telling.contains(&EVERY_HEADER) || reader.headers.iter().any(is_telling))
}

fn current(tx: &mut Transaction, agent: &str) -> Result<BTreeSet<Hash>> {
    let query = "SELECT header FROM telling_headers WHERE agent = $1 AND expires > $2";
    Ok(tx.select(query, values![agent, tx.now], Row::hash)?.into_iter().collect())
}

fn hash(keys: &Keys, name: &str) -> Hash {
    keys.hash("header", &[name.to_ascii_lowercase().as_bytes()])
}

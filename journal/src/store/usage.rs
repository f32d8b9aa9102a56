//! Sums up what each version of an agent has done for each caller.

use std::collections::BTreeMap;

use kynomesh_proto::journal::{Tokens, Usage};
use prost::Message;

use super::transaction::Transaction;
use crate::{
    error::Result,
    keys::Hash,
    sql::connection::{Value, values},
    task::record::Details,
};

const ADD: &str = "INSERT INTO usage (id, sealed, used, tasks, working_micros, reports,
        input_tokens, output_tokens) $rows
    ON CONFLICT (id) DO UPDATE SET used = excluded.used, tasks = usage.tasks + excluded.tasks,
        working_micros = usage.working_micros + excluded.working_micros,
        reports = usage.reports + excluded.reports,
        input_tokens = usage.input_tokens + excluded.input_tokens,
        output_tokens = usage.output_tokens + excluded.output_tokens";
const LATEST: &str =
    "SELECT id, sealed, tasks, working_micros, reports, input_tokens, output_tokens
    FROM usage ORDER BY used DESC LIMIT 2000";
/// A broker's clock may be wrong, and no sum may overflow.
const MAX_AMOUNT: u64 = 1 << 42;

/// What one task counts for, in the order of the columns.
#[derive(Clone, Copy, Default)]
pub(super) struct Amounts([i64; 5]);

/// What a transaction adds, by agent, version and caller.
#[derive(Default)]
pub(super) struct NewUsage(BTreeMap<[String; 3], Amounts>);

impl Amounts {
    pub(super) fn of(Details { work, .. }: &Details) -> Self {
        let (Tokens { input, output }, reports) =
            (work.tokens().unwrap_or_default(), work.tokens().is_some().into());
        Self([1, work.worked_micros, reports, input, output].map(|it| it.min(MAX_AMOUNT) as i64))
    }
}

impl NewUsage {
    /// Adds what a task has used since it counted for `before`.
    pub(super) fn add(&mut self, agent: &str, details: &Details, Amounts(before): Amounts) {
        let Amounts(now) = Amounts::of(details);
        if now != before {
            // A token's subject names a person, and there is no bound on those.
            let caller = details.sender.caller.split('#').next().unwrap_or_default();
            let names = [agent, &details.work.version, caller].map(str::to_owned);
            let Amounts(sums) = self.0.entry(names).or_default();
            (0..sums.len()).for_each(|at| sums[at] += now[at] - before[at]);
        }
    }

    pub(super) fn save(self, tx: &mut Transaction) -> Result<()> {
        let to_row = |(names, Amounts(sums)): ([String; 3], Amounts)| {
            let id = tx.keys.hash("usage", &names.each_ref().map(String::as_bytes));
            let [agent, version, caller] = names;
            let names = Usage { agent, version, caller, ..Usage::default() };
            let mut row = values![id, tx.keys.seal(&place(&id), names.encode_to_vec())?, tx.now];
            row.extend(sums.map(Value::Int));
            Ok(row)
        };
        let rows = self.0.into_iter().map(to_row).collect::<Result<_>>()?;
        tx.sql.execute(ADD, rows)
    }
}

/// Those that were used last, each with the id of its row.
pub(crate) fn latest(tx: &mut Transaction) -> Result<Vec<(Hash, Usage)>> {
    let keys = tx.keys;
    tx.select(LATEST, vec![], |row| {
        let id = row.hash()?;
        let names: Usage = keys.open_message(&place(&id), row.bytes()?)?;
        let mut next = || row.int().map(i64::cast_unsigned);
        let (tasks, working_micros, reports) = (next()?, next()?, next()?);
        let tokens = Some(Tokens { input: next()?, output: next()? }).filter(|_| reports > 0);
        Ok((id, Usage { tasks, working_micros, tokens, ..names }))
    })
}

pub(crate) fn expire(tx: &mut Transaction) -> Result<()> {
    let oldest_kept = tx.now.saturating_sub(tx.limits.retention_micros);
    tx.sql.execute("DELETE FROM usage WHERE used < $1", vec![values![oldest_kept]])
}

pub(crate) fn forget_caller(tx: &mut Transaction, caller: &str) -> Result<()> {
    let own = latest(tx)?.into_iter().filter(|(_, it)| it.caller == caller);
    tx.sql.execute("DELETE FROM usage WHERE id $any", own.map(|(id, _)| values![id]).collect())
}

fn place(id: &Hash) -> Vec<u8> {
    [&b"usage"[..], id].concat()
}

//! `EraseTasks`: removes a task or a caller's tasks, and what other agents have been told for them.

use std::collections::HashSet;

use kynomesh_proto::journal::{Erased, Lineage};

use super::{deduplicate, inspect::relatives};
use crate::{
    error::Result,
    sql::connection::{Row, values},
    store::{
        first_sends,
        task_row::{Phase, TaskRow},
        tasks::{self, Stored},
        transaction::Transaction,
        usage,
    },
};

/// Past so many relatives of one step's tasks, some may be missed.
const MAX_RELATIVES: usize = 100_000;
const TASKS_IN_A_STEP: i64 = 100;

/// The ownership of private ids stays, or another caller could take over a context that the agent still has.
pub(crate) fn erase_caller(tx: &mut Transaction, caller: &str) -> Result<Erased> {
    usage::forget_caller(tx, caller)?;
    let holder = tx.keys.caller(caller);
    let ended = "holder = $1 AND phase > 1 ORDER BY kept_from, serial LIMIT $2";
    let step = tasks::load(tx, ended, vec![values![holder, TASKS_IN_A_STEP.min(tx.limits.rows)]])?;
    if !step.is_empty() {
        let (ended, unfinished) = with_descendants(tx, step)?;
        return erase(tx, &ended, unfinished);
    }
    let unfinished = "SELECT count(*) FROM tasks WHERE phase < 2 AND holder = $1";
    if let Some(unfinished @ 1..) = tx.select(unfinished, values![holder], Row::int)?.pop() {
        return Ok(Erased { unfinished: unfinished.cast_unsigned(), ..Erased::default() });
    }
    // An answer that was a message is stored with its idempotency key.
    let keys = deduplicate::oldest_of(tx, holder, TASKS_IN_A_STEP.min(tx.limits.rows))?;
    first_sends::delete(tx, keys.iter())?;
    Ok(Erased { has_more: !keys.is_empty(), ..Erased::default() })
}

/// Nothing is removed while the task runs, or one that it has caused.
pub(crate) fn erase_task(tx: &mut Transaction, task: Stored) -> Result<Erased> {
    match with_descendants(tx, vec![task])? {
        (ended, 0) => erase(tx, &ended, 0),
        (_, unfinished) => Ok(Erased { unfinished, ..Erased::default() }),
    }
}

/// The rows of those that have ended, and how many have not. Descendants come first, so that a later
/// call still finds those that did not fit in one transaction.
fn with_descendants(tx: &mut Transaction, tasks: Vec<Stored>) -> Result<(Vec<TaskRow>, u64)> {
    let (relatives, _) = relatives(tx, &Vec::from_iter(&tasks), MAX_RELATIVES)?;
    let all = certain_descendants(&tasks, relatives).into_iter().rev().chain(tasks);
    let (ended, unfinished): (Vec<_>, Vec<_>) =
        all.map(|it| it.row).partition(|it| it.phase >= Phase::Ended);
    Ok((ended, unfinished.len() as u64))
}

fn erase(tx: &mut Transaction, ended: &[TaskRow], unfinished: u64) -> Result<Erased> {
    let step = &ended[..ended.len().min(tx.limits.rows as usize)];
    tasks::delete(tx, step)?;
    // The next call would count them again.
    let unfinished = if step.len() == ended.len() { unfinished } else { 0 };
    Ok(Erased { tasks: step.len() as u64, unfinished, has_more: true })
}

/// The nearest come first.
fn certain_descendants(tasks: &[Stored], mut relatives: Vec<Stored>) -> Vec<Stored> {
    let sends_of = |tasks: &[Stored]| -> HashSet<_> {
        tasks.iter().flat_map(|it| &it.details.work.sends).filter_map(Lineage::own).collect()
    };
    let (mut sends, mut found) = (sends_of(tasks), Vec::new());
    while !sends.is_empty() {
        let is_caused = |task: &mut Stored| {
            let mut causes = task.details.work.sends.iter().flat_map(Lineage::certain_ancestors);
            causes.any(|it| sends.contains(it))
        };
        let caused: Vec<_> = relatives.extract_if(.., is_caused).collect();
        sends = sends_of(&caused);
        found.extend(caused);
    }
    found
}

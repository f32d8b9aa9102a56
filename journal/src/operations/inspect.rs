//! `ReadTask`: finds one task for the operator, and the other tasks of its request.

use std::collections::{BTreeMap, BTreeSet};

use kynomesh_a2a::{record::View, translate::Dialect};
use kynomesh_proto::journal::{Lineage, TaskAndRelatives, TaskName, TaskSummary};

use super::read;
use crate::{
    error::Result,
    sql::connection::{Row, values},
    store::{
        task_row::Phase,
        tasks::{self, Stored},
        transaction::Transaction,
    },
};

const MAX_RELATIVES: usize = 1000;

/// The agents that have ever had a task, or only `wanted` unless that is empty.
pub(super) fn recorded_agents(tx: &mut Transaction, wanted: &str) -> Result<Vec<String>> {
    let all = tx.select("SELECT agent FROM agents", vec![], Row::text)?;
    Ok(all.into_iter().filter(|it| wanted.is_empty() || it == wanted).collect())
}

/// Each task that has this name. Two agents may use one id.
pub(crate) fn named(tx: &mut Transaction, name: &TaskName) -> Result<Vec<Stored>> {
    let (agents, keys) = (recorded_agents(tx, &name.agent)?, tx.keys);
    let found = tasks::load_by_id(tx, agents.iter().map(|agent| keys.task(agent, &name.id)))?;
    Ok(found.into_values().filter(|it| it.row.phase != Phase::Removed).collect())
}

pub(crate) fn summary(Stored { row, details }: &Stored, now: i64) -> TaskSummary {
    let (status, work) = (details.progress.status(), &details.work);
    TaskSummary {
        agent: row.agent.clone(),
        id: details.id.clone(),
        context: details.context.clone(),
        caller: details.sender.caller.clone(),
        state: status.state,
        replica: details.replica.clone(),
        version: work.version.clone(),
        began_micros: work.began_micros,
        status_micros: row.status_time,
        working_micros: if status.is_waiting() {
            work.worked_micros
        } else {
            work.working_micros(now)
        },
        tokens: work.tokens(),
        sends: work.sends.clone(),
    }
}

pub(crate) fn with_relatives(tx: &mut Transaction, task: Stored) -> Result<TaskAndRelatives> {
    let (summary_of_task, agent) = (summary(&task, tx.now), task.row.agent.clone());
    let (others, has_more_relatives) = relatives(tx, &[&task], MAX_RELATIVES)?;
    let mut all: Vec<_> =
        others.iter().chain([&task]).filter(|it| it.row.phase != Phase::Removed).collect();
    all.sort_by_key(|it| it.row.serial);
    let relatives = all.into_iter().map(|it| summary(it, tx.now)).collect();
    let view = View { dialect: Dialect::Rest, history_length: None, include_artifacts: true };
    let whole = tasks::with_pieces(tx, vec![task])?.pop();
    let task = whole.and_then(|it| read::write(&it, &agent, view)).unwrap_or_default();
    Ok(TaskAndRelatives { summary: Some(summary_of_task), task, relatives, has_more_relatives })
}

/// The other tasks of the requests to which `tasks` belong, and whether there are over `most`. Each
/// follow-up from outside is a request of its own, so a relative may lead to more.
pub(super) fn relatives(
    tx: &mut Transaction,
    tasks: &[&Stored],
    most: usize,
) -> Result<(Vec<Stored>, bool)> {
    let requests_of = |task: &Stored| -> Vec<_> {
        task.details.work.sends.iter().filter_map(Lineage::request).collect()
    };
    let mut seen: BTreeSet<_> = tasks.iter().map(|it| it.row.serial).collect();
    let mut next: Vec<_> = tasks.iter().flat_map(|it| requests_of(it)).collect();
    let (mut asked, mut found) = (BTreeSet::new(), BTreeMap::new());
    while let Some(request) = next.pop() {
        if !asked.insert(request) {
            continue;
        }
        let query = "SELECT serial FROM requests WHERE request = $1 LIMIT $2";
        let limit = (most + tasks.len() + 1) as i64;
        let mut serials = tx.select(query, values![request.cast_signed(), limit], Row::int)?;
        serials.retain(|serial| seen.insert(*serial));
        for task in
            tasks::load(tx, "serial $any", serials.into_iter().map(|it| values![it]).collect())?
        {
            next.extend(requests_of(&task));
            found.insert(task.row.serial, task);
        }
        if found.len() > most {
            return Ok((found.into_values().take(most).collect(), true));
        }
    }
    Ok((found.into_values().collect(), false))
}

//! `SearchTasks`: the operator's list of all agents' tasks.
//!
//! It has two parts, the unfinished tasks and those that have ended. Each is read from one range of an
//! index, or merged from one range for each agent and state. So the work does not grow with the store.

use std::cmp::Reverse;

use kynomesh_a2a::record::Status;
use kynomesh_proto::journal::{TaskSearch, TaskSummaries};

use super::inspect::{recorded_agents, summary};
use crate::{
    error::Result,
    sql::connection::{Value, values},
    store::{tasks, transaction::Transaction},
};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 1000;

/// A task's place in the list, which has the highest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    is_unfinished: bool,
    kept_from: i64,
    serial: i64,
}

/// The `WHERE` of a query, with its values.
#[derive(Clone, Default)]
struct Conditions(Vec<String>, Vec<Value>);

impl Position {
    /// Nothing if the token is not one of ours.
    pub(crate) fn of_token(token: &str) -> Option<Self> {
        if token.is_empty() {
            return Some(Self::top(true));
        }
        let [part, kept_from, serial] = token.split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (kept_from, serial) = (kept_from.parse().ok()?, serial.parse().ok()?);
        Some(Self { is_unfinished: part.parse().ok()?, kept_from, serial })
    }

    fn to_token(self) -> String {
        format!("{}.{}.{}", self.is_unfinished, self.kept_from, self.serial)
    }

    fn top(is_unfinished: bool) -> Self {
        Self { is_unfinished, kept_from: i64::MAX, serial: i64::MAX }
    }
}

impl Conditions {
    /// Each `?` in `condition` stands for one of `values`.
    fn and(mut self, condition: &str, values: Vec<Value>) -> Self {
        let mut condition = condition.to_owned();
        for value in values {
            self.1.push(value);
            condition = condition.replacen('?', &format!("${}", self.1.len()), 1);
        }
        self.0.push(condition);
        self
    }
}

pub(crate) fn search(
    tx: &mut Transaction,
    search: &TaskSearch,
    after: Position,
) -> Result<TaskSummaries> {
    let size = match search.page_size {
        0 => DEFAULT_PAGE_SIZE,
        size => MAX_PAGE_SIZE.min(size as usize),
    };
    let mut found = Vec::new();
    if after.is_unfinished && search.until_micros == 0 {
        found = latest(tx, search, after, size + 1)?;
    }
    if found.len() <= size {
        found.extend(latest(tx, search, after.min(Position::top(false)), size + 1 - found.len())?);
    }
    let last = found.get(size - 1).filter(|_| found.len() > size);
    let next_page_token = last.map(|it| it.to_token()).unwrap_or_default();
    let serials: Vec<_> = found.iter().take(size).map(|it| it.serial).collect();
    let mut page = tasks::load(tx, "serial $any", serials.iter().map(|it| values![*it]).collect())?;
    page.sort_by_cached_key(|task| serials.iter().position(|it| *it == task.row.serial));
    Ok(TaskSummaries {
        tasks: page.iter().map(|it| summary(it, tx.now)).collect(),
        next_page_token,
    })
}

/// The first `count` tasks that come `after` a position, in the same part of the list.
fn latest(
    tx: &mut Transaction,
    search: &TaskSearch,
    after: Position,
    count: usize,
) -> Result<Vec<Position>> {
    let mut found: Vec<Position> = Vec::new();
    let (mut since, mut after) = (0, after);
    if !after.is_unfinished {
        since = search.since_micros;
        if search.until_micros != 0 {
            after = after.min(Position { kept_from: search.until_micros, serial: 0, ..after });
        }
    }
    for range in ranges(tx, search, after.is_unfinished)? {
        let Conditions(conditions, mut values) = range
            .and("kept_from >= ?", values![since])
            .and("(kept_from, serial) < (?, ?)", values![after.kept_from, after.serial]);
        values.push((count as i64).into());
        let query = format!(
            "SELECT kept_from, serial FROM tasks WHERE phase < 3 AND {}
                ORDER BY kept_from DESC, serial DESC LIMIT ${}",
            conditions.join(" AND "),
            values.len()
        );
        found.extend(tx.select(&query, values, |row| {
            Ok(Position { kept_from: row.int()?, serial: row.int()?, ..after })
        })?);
        found.sort_by_key(|it| Reverse(*it));
        found.truncate(count);
        since = found.get(count - 1).map_or(since, |last| last.kept_from);
    }
    Ok(found)
}

/// Conditions that each pick one range of an index. A column that is added to or joined with something
/// keeps the database from choosing another index for it.
fn ranges(
    tx: &mut Transaction,
    search: &TaskSearch,
    is_unfinished: bool,
) -> Result<Vec<Conditions>> {
    let is_wanted = |it: &Status| {
        it.has_ended() != is_unfinished
            && (search.states.is_empty() || search.states.contains(&it.state))
    };
    let states: Vec<_> = Status::each().filter(is_wanted).map(|it| i64::from(it.state)).collect();
    let (mut range, has_caller) = (Conditions::default(), !search.caller.is_empty());
    if has_caller {
        range = range.and("holder = ?", values![tx.keys.caller(&search.caller)]);
    }
    if !search.context.is_empty() {
        let [least, greatest] = tx.keys.context_range(&search.context);
        let of_context = "serial IN (SELECT serial FROM tasks WHERE context BETWEEN ? AND ?)";
        range = range.and(of_context, values![least, greatest]);
    } else if has_caller && !is_unfinished {
        range = range.and("phase > 1", vec![]);
    } else {
        let agents = recorded_agents(tx, &search.agent)?;
        let pairs =
            agents.iter().flat_map(|agent| states.iter().map(|state| values![&**agent, *state]));
        return Ok(pairs.map(|pair| range.clone().and("agent = ? AND state = ?", pair)).collect());
    }
    if !search.agent.is_empty() {
        range = range.and("agent || '' = ?", values![&*search.agent]);
    }
    let listed = states.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
    Ok(Vec::from_iter(
        (!states.is_empty()).then(|| range.and(&format!("state + 0 IN ({listed})"), vec![])),
    ))
}

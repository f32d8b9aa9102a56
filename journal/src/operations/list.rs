//! `ListTasks`.
//!
//! A scope's tasks fall into groups, one for each run of a replica and each state. A query picks
//! whole groups, whose sizes give the total, and a page merges the latest tasks of each. So the
//! work does not grow with the number of tasks, unless a context or a time has to be counted.

use std::cmp::Reverse;

use kynomesh_a2a::record::View;
use kynomesh_proto::journal::{ListQuery, Reader, TaskPage, Visibility, list_query::Of};

use super::{read, replicas, telling_headers};
use crate::{
    error::Result,
    keys::{Hash, Keys},
    sql::connection::{Row, values},
    store::{
        session::{Problem, Session},
        tasks,
        transaction::Transaction,
    },
};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 1000;
/// A page ends before the task that would take it past this, unless that is its first.
const MAX_PAGE_BYTES: i64 = 8 << 20;
const IN_GROUP: &str = "replica = $2 AND run = $3 AND state = $4 AND visibility = 3";

struct Group {
    replica: i64,
    run: i64,
    state: i64,
    tasks: i64,
    latest: i64,
}

/// A task's place in a list, which has the highest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    time: i64,
    serial: i64,
}

/// The tasks whose `column` is `key`, and whose status is not before `since`.
struct Selection {
    column: &'static str,
    key: Hash,
    since: i64,
}

/// None if the page token is not one of ours for this scope.
pub(crate) fn list_tasks(
    session: &mut Session,
    reader: &Reader,
    query: &ListQuery,
    view: View,
) -> Result<Option<TaskPage>, Problem> {
    let found = session.read(|tx| {
        let scope = tx.keys.scope(&reader.agent, &reader.scope);
        let Some(after) = read_token(tx.keys, &scope, &query.page_token) else { return Ok(None) };
        if telling_headers::bar(tx, reader)? {
            return Ok(Some(Default::default()));
        }
        let selection = Selection::new(tx.keys, scope, query);
        let groups = groups(tx, &selection, reader, query)?;
        let size = match query.page_size {
            0 => DEFAULT_PAGE_SIZE,
            size => MAX_PAGE_SIZE.min(size as usize),
        };
        let latest = merge(tx, &selection, &groups, after, size + 1)?;
        let page = &latest[..page_length(&latest, size)];
        let last = page.last().filter(|_| page.len() < latest.len());
        let token = last.map(|(last, _)| write_token(tx.keys, &scope, *last)).transpose()?;

        let serials = page.iter().map(|(position, _)| values![position.serial]).collect();
        let mut found = tasks::load(tx, "serial $any", serials)?;
        found.retain(|task| read::is_shown(task, reader, Visibility::Listed));
        found.sort_by_key(|task| Reverse((task.row.status_time, task.row.serial)));
        let total: i64 = groups.iter().map(|group| group.tasks).sum();
        Ok(Some((tasks::with_pieces(tx, found)?, token, total)))
    })?;
    Ok(found.map(|(tasks, token, total)| TaskPage {
        tasks: tasks.iter().filter_map(|task| read::write(task, &reader.agent, view)).collect(),
        next_page_token: token.unwrap_or_default(),
        total: total.cast_unsigned(),
    }))
}

impl Selection {
    fn new(keys: &Keys, scope: Hash, query: &ListQuery) -> Self {
        let since = if query.since_micros == 0 { i64::MIN } else { query.since_micros };
        if query.context.is_empty() {
            Self { column: "scope", key: scope, since }
        } else {
            Self { column: "context", key: keys.context(&scope, &query.context), since }
        }
    }
}

/// The groups that the query picks, the latest first.
fn groups(
    tx: &mut Transaction,
    selection: &Selection,
    reader: &Reader,
    query: &ListQuery,
) -> Result<Vec<Group>> {
    let &Selection { column, key, since } = selection;
    let sql = if query.context.is_empty() {
        "SELECT replica, run, state, tasks, latest FROM lists WHERE scope = $1"
    } else {
        "SELECT replica, run, state, count(*), max(status_time) FROM tasks
            WHERE context = $1 AND visibility = 3 GROUP BY replica, run, state"
    };
    let mut groups = tx.select(sql, values![key], |row| {
        let (replica, run, state) = (row.int()?, row.int()?, row.int()?);
        Ok(Group { replica, run, state, tasks: row.int()?, latest: row.int()? })
    })?;
    groups.retain(|it| {
        it.latest >= since && (query.state == 0 || it.state == i64::from(query.state))
    });
    match &query.of {
        Some(Of::Run(writer)) => {
            let replica = tx.keys.replica(&reader.agent, &writer.replica);
            let current = replicas::current_runs(tx, &reader.agent)?.remove(&replica);
            let first_live = writer.run.cast_signed().max(current.unwrap_or(0));
            groups.retain(|it| it.replica == replica && it.run >= first_live);
        }
        Some(Of::Gone(_)) => {
            let current = replicas::current_runs(tx, &reader.agent)?;
            groups.retain(|it| current.get(&it.replica).is_none_or(|run| it.run < *run));
        }
        Some(Of::All(_)) | None => {}
    }
    if query.since_micros != 0 {
        let sql = format!(
            "SELECT count(*) FROM tasks WHERE {column} = $1 AND {IN_GROUP} AND status_time >= $5"
        );
        for group in &mut groups {
            let values = values![key, group.replica, group.run, group.state, since];
            group.tasks = tx.select(&sql, values, Row::int)?.pop().unwrap_or(0);
        }
    }
    groups.sort_by_key(|group| Reverse(group.latest));
    Ok(groups)
}

/// The first `count` tasks that come `after` a position, with their sizes.
fn merge(
    tx: &mut Transaction,
    &Selection { column, key, mut since }: &Selection,
    groups: &[Group],
    after: Position,
    count: usize,
) -> Result<Vec<(Position, i64)>> {
    let sql = format!(
        "SELECT status_time, serial, bytes FROM tasks WHERE {column} = $1 AND {IN_GROUP}
            AND status_time >= $5 AND (status_time, serial) < ($6, $7)
            ORDER BY status_time DESC, serial DESC LIMIT $8"
    );
    let mut found = Vec::new();
    for &Group { replica, run, state, latest, .. } in groups {
        if latest < since {
            break;
        }
        let values =
            values![key, replica, run, state, since, after.time, after.serial, count as i64];
        let read =
            |row: &mut Row| Ok((Position { time: row.int()?, serial: row.int()? }, row.int()?));
        found.extend(tx.select(&sql, values, read)?);
        found.sort_by_key(|(position, _)| Reverse(*position));
        found.truncate(count);
        since = found.get(count - 1).map_or(since, |(last, _)| last.time);
    }
    Ok(found)
}

fn page_length(tasks: &[(Position, i64)], size: usize) -> usize {
    let mut total = 0;
    let fitting = tasks.iter().take(size).take_while(|(_, bytes)| {
        total += bytes;
        total <= MAX_PAGE_BYTES
    });
    fitting.count().max(1).min(tasks.len())
}

/// It is encrypted, since a serial tells how many tasks other callers have.
fn write_token(keys: &Keys, scope: &Hash, last: Position) -> Result<String> {
    let text = [last.time, last.serial].map(i64::to_be_bytes).concat();
    keys.seal(scope, text).map(hex::encode)
}

fn read_token(keys: &Keys, scope: &Hash, token: &str) -> Option<Position> {
    if token.is_empty() {
        return Some(Position { time: i64::MAX, serial: i64::MAX });
    }
    let text = keys.open(scope, hex::decode(token).ok()?).ok()?;
    let ([time, serial], []) = text.as_chunks() else { return None };
    Some(Position { time: i64::from_be_bytes(*time), serial: i64::from_be_bytes(*serial) })
}

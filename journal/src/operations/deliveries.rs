//! The queue of endings that webhooks have yet to take.

use kynomesh_proto::journal::WebhookChange;

use crate::{
    error::Result,
    keys::Hash,
    sql::connection::{Row, values},
    store::{
        counters::Count,
        session::SECOND,
        tasks::{self, Stored},
        transaction::Transaction,
    },
    task::pieces::WholeTask,
};

/// The pauses between them double from a second, so the last comes after about 17 minutes.
const MAX_ATTEMPTS: i64 = 11;
/// No other journal takes a delivery for this long. It is well above the timeout of an attempt.
const LEASE: i64 = 30 * SECOND;
const RESCHEDULE: &str = "UPDATE deliveries SET attempts = $2, due = $3 WHERE id = $1";

/// A row of the queue.
pub(crate) struct Attempt {
    id: Hash,
    task: Hash,
    pub(crate) agent: String,
    number: i64,
}

/// An attempt that this journal has to make.
pub(crate) struct Delivery {
    pub(crate) attempt: Attempt,
    pub(crate) webhook: WebhookChange,
    pub(crate) task: WholeTask,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// It was taken, or is no longer wanted.
    Done,
    Failed,
    /// Another attempt would fare no better.
    Hopeless,
}

pub(crate) fn is_due(tx: &mut Transaction) -> Result<bool> {
    Ok(!due(tx, 1)?.is_empty())
}

/// Takes up to `limit` deliveries that are due, until their tasks come to `max_bytes`.
pub(crate) fn take(tx: &mut Transaction, limit: i64, mut max_bytes: i64) -> Result<Vec<Delivery>> {
    let (mut taken, mut settled) = (Vec::new(), Vec::new());
    for attempt in due(tx, limit)? {
        if max_bytes <= 0 {
            break;
        }
        let Some(task) = tasks::load_by_id(tx, [attempt.task])?.remove(&attempt.task) else {
            settled.push((attempt, Verdict::Hopeless));
            continue;
        };
        let Some(webhook) = wanted_webhook(tx, &task, &attempt) else {
            settled.push((attempt, Verdict::Done));
            continue;
        };
        max_bytes -= task.row.bytes;
        let task = tasks::with_pieces(tx, vec![task])?.pop();
        taken.extend(task.map(|task| Delivery { attempt, webhook, task }));
    }
    let leases = taken.iter().map(|it| values![it.attempt.id, it.attempt.number, tx.now + LEASE]);
    tx.sql.execute(RESCHEDULE, leases.collect())?;
    settle(tx, &settled)?;
    Ok(taken)
}

pub(crate) fn settle(tx: &mut Transaction, attempts: &[(Attempt, Verdict)]) -> Result<()> {
    let (mut retried, mut over) = (Vec::new(), Vec::new());
    for (Attempt { id, agent, number, .. }, verdict) in attempts {
        if let Some(pause) = pause_after(*number, *verdict) {
            retried.push(values![*id, *number, tx.now + pause]);
        } else {
            tx.counters.add(agent, Count::Undelivered, i64::from(*verdict != Verdict::Done));
            over.push(values![*id]);
        }
    }
    tx.sql.execute(RESCHEDULE, retried)?;
    tx.sql.execute("DELETE FROM deliveries WHERE id $any", over)
}

/// None if there is to be no further attempt.
fn pause_after(attempt: i64, verdict: Verdict) -> Option<i64> {
    let is_retried = verdict == Verdict::Failed && (1..MAX_ATTEMPTS).contains(&attempt);
    is_retried.then(|| SECOND << (attempt - 1))
}

/// None if the webhook was removed, or the agent has since replaced the ending.
fn wanted_webhook(tx: &Transaction, task: &Stored, attempt: &Attempt) -> Option<WebhookChange> {
    task.details.progress.ending?;
    let is_it =
        |it: &&WebhookChange| tasks::delivery_id(tx.keys, &attempt.task, &it.id) == attempt.id;
    task.details.webhooks.iter().find(is_it).cloned()
}

fn due(tx: &mut Transaction, limit: i64) -> Result<Vec<Attempt>> {
    let query =
        "SELECT id, task, agent, attempts FROM deliveries WHERE due <= $1 ORDER BY due LIMIT $2";
    tx.select(query, values![tx.now, limit], |row: &mut Row| {
        Ok(Attempt {
            id: row.hash()?,
            task: row.hash()?,
            agent: row.text()?,
            number: row.int()? + 1,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_delivery_backs_off_and_is_given_up_in_the_end() {
        let pauses: Vec<_> = (1..).map_while(|it| pause_after(it, Verdict::Failed)).collect();
        assert_eq!(pauses, [1, 2, 4, 8, 16, 32, 64, 128, 256, 512].map(|it| it * SECOND));
        assert_eq!(pause_after(1, Verdict::Hopeless), None);
    }
}

//! What the journal does unasked: it ends tasks, removes expired ones, and keeps within its size.

use super::{deduplicate, deliveries, eviction, replicas};
use crate::{
    error::Result,
    sql::connection::values,
    store::{
        first_sends,
        session::{self, Problem, SECOND, Session},
        task_row::TaskRow,
        tasks,
        transaction::Transaction,
    },
    task::record::Cause,
};

/// A longer pause between two rounds shows that the process was frozen or its store blocked.
const MAX_PAUSE: i64 = 3 * SECOND;

/// Knows since when brokers have been able to reach the store through this journal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Hearing {
    since: i64,
    last_round: i64,
}

/// What is left after a round.
#[derive(Default)]
pub(crate) struct Left {
    pub(crate) has_more_work: bool,
    pub(crate) has_deliveries: bool,
}

impl Hearing {
    fn note_round(&mut self, now: i64, failed_at: i64) {
        let was_deaf = !(0..=MAX_PAUSE).contains(&(now - self.last_round));
        self.since = if was_deaf { now } else { self.since.max(failed_at).min(now) };
        self.last_round = now;
    }
}

/// Does a bounded part of what is due, so that writes get their turn. At rest it only reads.
pub(crate) fn round(session: &mut Session, hearing: &mut Hearing) -> Result<Left, Problem> {
    let now = session::now();
    hearing.note_round(now, session.failed_at);
    let (has_gone, has_expired, is_over, has_deliveries) = session.read(|tx| {
        let has_gone = replicas::find_gone(tx, now, hearing.since)?.is_some();
        let has_expired = !expired(tx, 1)?.is_empty() || !deduplicate::expired(tx, 1)?.is_empty();
        Ok((has_gone, has_expired, tx.free_bytes()? < 0, deliveries::is_due(tx)?))
    })?;
    let mut has_more_work = has_gone;
    if has_expired {
        has_more_work |= session.write(|tx| {
            let rows = expired(tx, tx.limits.rows)?;
            tasks::delete(tx, &rows)?;
            let keys = deduplicate::expired(tx, tx.limits.rows - rows.len() as i64)?;
            first_sends::delete(tx, keys.iter())?;
            Ok((rows.len() + keys.len()) as i64 == tx.limits.rows)
        })?;
    } else if is_over {
        has_more_work |= session.write(|tx| {
            let free = tx.free_bytes()?;
            Ok(free < 0 && eviction::evict(tx, -free)?)
        })?;
    }
    if has_gone {
        session.write(|tx| match replicas::find_gone(tx, now, hearing.since)? {
            Some(replica) => replicas::end_some_tasks(tx, replica, i64::MAX, Cause::Silence),
            None => Ok(true),
        })?;
    }
    has_more_work |= session.shrink()?;
    Ok(Left { has_more_work, has_deliveries })
}

fn expired(tx: &mut Transaction, limit: i64) -> Result<Vec<TaskRow>> {
    let oldest_kept = tx.now.saturating_sub(tx.limits.retention_micros);
    let condition = "phase > 0 AND kept_from < $1 ORDER BY kept_from LIMIT $2";
    tasks::load_rows(tx, condition, values![oldest_kept, limit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hearing_starts_again_after_a_start_a_freeze_a_failure_or_a_step_of_the_clock() {
        let mut hearing = Hearing::default();
        for (now, failed_at, since) in [
            (100, 0, 100),
            (101, 0, 100),
            (110, 0, 110),
            (112, 111, 111),
            (113, 111, 111),
            (50, 111, 50),
        ] {
            hearing.note_round(now * SECOND, failed_at * SECOND);
            assert_eq!(hearing.since, since * SECOND, "at {now}");
        }
    }
}

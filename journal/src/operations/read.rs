//! `FindTask` and `ListUnfinished`.

use bytes::Bytes;
use kynomesh_a2a::record::View;
use kynomesh_proto::journal::{
    FoundTask, Reader, Sender, UnfinishedTask, UnfinishedTasks, Visibility, Writer,
};
use prost::Message;
use tracing::warn;

use super::telling_headers;
use crate::{
    error::Result,
    settings::MAX_MESSAGE_BYTES,
    sql::connection::values,
    store::{
        session::{Problem, Session},
        tasks::{self, Stored},
        transaction::Transaction,
    },
    task::pieces::WholeTask,
};

const MAX_UNFINISHED: usize = 50_000;
/// How many of them are read at a time.
const STEP: i64 = 500;

pub(crate) fn find_task(
    session: &mut Session,
    reader: &Reader,
    id: &[u8],
    view: View,
) -> Result<FoundTask, Problem> {
    let found = session.read(|tx| {
        let id = tx.keys.task(&reader.agent, id);
        let task = tasks::load_by_id(tx, [id])?.remove(&id);
        match task.filter(|task| is_shown(task, reader, Visibility::Readable)) {
            Some(task) if !telling_headers::bar(tx, reader)? => tasks::with_pieces(tx, vec![task]),
            _ => Ok(vec![]),
        }
    })?;
    let shown = found.into_iter().find_map(|whole| {
        let (task, details) = (write(&whole, &reader.agent, view)?, whole.details);
        let has_ended = details.progress.has_ended();
        Some(FoundTask { task, has_ended, replica: details.replica, run: details.run })
    });
    Ok(shown.unwrap_or_default())
}

/// Decided by the encrypted details, so that an altered column shows nothing.
pub(crate) fn is_shown(task: &Stored, reader: &Reader, needed: Visibility) -> bool {
    task.details.sender.scope == reader.scope && task.details.shown_as() >= needed
}

/// None if the pieces do not make a task.
pub(crate) fn write(task: &WholeTask, agent: &str, view: View) -> Option<Bytes> {
    // The cause may quote the task, so it is not logged.
    task.write(view).inspect_err(|_| warn!(agent, "a task's record cannot be decoded")).ok()
}

pub(crate) fn list_unfinished(tx: &mut Transaction, writer: &Writer) -> Result<UnfinishedTasks> {
    let replica = tx.keys.replica(&writer.agent, &writer.replica);
    let condition = "replica = $1 AND phase < 2 AND serial < $2 ORDER BY serial DESC LIMIT $3";
    let (mut tasks, mut bytes, mut before) = (Vec::new(), 0, i64::MAX);
    loop {
        let found = tasks::load(tx, condition, vec![values![replica, before, STEP]])?;
        let is_last = (found.len() as i64) < STEP;
        for Stored { row, details } in found {
            let task = UnfinishedTask {
                is_waiting: details.progress.status().is_waiting(),
                task: details.id,
                context: details.context,
                sender: Some(Sender {
                    lineage: details.work.sends.last().cloned(),
                    ..details.sender
                }),
                visibility: details.visibility,
            };
            (bytes, before) = (bytes + task.encoded_len() + 8, row.serial);
            if tasks.len() == MAX_UNFINISHED || bytes > MAX_MESSAGE_BYTES {
                return Ok(UnfinishedTasks { tasks });
            }
            tasks.push(task);
        }
        if is_last {
            return Ok(UnfinishedTasks { tasks });
        }
    }
}

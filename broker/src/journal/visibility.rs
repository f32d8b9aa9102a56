//! Finds out whether the agent shows a task to a caller who has no more than the journal compares.
//!
//! "Task not found" is also how an agent denies another user. If it tells users apart by something
//! that the journal does not compare, the journal could show one user's task to another.

use kynomesh_proto::journal::Visibility;

use crate::queries::{Answer, Asker, Detail, Replay, TaskQuery};

pub(super) enum Check {
    Done(Visibility),
    /// It shows the task only to a caller who also has one of the unknown values.
    NeedsUnknown,
    /// It does not show the task even to its sender. It may have yet to store it, or store none.
    NeverShown,
    Failed,
}

pub(super) async fn check(asker: &Asker, query: &TaskQuery, task: &[u8], context: &[u8]) -> Check {
    let shows = async |replay| match asker.get_task(query, task, Detail::State, replay).await {
        Answer::Shown { .. } => Some(true),
        Answer::NotFound | Answer::Refused => Some(false),
        Answer::Failed | Answer::Unreachable => None,
    };
    let checking = async {
        // In this order, a task that is stored between the two questions gives no false result.
        if query.credentials.has_unknown() && !shows(Replay::All).await? {
            return Some(Check::NeverShown);
        }
        Some(match shows(Replay::Compared).await? {
            true if asker.lists(query, task, context).await? => Check::Done(Visibility::Listed),
            true => Check::Done(Visibility::Readable),
            // An agent that has just restarted shows the task to nobody.
            false if query.credentials.has_unknown() && shows(Replay::All).await? => {
                Check::NeedsUnknown
            }
            false => Check::NeverShown,
        })
    };
    checking.await.unwrap_or(Check::Failed)
}

//! Asks the agent to cancel tasks, each with its sender's credentials.

use std::{rc::Rc, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::sleep;
use tracing::warn;

use super::{
    handle::Journal,
    recorder::{Inquiry, Recorder},
};
use crate::queries::{Answer, Asker};

/// An agent may answer only once the task has stopped.
const AT_ONCE: usize = 64;
const TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(300);

/// Runs for the life of the broker.
pub(crate) async fn cancel_due_tasks(journal: Arc<Journal>, asker: Rc<Asker>) {
    let due = stream::unfold((), async |()| {
        loop {
            match journal.with_recorder(Recorder::next_to_cancel) {
                Some(task) => return Some((task, ())),
                None => journal.has_due_cancel.notified().await,
            }
        }
    });
    due.for_each_concurrent(AT_ONCE, |task| cancel(&journal, &asker, task)).await;
}

async fn cancel(journal: &Journal, asker: &Asker, task: Inquiry) {
    for _ in 0..TRIES {
        let answer = asker.cancel_task(&task.query, &task.task).await;
        if let Answer::Shown { .. } = answer {
            journal.add_answer(&task, &answer);
            return;
        }
        // It may have named the task and have yet to store it, or have just finished it.
        sleep(RETRY_PAUSE).await;
        if !journal.is_open(&task.task) {
            return;
        }
    }
    warn!(
        "the agent has not canceled a task; it may offer no CancelTask, or the sender's credential has expired"
    );
}

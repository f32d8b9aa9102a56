//! Asks the agent for what no reply has shown: a task as a whole, and who may read it.

use std::{
    rc::Rc,
    sync::{Arc, Once},
    time::Duration,
};

use bytes::Bytes;
use tokio::{task, time::sleep};
use tracing::warn;

use super::{
    handle::Journal,
    recorder::Recorder,
    visibility::{Check, check},
};
use crate::{
    config::limits,
    queries::{Asker, Detail, Replay},
};

const FETCHERS: usize = 4;
/// After the first failure. It doubles with every second one.
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const ROOM_PERIOD: Duration = Duration::from_millis(100);

/// They run on this thread for the life of the broker.
pub(crate) fn spawn_fetchers(journal: &Arc<Journal>, asker: &Rc<Asker>) {
    for _ in 0..FETCHERS {
        task::spawn_local(fetch_due_tasks(journal.clone(), asker.clone()));
    }
}

async fn fetch_due_tasks(journal: Arc<Journal>, asker: Rc<Asker>) {
    loop {
        let Some(task) = journal.with_recorder(Recorder::begin_fetch) else {
            journal.has_due_task.notified().await;
            continue;
        };
        if journal.with_recorder(|it| it.has_due_task()) {
            journal.has_due_task.notify_one();
        }
        fetch(&journal, &asker, &task).await;
        if let Some(failures) = journal.with_recorder(|it| it.end_fetch(&task)) {
            let journal = journal.clone();
            task::spawn_local(async move {
                sleep(RETRY_PAUSE * (1 << (failures / 2))).await;
                journal.with_recorder(|it| it.fetch_again(&task));
            });
        }
    }
}

async fn fetch(journal: &Journal, asker: &Asker, task: &Bytes) {
    while journal.buffered_bytes() > limits::JOURNAL_BUFFER_BYTES / 2 {
        sleep(ROOM_PERIOD).await;
    }
    if let Some(asked) = journal.with_recorder(|it| it.inquiry_to_check(task)) {
        let result = check(asker, &asked.query, task, &asked.context).await;
        if matches!(result, Check::NeedsUnknown) {
            warn_once(asked.query.credentials.unknown_headers());
        }
        journal.with_recorder(|it| it.add_check(&asked, result));
    }
    if let Some(asked) = journal.with_recorder(|it| it.inquiry_to_fetch(task)) {
        let answer = asker.get_task(&asked.query, task, Detail::WholeTask, Replay::All).await;
        journal.add_answer(&asked, &answer);
    }
}

fn warn_once(headers: Vec<String>) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        warn!(
            headers = headers.join(","),
            "the agent tells callers apart by one of these headers, or by the query, so the journal \
             hides their tasks; name it in journal.credentialHeaders, or with --credential-header"
        );
    });
}

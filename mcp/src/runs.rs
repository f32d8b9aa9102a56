//! The calls to agents that are under way. Each outlasts the tool call that began it, so that no
//! stream is dropped and no answer is lost while the host is not waiting.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use kynomesh_a2a::client::{Call, UserMessage};
use kynomesh_client::{Client, Progress, Reply};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{report::Report, user::User};

const MAX_RUNS: usize = 256;
/// A run that nobody has waited for in this time is dropped. Its task can still be polled.
const IDLE_TIME: Duration = Duration::from_secs(15 * 60);

/// What a run begins with.
pub(crate) enum Start {
    Send(UserMessage),
    Poll(Progress),
    Cancel(Progress),
}

/// The call ends when the last copy of this is dropped.
pub(crate) struct Run {
    pub(crate) id: String,
    pub(crate) report: watch::Receiver<Report>,
    user: User,
    _call: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub(crate) struct Runs(Mutex<HashMap<String, (Arc<Run>, Instant)>>);

impl Runs {
    pub(crate) fn new() -> Arc<Self> {
        let runs = Arc::default();
        tokio::spawn(drop_idle_runs(Arc::clone(&runs)));
        runs
    }

    pub(crate) fn start(&self, client: Client, user: &User, start: Start) -> Result<Arc<Run>> {
        let mut runs = self.0.lock();
        let has_room = runs.len() < MAX_RUNS || matches!(start, Start::Cancel(_));
        ensure!(has_room, "{MAX_RUNS} tasks are under way already; wait for some, or cancel them");
        let known = match &start {
            Start::Send(UserMessage { task, context, .. }) => {
                Progress { task: task.clone(), context: context.clone(), ..Progress::default() }
            }
            Start::Poll(known) | Start::Cancel(known) => known.clone(),
        };
        let (updates, report) = watch::channel(Report::new(known));
        let call = AbortOnDropHandle::new(tokio::spawn(follow(client, start, updates)));
        let run = Arc::new(Run {
            id: format!("{:016x}", fastrand::u64(..)),
            report,
            user: user.clone(),
            _call: call,
        });
        runs.insert(run.id.clone(), (run.clone(), Instant::now()));
        Ok(run)
    }

    /// Another user's run is not found. That user has to ask the agent, which knows whose a task is.
    pub(crate) fn find(&self, id: &str, user: &User) -> Option<Arc<Run>> {
        let mut runs = self.0.lock();
        let (run, last_found) = runs.get_mut(id).filter(|(run, _)| run.user == *user)?;
        *last_found = Instant::now();
        Some(run.clone())
    }

    pub(crate) fn remove(&self, run: &Run) {
        self.0.lock().remove(&run.id);
    }
}

async fn drop_idle_runs(runs: Arc<Runs>) {
    loop {
        let is_waited_for = |run: &Arc<Run>| Arc::strong_count(run) > 1;
        runs.0
            .lock()
            .retain(|_, (run, last_found)| is_waited_for(run) || last_found.elapsed() < IDLE_TIME);
        sleep(IDLE_TIME / 10).await;
    }
}

async fn follow(client: Client, start: Start, report: watch::Sender<Report>) {
    let call = match &start {
        Start::Send(message) if client.can_stream => Call::Stream(message),
        // With its task's id at once, it can be cancelled. But the first reply to an answer may
        // show the task as it was, still asking, so an answer waits for its result.
        Start::Send(message) if message.task.is_empty() => Call::Start(message),
        Start::Send(message) => Call::Send(message),
        Start::Poll(known) => Call::GetTask(&known.task),
        Start::Cancel(known) => Call::Cancel(&known.task),
    };
    let known = report.borrow().progress.clone();
    let on_reply = |Reply { event, is_old, progress, .. }: Reply| {
        report.send_modify(|report| {
            report.progress = progress.clone();
            if !is_old {
                report.add(event);
            }
        });
        Ok(())
    };
    let error = client.follow(call, known, on_reply).await.err().map(|error| format!("{error:#}"));
    report.send_modify(|report| (report.is_final, report.error) = (true, error));
}

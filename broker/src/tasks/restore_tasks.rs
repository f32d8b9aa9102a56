//! A broker that has restarted learns what its agent still has: from `ListTasks`, and from the journal.

use std::{rc::Rc, time::Duration};

use kynomesh_a2a::{
    Binding, Ids,
    limits::LIST_BYTES,
    list::{own_list_request, read_page, summarize_task},
    scan::Outcome,
};
use tokio::{task, time::timeout};
use tracing::{info, warn};

use super::{
    id_hash::IdHash,
    replica_tasks::ReplicaTasks,
    task_poller::{RunningTask, TaskPoller},
};
use crate::{
    discovery::Discovery,
    load::WorkTimer,
    net::Fault,
    queries::Asker,
    upstream::{AgentClient, own_request},
};

/// Until the listing ends, no replica can take a new context. So it is cut short after this time.
const LIST_TIME: Duration = Duration::from_secs(5);

/// A drain waits so long for the journal to say which tasks still run.
const RESUME_TIME: Duration = Duration::from_secs(2);

pub(crate) async fn restore_tasks(poller: Rc<TaskPoller>) {
    let (tasks, Asker { agent, discovery, .. }) = (&poller.tasks, &*poller.asker);
    if tasks.is_restart && restore_from_list(tasks, discovery, agent).await == 0 {
        tasks.journal.iter().for_each(|it| it.set_continues_earlier_runs(false));
    }
    tasks.restored.cancel();
    let resuming = task::spawn_local(follow_unfinished(poller.clone()));
    let _ = timeout(RESUME_TIME, resuming).await;
    tasks.resumed.cancel();
}

/// Returns how many tasks the agent is known to have.
async fn restore_from_list(
    tasks: &ReplicaTasks,
    discovery: &Discovery,
    agent: &AgentClient,
) -> usize {
    discovery.refresh_card().await;
    if discovery.view().is_absent {
        return 0;
    }
    let listed = timeout(LIST_TIME, list_all(tasks, discovery, agent)).await.ok().flatten();
    match listed {
        Some(tasks) => info!(tasks, "found the agent's tasks again after a restart"),
        None => warn!(
            "cannot list all of the agent's tasks after a restart; a call that names a task still finds it, and one that names only a context may not"
        ),
    }
    listed.unwrap_or(0)
}

/// Follows each task that the journal has as unfinished, as the earlier broker did.
async fn follow_unfinished(poller: Rc<TaskPoller>) {
    let (tasks, Some(journal)) = (&poller.tasks, &poller.tasks.journal) else { return };
    let unfinished = journal.resume().await;
    if unfinished.is_empty() || tasks.check_for_crash(&poller.asker.discovery).await {
        return;
    }
    // The journal may have been so slow that a promise was made without these.
    tasks.promise.withdraw();
    for (asked, is_waiting) in unfinished {
        let ids = Ids { task: asked.task.into(), context: asked.context.into() };
        let (task, context) = (IdHash::of_task(&ids.task), tasks.hash_context(&ids.context));
        [task, context].into_iter().flatten().for_each(|id| tasks.table.own(id));
        match task {
            Some(task) if is_waiting => tasks.table.restore_waiting(task, context),
            _ => {
                let timer = Some(WorkTimer::start(&poller.meter));
                let (query, counter, trial_call) = (asked.query, None, None);
                poller.clone().spawn(RunningTask {
                    ids,
                    query,
                    timer,
                    counter,
                    trial_call,
                    _send: None,
                });
            }
        }
    }
}

/// Returns how many tasks the agent has listed, unless it has refused.
async fn list_all(
    tasks: &ReplicaTasks,
    discovery: &Discovery,
    agent: &AgentClient,
) -> Option<usize> {
    let (table, address) = (&tasks.table, discovery.grpc_address());
    let (binding, path) = discovery.endpoint_of_latest_version()?;
    let (mut token, mut count) = (String::new(), 0);
    loop {
        let request =
            own_request(own_list_request(binding, &path, &token, serde_json::Value::Null)?);
        let reply = match binding {
            Binding::Grpc => agent.grpc.send(&address, request).await,
            _ => agent.http.send(request).await,
        };
        let reply = reply.ok().filter(|reply| reply.status().is_success())?;
        let (body, _) = reply.into_body().read_whole(LIST_BYTES, Fault::ListTooLarge).await.ok()?;
        let page = read_page(binding, &body)?;
        for summary in page.tasks().map(|task| summarize_task(binding, task)) {
            let (task, context) =
                (IdHash::of_task(&summary.ids.task)?, tasks.hash_context(&summary.ids.context));
            table.own(task);
            // When it was last used is not known, so its hold begins again.
            context.into_iter().for_each(|context| table.use_context(context));
            if matches!(summary.outcome, Outcome::Running | Outcome::Interrupted) {
                table.restore_waiting(task, context);
            }
            count += 1;
        }
        token = page.next_token().to_owned();
        if token.is_empty() {
            return Some(count);
        }
    }
}

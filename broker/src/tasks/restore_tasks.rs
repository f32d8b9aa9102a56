//! After a broker was killed, its successor learns from `ListTasks` what the agent still has.

use std::{sync::Arc, time::Duration};

use kynomesh_a2a::{
    Binding,
    limits::LIST_BYTES,
    list::{own_list_request, read_page, summarize_task},
    scan::Outcome,
};
use tokio::time::timeout;
use tracing::{info, warn};

use super::{id_hash::IdHash, replica_tasks::ReplicaTasks};
use crate::{
    discovery::Discovery,
    net::Fault,
    upstream::{AgentClient, own_request},
};

/// Until the listing ends, no replica can take a new context. So it is cut short after this time.
const LIST_TIME: Duration = Duration::from_secs(5);

pub(crate) async fn restore_tasks(
    tasks: Arc<ReplicaTasks>,
    discovery: Arc<Discovery>,
    agent: AgentClient,
) {
    if tasks.restored.is_cancelled() {
        return;
    }
    let _restored = tasks.restored.clone().drop_guard();
    discovery.refresh_card().await;
    if discovery.view().is_absent {
        return;
    }
    match timeout(LIST_TIME, list_all(&tasks, &discovery, &agent)).await {
        Ok(Some(tasks)) => info!(tasks, "found the agent's tasks again after a restart"),
        _ => warn!(
            "cannot list all of the agent's tasks after a restart; a call that names a task still finds it, and one that names only a context may not"
        ),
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
            [Some(task), context].into_iter().flatten().for_each(|id| table.own(id));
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

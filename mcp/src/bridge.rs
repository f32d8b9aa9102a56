//! Answers a host's requests: for the list of tools, and to call one.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use kynomesh_client::Progress;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
        ServerConfig, SubscriptionFilter,
    },
    service::{NotificationContext, RequestContext, SubscriptionContext},
};
use tokio::time::{Instant, timeout, timeout_at};

use crate::{
    agents::{Address, Agent, Agents},
    handle::Handle,
    result,
    runs::{Run, Runs, Start},
    tools::{self, Arguments, CANCEL, WAIT},
    user::User,
};

type Host = RequestContext<RoleServer>;

/// How soon a session that has ended is forgotten.
const SESSION_CHECK_PERIOD: Duration = Duration::from_secs(30);

/// All sessions share one.
#[derive(Clone)]
pub struct Bridge {
    agents: Arc<Agents>,
    runs: Arc<Runs>,
    /// How long a tool call waits for its task.
    wait: Duration,
}

impl ServerHandler for Bridge {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
        .with_server_info(Implementation::new("kynomesh", env!("CARGO_PKG_VERSION")))
    }

    /// For hosts that keep a session.
    async fn on_initialized(
        &self,
        NotificationContext { peer, .. }: NotificationContext<RoleServer>,
    ) {
        let mut latecomers = self.agents.watch_latecomers();
        tokio::spawn(async move {
            while !peer.is_transport_closed() {
                if timeout(SESSION_CHECK_PERIOD, latecomers.changed())
                    .await
                    .is_ok_and(|it| it.is_ok())
                {
                    let _ = peer.notify_tool_list_changed().await;
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    /// For hosts that have none.
    async fn listen(&self, subscription: SubscriptionContext) -> Result<(), ErrorData> {
        let mut latecomers = self.agents.watch_latecomers();
        let notifying = async {
            while latecomers.changed().await.is_ok() {
                let _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            () = notifying => {}
            () = subscription.cancelled() => {}
        }
        Ok(())
    }

    /// It never fails, since a host would then give up on the agents that have yet to start.
    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Host,
    ) -> Result<ListToolsResult, ErrorData> {
        let agents = self.agents.list().await;
        let tools = agents.into_iter().map(|agent| agent.tool).chain(tools::for_tasks());
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    /// What the model can mend or should report is a tool error. Only an unknown tool is one of MCP's.
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        host: Host,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = self.answer(&call.name, call.arguments.unwrap_or_default(), &host).await;
        match result {
            Ok(Some(result)) => Ok(result.into()),
            Ok(None) => {
                Err(ErrorData::invalid_params(format!("there is no tool {:.64}", call.name), None))
            }
            Err(error) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]).into())
            }
        }
    }
}

impl Bridge {
    /// Offers the agent at each address. A tool call waits for its task for `wait`.
    pub fn new(agents: Vec<Address>, wait: Duration) -> Self {
        Self { agents: Arc::new(Agents::new(agents)), runs: Runs::new(), wait }
    }

    pub(crate) fn passes_credentials(&self) -> bool {
        self.agents.take_hosts_credentials()
    }

    /// Returns nothing if there is no such tool.
    async fn answer(
        &self,
        tool: &str,
        arguments: serde_json::Map<String, serde_json::Value>,
        host: &Host,
    ) -> Result<Option<CallToolResult>> {
        let (deadline, arguments) = (Instant::now() + self.wait, Arguments::parse(arguments)?);
        let request = host.extensions.get().filter(|_| self.passes_credentials());
        let user = &request.map(User::of).unwrap_or_default();
        let handle: Option<Handle> = arguments.handle().map(str::parse).transpose()?;
        let (agent, run) = if [WAIT, CANCEL].contains(&tool) {
            let handle = handle.context("give the handle from the agent's last result")?;
            let agent = self.agents.find(|it| it.id == handle.agent).await?;
            let agent = agent.context("this handle is of no agent that is offered here")?;
            let run = if tool == WAIT {
                Some(self.resume(&agent, user, handle)?)
            } else {
                self.cancel(&agent, user, handle)?
            };
            let Some(run) = run else {
                let text =
                    "The call is closed. The agent had named no task, so it may go on working.";
                return Ok(Some(CallToolResult::success(vec![ContentBlock::text(text)])));
            };
            (agent, run)
        } else {
            let Some(agent) = self.agents.find(|it| it.tool.name == tool).await? else {
                return Ok(None);
            };
            let run = self.send(&agent, user, arguments, handle)?;
            (agent, run)
        };
        let waiting = host.ct.run_until_cancelled(timeout_at(deadline, relay_progress(&run, host)));
        // The host has given up before it got a handle, so nobody could ever collect or cancel the task.
        if waiting.await.is_none() && agent.tool.name == tool {
            let orphan = Handle { run: run.id.clone(), ..Handle::default() };
            if let Some(cancel) = self.cancel(&agent, user, orphan)? {
                let _ = timeout_at(
                    Instant::now() + self.wait,
                    cancel.report.clone().wait_for(|it| it.is_final),
                )
                .await;
                self.runs.remove(&cancel);
            }
        }
        let report = run.report.borrow();
        if report.is_final && !host.ct.is_cancelled() {
            self.runs.remove(&run);
        }
        Ok(Some(result::of_report(&report, &agent, &run.id, tool == CANCEL)))
    }

    fn send(
        &self,
        agent: &Agent,
        user: &User,
        arguments: Arguments,
        handle: Option<Handle>,
    ) -> Result<Arc<Run>> {
        let mut message = arguments.into_message()?;
        if let Some(Handle { agent: id, context, task, .. }) = handle {
            ensure!(id == agent.id, "this handle is of another agent; leave it out");
            (message.context, message.task) = (context, task);
        }
        self.runs.start(agent.client_for(user), user, Start::Send(message))
    }

    fn resume(&self, agent: &Agent, user: &User, handle: Handle) -> Result<Arc<Run>> {
        match self.runs.find(&handle.run, user) {
            Some(run) => Ok(run),
            None => self.runs.start(agent.client_for(user), user, Start::Poll(task_of(handle)?)),
        }
    }

    /// Returns nothing if there was only a call to close, since the agent has yet to name a task.
    fn cancel(&self, agent: &Agent, user: &User, handle: Handle) -> Result<Option<Arc<Run>>> {
        let known = match self.runs.find(&handle.run, user) {
            Some(run) => {
                self.runs.remove(&run);
                Progress { outcome: Default::default(), ..run.report.borrow().progress.clone() }
            }
            None => task_of(handle)?,
        };
        let has_task = !known.task.is_empty();
        has_task
            .then(|| self.runs.start(agent.client_for(user), user, Start::Cancel(known)))
            .transpose()
    }
}

fn task_of(Handle { context, task, .. }: Handle) -> Result<Progress> {
    ensure!(!task.is_empty(), "this handle has no task that is under way; its result was the last");
    Ok(Progress { task, context, ..Progress::default() })
}

/// Tells the host of each status update, until the run has ended.
async fn relay_progress(run: &Run, host: &Host) {
    let (mut report, mut last) = (run.report.clone(), 0);
    loop {
        let (updates, is_final) = {
            let report = report.borrow_and_update();
            (report.updates_after(last), report.is_final)
        };
        for (number, line) in updates {
            last = number;
            if let Some(token) = host.meta.get_progress_token() {
                let progress =
                    ProgressNotificationParam::new(token, number.into()).with_message(line);
                // A host that has gone learns of that by itself.
                let _ = host.peer.notify_progress(progress).await;
            }
        }
        if is_final || report.changed().await.is_err() {
            return;
        }
    }
}

//! Whom `kynomesh tasks` asks.

use std::time::Duration;

use anyhow::{Result, ensure};
use kynomesh_a2a::client::Call;
use kynomesh_client::Client;
use kynomesh_operator::{Filter, Operator, TaskDetails, TaskSummary};
use tokio::time::{Instant, sleep};

use super::caller;

const POLL_PERIOD: Duration = Duration::from_millis(500);
/// A broker hears of an order within two seconds, and an agent may take a while to stop.
const CANCEL_TIME: Duration = Duration::from_secs(15);

pub(crate) enum Source {
    /// One agent, which shows what it would show any such caller.
    Agent(Box<Client>),
    /// A set's journal. It has the name of the agent that is meant, or an empty one.
    Journal(Operator, String),
}

impl Source {
    /// At most `limit` tasks, and whether there are more.
    pub(crate) async fn list(
        &self,
        filter: &Filter,
        limit: usize,
    ) -> Result<(Vec<TaskSummary>, bool)> {
        let (mut tasks, mut token) = (Vec::new(), String::new());
        let size = limit.try_into().unwrap_or(u32::MAX);
        loop {
            let page = match self {
                Self::Agent(client) => caller::search(client, filter, size, &token).await?,
                Self::Journal(operator, _) => operator.search(filter, size, &token).await?,
            };
            tasks.extend(page.tasks);
            token = page.next_page_token;
            if tasks.len() >= limit || token.is_empty() {
                let has_more = tasks.len() > limit || !token.is_empty();
                tasks.truncate(limit);
                return Ok((tasks, has_more));
            }
        }
    }

    pub(crate) async fn read(&self, id: &str) -> Result<TaskDetails> {
        match self {
            Self::Agent(client) => caller::ask(client, Call::GetTask(id)).await,
            Self::Journal(operator, agent) => Ok(operator.read(agent, id).await?),
        }
    }

    /// Gives each state of a task to `show`, until it has ended or waits for its caller. It polls,
    /// since with some SDKs a subscriber changes what the agent stores.
    pub(crate) async fn follow(
        &self,
        id: &str,
        mut show: impl FnMut(&TaskDetails) -> Result<()>,
    ) -> Result<TaskDetails> {
        let mut last = None;
        loop {
            let now = self.read(id).await?;
            if last.as_ref() != Some(&now.task) {
                show(&now)?;
            }
            if now.summary.status().has_ended() || now.summary.status().is_waiting() {
                return Ok(now);
            }
            last = Some(now.task);
            sleep(POLL_PERIOD).await;
        }
    }

    /// Returns the task once it has ended, which may be in another way.
    pub(crate) async fn cancel(&self, id: &str) -> Result<TaskSummary> {
        let deadline = Instant::now() + CANCEL_TIME;
        let mut task = match self {
            Self::Agent(client) => caller::ask(client, Call::Cancel(id)).await?.summary,
            Self::Journal(operator, agent) => operator.order_cancel(agent, id).await?,
        };
        while !task.status().has_ended() {
            ensure!(
                Instant::now() < deadline,
                "the task is still {} after {} s; the log of its agent or its broker may say why",
                task.state,
                CANCEL_TIME.as_secs()
            );
            sleep(POLL_PERIOD / 2).await;
            task = self.read(id).await?.summary;
        }
        Ok(task)
    }
}

//! The operator's calls to the journal.

use std::{error::Error, time::Duration};

use kynomesh_proto::journal::{
    Erasure, TaskName, TaskSearch, erasure::Of, operator_client::OperatorClient,
};
use kynomesh_trust::root_cause;
use serde::Serialize;
use serde_json::Value;
use tokio::time::timeout;
use tonic::{Code, Response, Status, transport::Channel};

use crate::{
    filter::Filter,
    summary::TaskSummary,
    tree::{self, TreeRow},
};

const CALL_TIME: Duration = Duration::from_secs(30);
/// A task of the largest size that the journal keeps is larger still as JSON.
const MAX_REPLY_BYTES: usize = 256 << 20;

/// A connection to a set's journal, with the operator's certificate.
#[derive(Clone)]
pub struct Operator(OperatorClient<Channel>);

/// Why a call has failed.
#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    /// The name fits no task.
    #[error("the journal has no such task; a blocking send's task is recorded only once it stops")]
    NotFound,
    /// The call would fail again.
    #[error("{0}")]
    BadRequest(String),
    /// It may work later.
    #[error("cannot ask the journal: {0}")]
    Unavailable(String),
}

/// Some tasks of a list.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    /// The tasks.
    pub tasks: Vec<TaskSummary>,
    /// Empty on the last page.
    pub next_page_token: String,
}

/// All that is known of one task.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskDetails {
    /// As in a list.
    pub summary: TaskSummary,
    /// As A2A has it, or null if its record cannot be decoded.
    pub task: Value,
    /// The tasks of its request, itself among them.
    pub tree: Vec<TreeRow>,
    /// Whether the request has more than those.
    pub is_tree_cut: bool,
}

/// What an erasure has done.
#[derive(Debug, Default, Serialize)]
pub struct Erased {
    /// The tasks whose records have gone.
    pub erased: u64,
    /// Those that are left, since they have yet to end.
    pub unfinished: u64,
}

impl Operator {
    /// `channel` leads to the journal.
    pub fn new(channel: Channel) -> Self {
        Self(OperatorClient::new(channel).max_decoding_message_size(MAX_REPLY_BYTES))
    }

    /// The unfinished tasks come first, and then the latest to have ended.
    pub async fn search(
        &self,
        filter: &Filter,
        page_size: u32,
        page_token: &str,
    ) -> Result<Page, OperatorError> {
        let search = TaskSearch { page_size, page_token: page_token.into(), ..filter.to_search() };
        let page = answer(self.0.clone().search_tasks(search)).await?;
        let tasks = page.tasks.iter().map(TaskSummary::from).collect();
        Ok(Page { tasks, next_page_token: page.next_page_token })
    }

    /// `agent` may be empty here and below, unless several have a task of this id.
    pub async fn read(&self, agent: &str, id: &str) -> Result<TaskDetails, OperatorError> {
        let found = answer(self.0.clone().read_task(name(agent, id))).await?;
        Ok(TaskDetails {
            summary: (&found.summary.unwrap_or_default()).into(),
            task: serde_json::from_slice(&found.task).unwrap_or_default(),
            tree: tree::rows(found.relatives),
            is_tree_cut: found.has_more_relatives,
        })
    }

    /// Returns the task as it was before.
    pub async fn order_cancel(&self, agent: &str, id: &str) -> Result<TaskSummary, OperatorError> {
        Ok((&answer(self.0.clone().cancel_task(name(agent, id))).await?).into())
    }

    /// Erases a task, and those that it has certainly caused.
    pub async fn erase_task(&self, agent: &str, id: &str) -> Result<Erased, OperatorError> {
        self.erase(Of::Task(name(agent, id))).await
    }

    /// The same for each ended task of a caller.
    pub async fn erase_caller(&self, caller: &str) -> Result<Erased, OperatorError> {
        self.erase(Of::Caller(caller.to_owned())).await
    }

    async fn erase(&self, of: Of) -> Result<Erased, OperatorError> {
        let (erasure, mut all) = (Erasure { of: Some(of) }, Erased::default());
        loop {
            let step = match answer(self.0.clone().erase_tasks(erasure.clone())).await {
                Err(OperatorError::NotFound) if all.erased > 0 => return Ok(all),
                step => step?,
            };
            (all.erased, all.unfinished) =
                (all.erased + step.tasks, all.unfinished + step.unfinished);
            if !step.has_more {
                return Ok(all);
            }
        }
    }
}

fn name(agent: &str, id: &str) -> TaskName {
    TaskName { agent: agent.to_owned(), id: id.to_owned().into() }
}

async fn answer<T>(
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, OperatorError> {
    let late = |_| OperatorError::Unavailable("it does not answer".to_owned());
    timeout(CALL_TIME, call).await.map_err(late)?.map(Response::into_inner).map_err(
        |status| match (status.code(), status.source()) {
            (Code::NotFound, _) => OperatorError::NotFound,
            (Code::InvalidArgument, _) => OperatorError::BadRequest(status.message().to_owned()),
            (_, Some(cause)) => OperatorError::Unavailable(root_cause(cause).to_string()),
            (_, None) => OperatorError::Unavailable(status.message().to_owned()),
        },
    )
}

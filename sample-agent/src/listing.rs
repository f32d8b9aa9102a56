//! Chooses the tasks for one page of `ListTasks` (§3.1.4).

use std::cmp::Reverse;

use a2a::{A2AError, ListTasksRequest, ListTasksResponse, Task, TaskState};

use crate::validate::{self, HistoryLength, invalid_field};

/// A task's place in the order of updates. A page token is that of the page's last task, so tasks
/// that arrive between two pages do not shift the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    updated_millis: i64,
    revision: u64,
}

impl Position {
    fn of(task: &Task, revision: u64) -> Self {
        let updated_millis = task.status.timestamp.map_or(0, |time| time.timestamp_millis());
        Self { updated_millis, revision }
    }

    fn from_token(token: &str) -> Result<Self, A2AError> {
        let position = token.split_once('.').and_then(|(millis, revision)| {
            Some(Self { updated_millis: millis.parse().ok()?, revision: revision.parse().ok()? })
        });
        position.ok_or_else(|| invalid_field("pageToken", "must be a nextPageToken of this agent"))
    }

    fn to_token(self) -> String {
        format!("{}.{}", self.updated_millis, self.revision)
    }
}

/// `tasks` come with their revisions. The page has the most recently updated first.
pub(crate) fn page<'a>(
    tasks: impl Iterator<Item = (&'a Task, u64)>,
    request: &ListTasksRequest,
) -> Result<ListTasksResponse, A2AError> {
    let page_size = validate::page_size(request.page_size)?;
    let history_length = HistoryLength::new(request.history_length)?;
    let previous = non_empty(&request.page_token).map(Position::from_token).transpose()?;

    let mut found: Vec<_> = tasks
        .filter(|(task, _)| matches_filters(task, request))
        .map(|(task, revision)| (Position::of(task, revision), task))
        .collect();
    let total_size = found.len();
    found.retain(|(position, _)| previous.is_none_or(|previous| *position < previous));
    found.sort_unstable_by_key(|(position, _)| Reverse(*position));
    let has_more = found.len() > page_size.into();
    found.truncate(page_size.into());

    let last = found.last().filter(|_| has_more);
    let tasks = found.iter().map(|(_, task)| {
        let mut task = history_length.trim((*task).clone());
        task.artifacts.take_if(|_| request.include_artifacts != Some(true));
        task
    });
    Ok(ListTasksResponse {
        tasks: tasks.collect(),
        next_page_token: last.map(|(position, _)| position.to_token()).unwrap_or_default(),
        page_size: page_size.into(),
        total_size: total_size.try_into().unwrap_or(i32::MAX),
    })
}

fn matches_filters(task: &Task, request: &ListTasksRequest) -> bool {
    let state = request.status.as_ref().filter(|state| **state != TaskState::Unspecified);
    non_empty(&request.context_id).is_none_or(|context| task.context_id == context)
        && state.is_none_or(|state| task.status.state == *state)
        && request.status_timestamp_after.is_none_or(|time| task.status.timestamp >= Some(time))
}

/// An empty query parameter means the same as an absent one, as an empty protobuf field does.
fn non_empty(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

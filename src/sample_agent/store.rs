//! The sample agent's tasks. The SDK's own store never forgets one, and so grows under load.

use std::collections::BTreeMap;

use a2a::{A2AError, ListTasksRequest, ListTasksResponse, Task, TaskId, TaskState};
use a2a_server::{InMemoryTaskStore, TaskStore, task_store::TaskVersion};
use parking_lot::{Mutex, MutexGuard};

const KEPT: usize = 10_000;

/// The newest tasks. The SDK's ids sort by age.
#[derive(Default)]
pub(super) struct RecentTasks(Mutex<BTreeMap<TaskId, (Task, TaskVersion)>>);

impl RecentTasks {
    fn tasks(&self) -> MutexGuard<'_, BTreeMap<TaskId, (Task, TaskVersion)>> {
        self.0.lock()
    }

    /// Changes a task, unless that would take it out of a terminal state.
    fn change(
        &self,
        id: &str,
        edit: impl FnOnce(&mut Task),
    ) -> Result<(Task, TaskVersion), A2AError> {
        let mut tasks = self.tasks();
        let (task, version) = tasks.get_mut(id).ok_or_else(|| A2AError::task_not_found(id))?;
        let mut changed = task.clone();
        edit(&mut changed);
        if task.status.state.is_terminal() && task.status.state != changed.status.state {
            return Err(A2AError::task_not_cancelable(id));
        }
        (*task, *version) = (changed.clone(), *version + 1);
        Ok((changed, *version))
    }
}

#[tonic::async_trait]
impl TaskStore for RecentTasks {
    async fn create(&self, task: Task) -> Result<TaskVersion, A2AError> {
        let mut tasks = self.tasks();
        if tasks.len() >= KEPT {
            tasks.pop_first();
        }
        tasks.insert(task.id.clone(), (task, 1));
        Ok(1)
    }

    async fn update(&self, task: Task) -> Result<TaskVersion, A2AError> {
        Ok(self.change(&task.id.clone(), |stored| *stored = task)?.1)
    }

    async fn begin_cancel(&self, id: &str) -> Result<Task, A2AError> {
        Ok(self.change(id, |task| task.status.state = TaskState::Canceled)?.0)
    }

    async fn get(&self, id: &str) -> Result<Option<Task>, A2AError> {
        Ok(self.tasks().get(id).map(|(task, _)| task.clone()))
    }

    /// The SDK's store knows the rules for filters and pages.
    async fn list(&self, request: &ListTasksRequest) -> Result<ListTasksResponse, A2AError> {
        let tasks: Vec<_> = self.tasks().values().map(|(task, _)| task.clone()).collect();
        let copy = InMemoryTaskStore::new();
        for task in tasks {
            copy.create(task).await?;
        }
        copy.list(request).await
    }
}

#[cfg(test)]
mod tests {
    use a2a::TaskStatus;

    use super::*;

    #[tokio::test]
    async fn the_oldest_task_makes_room() {
        let store = RecentTasks::default();
        let ids: Vec<_> = (0..=KEPT).map(|_| a2a::new_task_id()).collect();
        for id in ids.iter().cloned() {
            let status = TaskStatus { state: TaskState::Completed, message: None, timestamp: None };
            let task = Task {
                id,
                context_id: String::new(),
                status,
                artifacts: None,
                history: None,
                metadata: None,
            };
            store.create(task).await.unwrap();
        }
        assert!(store.get(&ids[0]).await.unwrap().is_none());
        assert!(store.get(&ids[1]).await.unwrap().is_some());
        assert!(store.begin_cancel(&ids[1]).await.is_err());
    }
}

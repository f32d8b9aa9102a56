//! The A2A operations, which all three bindings call.
//!
//! The SDK's own handler is not used because it cannot subscribe to a task that waits for input,
//! and it changes tasks before it has checked a request.

use std::sync::Arc;

use a2a::{
    A2AError, AgentCard, CancelTaskRequest, DeleteTaskPushNotificationConfigRequest,
    GetExtendedAgentCardRequest, GetTaskPushNotificationConfigRequest, GetTaskRequest,
    ListTaskPushNotificationConfigsRequest, ListTaskPushNotificationConfigsResponse,
    ListTasksRequest, ListTasksResponse, SendMessageRequest, SendMessageResponse, StreamResponse,
    SubscribeToTaskRequest, Task, TaskPushNotificationConfig,
};
use a2a_server::{RequestHandler, ServiceParams};
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use tracing::debug;

use crate::{
    events,
    fault::Fault,
    listing,
    store::{Subscription, TaskStore},
    validate::{self, HistoryLength},
    work::Worker,
};

type Result<T> = std::result::Result<T, A2AError>;
type EventStream = BoxStream<'static, Result<StreamResponse>>;

pub(crate) struct Handler {
    store: Arc<Mutex<TaskStore>>,
    worker: Arc<Worker>,
    extended_card: AgentCard,
    fault: Option<Fault>,
}

impl Handler {
    pub(crate) fn new(worker: Worker, extended_card: AgentCard, fault: Option<Fault>) -> Self {
        Self { store: Arc::default(), worker: Arc::new(worker), extended_card, fault }
    }

    /// Starts the work on a message. It goes on even if the caller disconnects (§3.5.2).
    fn spawn_work(&self, request: SendMessageRequest) -> Result<Subscription> {
        validate::send_request(&request)?;
        let SendMessageRequest { message, configuration, .. } = request;
        let history_length = HistoryLength::new(configuration.and_then(|it| it.history_length))?;
        let (Subscription { task, updates }, turn_ended) =
            self.store.lock().begin_turn(message.clone())?;
        debug!(id = message.message_id, "working");

        let (store, worker, id) = (self.store.clone(), self.worker.clone(), task.id.clone());
        tokio::spawn(async move {
            if let Some(outcome) = turn_ended.run_until_cancelled(worker.work_on(&message)).await {
                store.lock().end_turn(&id, outcome);
            }
        });
        Ok(Subscription { task: history_length.trim(task), updates })
    }
}

/// Every stream begins with its task (§3.1.2, §3.1.6).
fn event_stream(Subscription { task, updates }: Subscription) -> EventStream {
    stream::iter([StreamResponse::Task(task)]).chain(updates).map(Ok).boxed()
}

#[tonic::async_trait]
impl RequestHandler for Handler {
    async fn send_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse> {
        if let Some(fault) = self.fault {
            return Err(fault.error().await);
        }
        let return_immediately =
            request.configuration.as_ref().and_then(|it| it.return_immediately);
        let Subscription { mut task, mut updates } = self.spawn_work(request)?;
        if return_immediately != Some(true) {
            // The result is built from the events, because a busy store may forget the task first.
            while let Some(event) = updates.next().await {
                events::apply(&mut task, event);
            }
        }
        Ok(SendMessageResponse::Task(task))
    }

    async fn send_streaming_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Result<EventStream> {
        match self.fault {
            None => self.spawn_work(request).map(event_stream),
            Some(fault @ Fault::StreamError) => {
                let first = event_stream(self.spawn_work(request)?).take(1);
                Ok(first.chain(stream::iter([Err(fault.error().await)])).boxed())
            }
            Some(fault) => Err(fault.error().await),
        }
    }

    async fn get_task(&self, _: &ServiceParams, request: GetTaskRequest) -> Result<Task> {
        let history_length = HistoryLength::new(request.history_length)?;
        let task = self.store.lock().get(validate::task_id(&request.id)?)?.clone();
        Ok(history_length.trim(task))
    }

    async fn list_tasks(
        &self,
        _: &ServiceParams,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse> {
        debug!("listing");
        listing::page(self.store.lock().all(), &request)
    }

    async fn cancel_task(&self, _: &ServiceParams, request: CancelTaskRequest) -> Result<Task> {
        self.store.lock().cancel(validate::task_id(&request.id)?).cloned()
    }

    async fn subscribe_to_task(
        &self,
        _: &ServiceParams,
        request: SubscribeToTaskRequest,
    ) -> Result<EventStream> {
        self.store.lock().subscribe(validate::task_id(&request.id)?).map(event_stream)
    }

    async fn get_extended_agent_card(
        &self,
        _: &ServiceParams,
        _: GetExtendedAgentCardRequest,
    ) -> Result<AgentCard> {
        Ok(self.extended_card.clone())
    }

    async fn create_push_config(
        &self,
        _: &ServiceParams,
        _: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_push_config(
        &self,
        _: &ServiceParams,
        _: GetTaskPushNotificationConfigRequest,
    ) -> Result<TaskPushNotificationConfig> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn list_push_configs(
        &self,
        _: &ServiceParams,
        _: ListTaskPushNotificationConfigsRequest,
    ) -> Result<ListTaskPushNotificationConfigsResponse> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn delete_push_config(
        &self,
        _: &ServiceParams,
        _: DeleteTaskPushNotificationConfigRequest,
    ) -> Result<()> {
        Err(A2AError::push_notification_not_supported())
    }
}

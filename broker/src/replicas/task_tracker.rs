//! Learns from one call's reply what this replica owns, and when the agent's work on it is over.

use std::{rc::Rc, sync::Arc};

use kynomesh_a2a::{
    GetTask, Operation,
    scan::{Outcome, ReplyScanner},
};

use super::{
    owners::IdHash,
    replica::Replica,
    task_poller::{RunningTask, TaskPoller},
    work_meter::WorkTimer,
};
use crate::{
    net::{Request, RequestExt},
    telemetry::OutcomeCounter,
};

pub(crate) struct TaskTracker {
    replica: Arc<Replica>,
    poller: Rc<TaskPoller>,
    operation: Operation,
    /// Present for a send, until the agent's work on it is over.
    work: Option<(WorkTimer, GetTask)>,
    task: Option<IdHash>,
    has_context: bool,
    last_state: Outcome,
    /// Whether the task would still be running if the call ended now.
    outlives_call: bool,
}

impl TaskTracker {
    /// A send counts as load from now on.
    pub(crate) fn begin(
        replica: &Arc<Replica>,
        poller: &Rc<TaskPoller>,
        request: &Request,
    ) -> Self {
        let call = request.info();
        let query = call.is_send().then(|| GetTask::like(call, request)).flatten();
        Self {
            replica: replica.clone(),
            poller: poller.clone(),
            operation: call.operation(),
            work: query.map(|query| (WorkTimer::start(&replica.meter), query)),
            task: None,
            has_context: false,
            last_state: Outcome::Unknown,
            outlives_call: false,
        }
    }

    /// Call it for each frame before the caller gets that, so that a caller never knows an id whose
    /// owner is not recorded.
    pub(crate) fn update(&mut self, scan: &ReplyScanner, is_broken: bool) {
        let (Replica { owners, background, .. }, summary) = (&*self.replica, scan.summary());
        if self.task.is_none()
            && let Some(task) = IdHash::of_task(&summary.ids.task)
        {
            owners.claim_task(*self.task.insert(task));
            // A send for a background task takes that task over, so that it counts only once.
            self.outlives_call = self.work.is_some() && background.remove(task);
        }
        if !self.has_context
            && let Some(context) = IdHash::of_context(&summary.ids.context)
        {
            owners.claim_context(context);
            self.has_context = true;
        }
        let is_stream = self.operation.is_streaming() || scan.is_event_stream();
        self.outlives_call = match summary.outcome {
            Outcome::Running | Outcome::UnknownState => true,
            // The stream that answers an interrupted task begins with the task as it was. So unless
            // that stream has ended cleanly, the agent may be at work again.
            Outcome::Interrupted => is_stream && (!scan.has_ended() || is_broken),
            Outcome::Done | Outcome::Canceled | Outcome::Failed => false,
            Outcome::Unknown | Outcome::Error => self.outlives_call,
        };
        if let Some(task) = self.task.filter(|_| self.last_state != summary.outcome) {
            self.last_state = summary.outcome;
            background.caller_saw(task, summary.outcome);
        }
        if let Some((timer, _)) = &mut self.work {
            timer.has_succeeded = matches!(scan.outcome(), Outcome::Done | Outcome::Interrupted);
        }
        self.work.take_if(|_| summary.waits_for_caller);
    }

    /// Call it when a send has ended. If its task runs on, that becomes a background task, and
    /// `counter` counts how the task ends.
    pub(crate) fn finish(self, scan: &ReplyScanner, counter: OutcomeCounter) {
        if let (Some((timer, query)), Some(hash), true) = (self.work, self.task, self.outlives_call)
        {
            let id = scan.summary().ids.task.clone();
            self.poller.spawn(RunningTask { hash, id, query, timer, counter });
        }
    }
}

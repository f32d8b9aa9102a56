//! Learns from one call's reply what this replica owns, and when the agent's work on it is over.

use std::{rc::Rc, sync::Arc};

use kynomesh_a2a::{
    CallInfo, Operation,
    scan::{Outcome, ReplyScanner},
};

use super::{
    id_hash::IdHash,
    replica_tasks::ReplicaTasks,
    task_poller::{RunningTask, TaskPoller},
    trial::TrialCall,
};
use crate::{
    lineage::RunningSend,
    load::WorkTimer,
    net::{Request, RequestExt},
    queries::TaskQuery,
    telemetry::OutcomeCounter,
};

pub(crate) struct TaskTracker {
    poller: Rc<TaskPoller>,
    operation: Operation,
    /// Present for a send, until the agent's work on it is over.
    work: Option<(WorkTimer, Arc<TaskQuery>)>,
    /// Present for as long, if the send is evidence in a rollout.
    trial_call: Option<TrialCall>,
    /// Present for as long, if hops are counted.
    send: Option<Arc<RunningSend>>,
    task: Option<IdHash>,
    context: Option<IdHash>,
    /// Present until the context that the agent makes for this send is known.
    unnamed_send: Option<UnnamedSend>,
    /// What the table was last told of the task.
    last_seen: (Outcome, Option<IdHash>),
    /// Whether the task would still be running if the call ended now.
    outlives_call: bool,
}

/// Whether the agent will make a context of its own for this call.
pub(crate) fn is_unnamed_send(call: &CallInfo) -> bool {
    call.is_send() && call.ids.context.is_empty() && call.ids.task.is_empty()
}

/// `is_return` says whether the context that the call names has had an earlier send.
fn begin_trial_call(tasks: &ReplicaTasks, request: &Request, is_return: bool) -> Option<TrialCall> {
    let call = request.info();
    if !tasks.trial.is_on() || !call.is_send() {
        return None;
    }
    let task = IdHash::of_task(&call.ids.task).or(IdHash::of_task(&call.referenced_task));
    let context = tasks.hash_context(&call.ids.context).filter(|_| is_return);
    tasks.trial.begin_call(request.headers(), &Vec::from_iter(task.into_iter().chain(context)))
}

/// The broker makes no promise to the arbiter until this is dropped.
struct UnnamedSend(Rc<TaskPoller>);

impl UnnamedSend {
    fn begin(poller: &Rc<TaskPoller>) -> Self {
        poller.tasks.promise.begin_unnamed_send();
        Self(poller.clone())
    }
}

impl Drop for UnnamedSend {
    fn drop(&mut self) {
        self.0.tasks.promise.end_unnamed_send();
    }
}

impl TaskTracker {
    /// A send counts as load from now on, and the context that it names is this replica's.
    pub(crate) fn begin(poller: &Rc<TaskPoller>, request: &Request) -> Self {
        let call = request.info();
        let query =
            call.is_send().then(|| TaskQuery::of(request, &poller.asker.discovery)).flatten();
        let mut is_return = false;
        if call.is_send()
            && call.ids.task.is_empty()
            && let Some(context) = poller.tasks.hash_context(&call.ids.context)
        {
            poller.tasks.pause_promise_unless_owned(context);
            is_return = poller.tasks.table.begin_send(context);
            poller.tasks.own_as_written(&call.ids.context);
        }
        Self {
            poller: poller.clone(),
            operation: call.operation(),
            work: query.map(|query| (WorkTimer::start(&poller.meter), query)),
            trial_call: begin_trial_call(&poller.tasks, request, is_return),
            send: call.is_send().then(|| request.extensions().get().cloned()).flatten(),
            task: None,
            context: None,
            unnamed_send: is_unnamed_send(call).then(|| UnnamedSend::begin(poller)),
            last_seen: (Outcome::Unknown, None),
            outlives_call: false,
        }
    }

    /// Call it when a frame has changed the scan, before the caller gets that frame. So a caller never
    /// knows an id whose owner is not recorded.
    pub(crate) fn update(&mut self, scan: &ReplyScanner, is_broken: bool) {
        let (tasks, summary) = (&self.poller.tasks.table, scan.summary());
        if self.task.is_none()
            && let Some(task) = IdHash::of_task(&summary.ids.task)
        {
            tasks.own(*self.task.insert(task));
            self.trial_call.iter().for_each(|it| it.note_id(task));
            // A send for a background task takes that task over, so that it counts only once.
            self.outlives_call = self.work.is_some() && tasks.remove_running(task);
        }
        if self.context.is_none()
            && let Some(context) = self.poller.tasks.hash_context(&summary.ids.context)
        {
            // A2A lets no agent put a context of its own in place of the caller's, but one may.
            if self.unnamed_send.is_none() {
                self.poller.tasks.pause_promise_unless_owned(context);
            }
            tasks.use_context(*self.context.insert(context));
            self.trial_call.iter().for_each(|it| it.note_id(context));
            self.unnamed_send = None;
            self.poller.tasks.own_as_written(&summary.ids.context);
        }
        let is_stream = self.operation.is_streaming() || scan.is_event_stream();
        self.outlives_call = match summary.outcome {
            Outcome::Running | Outcome::UnknownState => true,
            // The stream that answers an interrupted task begins with the task as it was. So unless
            // that stream has ended cleanly, the agent may be at work again.
            Outcome::Interrupted => is_stream && (!scan.has_ended() || is_broken),
            Outcome::Done | Outcome::Canceled | Outcome::Failed => false,
            // One frame has had both the task and an error, which says nothing of that task.
            Outcome::Error if is_stream && self.last_seen.0 == Outcome::Unknown => true,
            Outcome::Unknown | Outcome::Error => self.outlives_call,
        };
        if let Some(task) = self.task.filter(|_| self.last_seen != (summary.outcome, self.context))
        {
            self.last_seen = (summary.outcome, self.context);
            tasks.caller_saw(task, self.context, summary.outcome);
        }
        let is_served = matches!(scan.outcome(), Outcome::Done | Outcome::Interrupted);
        if let Some((timer, _)) = &mut self.work {
            timer.has_succeeded = is_served;
        }
        if let Some(call) = &mut self.trial_call {
            call.set_served(Some(is_served));
        }
        if summary.waits_for_caller {
            (self.work, self.trial_call, self.send) = (None, None, None);
        }
    }

    /// Call it when the agent has given no reply to a send.
    pub(crate) fn fail(&mut self) {
        if let Some((timer, _)) = &mut self.work {
            timer.has_failed = true;
        }
        self.poller.failures.record_failure();
    }

    /// Call it when a send has ended. If its task runs on, that becomes a background task, and
    /// `counter` counts how the task ends.
    pub(crate) fn finish(mut self, scan: &ReplyScanner, counter: OutcomeCounter) {
        if let Some((timer, _)) = &mut self.work {
            timer.is_shed = scan.is_overloaded();
        }
        match scan.outcome() {
            _ if scan.is_agent_failure() => self.fail(),
            Outcome::Done | Outcome::Interrupted => self.poller.failures.record_success(),
            _ => {}
        }
        // A stream names its context at its start, which may be long ago.
        if let Some(context) = self.context.filter(|_| self.operation.is_streaming()) {
            self.poller.tasks.table.use_context(context);
        }
        if let Some((timer, query)) = self.work.filter(|_| self.outlives_call) {
            let (ids, timer, counter) = (scan.summary().ids.clone(), Some(timer), Some(counter));
            // After an error its caller has not been served, however the task may end.
            let mut trial_call = self.trial_call.filter(|_| scan.outcome() != Outcome::Error);
            if let Some(call) = &mut trial_call {
                call.set_served(None);
            }
            self.poller.spawn(RunningTask {
                ids,
                query,
                timer,
                counter,
                trial_call,
                _send: self.send,
            });
        }
    }
}

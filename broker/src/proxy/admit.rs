//! Gets a permit for each A2A call, perhaps after a wait, or refuses the call.
//!
//! This file has the whole life of a permit.
//!
//! Tower's `ConcurrencyLimit` lets go at the head of a reply, which is where a stream begins. Here
//! the reply's body carries the permit, which is released at the first of these:
//!
//! - the call fails, or its caller leaves;
//! - the last frame of the reply is about to be sent;
//! - a stream says that its task waits for the caller, so that the caller's answer finds a slot.
//!
//! With `countTasks`, a send whose task runs on passes its permit to that task instead. Calls about
//! that task share the permit.

use std::{rc::Rc, sync::Arc};

use futures::TryFutureExt;
use kynomesh_a2a::{
    CallInfo, Operation,
    headers::is_event_stream,
    scan::{Outcome, ReplySummary},
};
use kynomesh_proto::unserved::CALLER_LEFT_QUEUE;

use crate::{
    admission::{CallerKey, Cap, Permit, Refusal},
    config::IpRange,
    net::{
        CallerLeft, Fault, FnLayer, ProxyError, ProxyResult, ReplyBody, Request, RequestExt,
        Response, SharedScan, SharedService, caller_address, from_fn, scan_reply,
    },
    slots::{SlotWaiter, WaitEnd},
    tasks::{IdHash, TaskTable},
};

pub(crate) struct Handles {
    pub(crate) waiter: SlotWaiter,
    pub(crate) trusted_proxies: Vec<IpRange>,
    /// It exists only in a set.
    pub(crate) tasks: Option<Arc<TaskTable>>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| {
        if !request.info().is_a2a() {
            return inner.call(request);
        }
        let handles = handles.clone();
        let (call, caller) = (request.info().clone(), handles.caller_of(&request));
        if let Some(permit) = handles.waiter.admission.try_acquire(&call, caller) {
            return Box::pin(
                inner.call(request).map_ok(move |it| handles.attach(permit, &call, it)),
            );
        }
        Box::pin(handles.admit_later(request, caller, inner.clone()))
    })
}

impl Handles {
    fn caller_of(&self, request: &Request) -> CallerKey {
        if !self.waiter.admission.cap.tells_callers_apart() {
            return CallerKey::NOBODY;
        }
        CallerKey::of(request.info(), || caller_address(request.headers(), &self.trusted_proxies))
    }

    async fn admit_later(
        self: Rc<Self>,
        mut request: Request,
        caller: CallerKey,
        inner: SharedService,
    ) -> ProxyResult {
        let call = request.info().clone();
        let unserved = &self.waiter.metrics.unserved;
        // Boxed, so that its memory is freed when the wait ends.
        let waiting = Box::pin(self.waiter.wait(&mut request, caller));
        let fault = match unserved.count_if_given_up(waiting).await {
            WaitEnd::Admitted(permit) => {
                return Ok(self.attach(permit, &call, inner.call(request).await?));
            }
            WaitEnd::HandedOn(result) => return result,
            // The sibling that has offered it serves it or refuses it, and counts it there.
            WaitEnd::Declined => {
                return Ok(Fault::Overloaded.to_response(&call).map(ReplyBody::whole));
            }
            WaitEnd::Refused(refusal) => self.count_refusal(&call, refusal),
            WaitEnd::Failed(fault) => {
                // A send that would keep its slot is not dropped with its caller, but told.
                if request.extensions().get().is_some_and(|CallerLeft(it)| it.is_cancelled()) {
                    unserved.count(CALLER_LEFT_QUEUE);
                }
                fault
            }
        };
        Err(ProxyError::unsent(fault, request.into_body()))
    }

    fn count_refusal(&self, call: &CallInfo, refusal: Refusal) -> Fault {
        let fault = match refusal {
            // More replicas would not help that caller, so this is no demand.
            Refusal::CallerAtLimit { retry_seconds } => return Fault::CallerAtLimit(retry_seconds),
            Refusal::NoTurn { retry_seconds } => Fault::NoTurn(retry_seconds),
            Refusal::CapReached => Fault::Overloaded,
        };
        self.waiter.metrics.of(call.endpoint.binding).rejected.inc();
        if let Some(meter) = self.waiter.meter.as_ref().filter(|_| call.is_send()) {
            meter.count_refusal();
        }
        fault
    }

    /// Gives the permit to the body of the reply.
    fn attach(&self, permit: Permit, call: &Arc<CallInfo>, mut reply: Response) -> Response {
        let keeps_permit = self.waiter.admission.cap.counts_tasks() && call.is_send();
        let tasks = self.tasks.as_ref().filter(|_| keeps_permit);
        let is_stream = call.operation().is_streaming() || is_event_stream(reply.headers());
        if !is_stream && tasks.is_none() {
            return reply.map(|body| body.hold(permit));
        }
        let mut guard = PermitGuard {
            permit: Some(permit),
            scan: scan_reply(&mut reply, call),
            tasks: tasks.cloned(),
        };
        let for_task = tasks.map(|_| (self.waiter.admission.cap.clone(), call.clone()));
        // A subscription starts no work, so for one a snapshot of a waiting task is enough.
        reply.map(|body| match call.operation() {
            Operation::SubscribeToTask => body.observe(move |_| {
                guard.release_if(|it| it.waits_for_caller || it.outcome == Outcome::Interrupted)
            }),
            _ => body.observe(move |_| {
                guard.release_if(|it| it.waits_for_caller);
                for_task.iter().for_each(|(cap, send)| guard.give_to_task(cap, send));
            }),
        })
    }
}

struct PermitGuard {
    permit: Option<Permit>,
    scan: SharedScan,
    /// Present if a task that outlives this call is to keep the permit.
    tasks: Option<Arc<TaskTable>>,
}

impl PermitGuard {
    /// As soon as the task is named, since its caller may be back before this call is seen to be cut.
    fn give_to_task(&mut self, cap: &Cap, send: &CallInfo) {
        let scan = self.scan.borrow();
        let task = &scan.summary().ids.task;
        if !task.is_empty() {
            self.permit = self.permit.take().map(|permit| cap.give_to_task(task, send, permit));
        }
    }

    fn release_if(&mut self, is_waiting: impl Fn(&ReplySummary) -> bool) {
        if is_waiting(self.scan.borrow().summary()) {
            self.permit = None;
        }
    }
}

impl Drop for PermitGuard {
    /// The layer that tracks tasks is further in, so it has added a task that runs on by now.
    fn drop(&mut self) {
        if let (Some(permit), Some(tasks)) = (self.permit.take(), &self.tasks)
            && let Some(task) = IdHash::of_task(&self.scan.borrow().summary().ids.task)
        {
            tasks.keep_permit(task, permit);
        }
    }
}

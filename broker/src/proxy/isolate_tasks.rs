//! Lets a call name only its own caller's tasks and contexts, and records whose each new one is.
//!
//! It runs at the replica that serves the call, since that one has the records. Lists have a layer
//! of their own.

use std::{mem, rc::Rc, sync::Arc};

use futures::TryFutureExt;
use http::header;
use kynomesh_a2a::{CallInfo, Caller, Ids, grpc, scan::Outcome};

use crate::{
    net::{
        Fault, FnLayer, Request, RequestExt, ResponseFuture, SharedScan, SharedService, from_fn,
        scan_reply,
    },
    owners::OwnerFinder,
    tasks::{IdKind, TaskCallers},
};

pub(crate) struct Handles {
    pub(crate) callers: Arc<TaskCallers>,
    /// Present in a set, where a message may refer to a task of another replica.
    pub(crate) owners: Option<Rc<OwnerFinder>>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| {
        if !request.info().is_a2a() {
            return inner.call(request);
        }
        let call = request.info().clone();
        // Earlier layers have refused such a call. This keeps a change to them from opening the tasks.
        let Some(caller) = call.identity.clone().filter(|_| call.is_unambiguous) else {
            return request.refuse(Fault::NoCredential);
        };
        let names_task = call.operation().needs_task() || !call.ids.task.is_empty();
        if names_task && !handles.callers.has_task(&caller, &call.ids.task) {
            return request.refuse(Fault::TaskNotFound);
        }
        if !call.is_send() {
            return inner.call(request);
        }
        if call.referenced_tasks().all(|task| handles.callers.has_task(&caller, task)) {
            return handles.send(request, call, caller, inner);
        }
        let (handles, inner) = (handles.clone(), inner.clone());
        Box::pin(async move {
            handles.check_references_elsewhere(&request, &caller).await?;
            handles.send(request, call, caller, &inner).await
        })
    })
}

impl Handles {
    async fn check_references_elsewhere(
        &self,
        request: &Request,
        caller: &Caller,
    ) -> Result<(), Fault> {
        let owners = self.owners.as_ref().ok_or(Fault::TaskNotFound)?;
        for task in
            request.info().referenced_tasks().filter(|it| !self.callers.has_task(caller, it))
        {
            if !owners.is_shown_by_a_sibling(task, request).await? {
                return Err(Fault::TaskNotFound);
            }
        }
        Ok(())
    }

    /// Whether the context that a send names, if any, is now its caller's. A send that names a task
    /// has been routed by that, so a context which is unknown here may well be another replica's.
    fn take_context(&self, call: &CallInfo, caller: &Caller) -> bool {
        let Ids { task, context } = &call.ids;
        context.is_empty()
            || (task.is_empty() || self.callers.has_context(caller, context))
                && self.callers.claim_context(caller, context)
    }

    fn send(
        &self,
        mut request: Request,
        call: Arc<CallInfo>,
        caller: Arc<Caller>,
        inner: &SharedService,
    ) -> ResponseFuture {
        if !self.take_context(&call, &caller) {
            return request.refuse(Fault::ContextUnavailable);
        }
        // The caller may accept a coding in which the reply's ids could not be read.
        request.headers_mut().remove(if call.is_grpc {
            grpc::ACCEPT_ENCODING
        } else {
            header::ACCEPT_ENCODING
        });
        let callers = self.callers.clone();
        Box::pin(inner.call(request).map_ok(move |mut reply| {
            let scan = scan_reply(&mut reply, &call);
            let continues = !call.ids.task.is_empty() || !call.ids.context.is_empty();
            let mut given = GivenIds { callers, caller, scan, continues, is_noted: [false; 2] };
            reply.map(|body| body.observe(move |_| given.note_new()))
        }))
    }
}

/// The task and the context that the reply to a send names.
struct GivenIds {
    callers: Arc<TaskCallers>,
    caller: Arc<Caller>,
    scan: SharedScan,
    /// Whether the send has named either of them itself.
    continues: bool,
    is_noted: [bool; 2],
}

impl GivenIds {
    /// Each id is recorded before the frame that holds it goes on to the caller.
    fn note_new(&mut self) {
        self.note(false);
    }

    fn note(&mut self, is_in_conversation: bool) {
        let scan = self.scan.borrow();
        let ids = &scan.summary().ids;
        let all = [(IdKind::Task, &ids.task[..]), (IdKind::Context, &ids.context[..])];
        let due = all.map(|(kind, id)| {
            let is_new = !id.is_empty() && !mem::replace(&mut self.is_noted[kind as usize], true);
            (is_new || is_in_conversation && !id.is_empty()).then_some((kind, id))
        });
        if due.iter().any(Option::is_some) {
            self.callers.note_given(&self.caller, due.into_iter().flatten(), is_in_conversation);
        }
    }
}

impl Drop for GivenIds {
    fn drop(&mut self) {
        let outcome = self.scan.borrow().summary().outcome;
        if self.continues || outcome.may_be_running() || outcome == Outcome::Interrupted {
            self.note(true);
        }
    }
}

//! With `countTasks`, keeps a send open at the agent after its caller has left.
//!
//! The agent works on, and only its reply will name the task. Until then the send keeps its slot.

use std::sync::Arc;

use http_body_util::BodyExt;
use kynomesh_a2a::CallInfo;
use tokio::{sync::oneshot, task};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::Cap,
    net::{CallerLeft, Fault, FnLayer, RequestExt, Response, from_fn, scan_reply},
};

pub(crate) fn layer(cap: Arc<Cap>) -> FnLayer {
    from_fn(move |mut request, inner| {
        if !cap.counts_tasks() || !request.info().is_send() {
            return inner.call(request);
        }
        let (call, (to_caller, reply)) = (request.info().clone(), oneshot::channel());
        let caller_left = CancellationToken::new();
        request.extensions_mut().insert(CallerLeft(caller_left.clone()));
        let (replying, caller_is_here) = (inner.call(request), caller_left.drop_guard());
        task::spawn_local(async move {
            if let Err(Ok(unwanted)) = to_caller.send(replying.await) {
                read_until_task_is_known(unwanted, &call).await;
            }
        });
        Box::pin(async {
            let _caller_is_here = caller_is_here;
            reply.await.unwrap_or_else(|_| Err(Fault::AgentFailed.into()))
        })
    })
}

/// From there on, the task is followed like any other whose stream was dropped.
async fn read_until_task_is_known(mut reply: Response, call: &CallInfo) {
    let scan = scan_reply(&mut reply, call);
    let is_known = || {
        let scan = scan.borrow();
        !scan.summary().ids.task.is_empty() && scan.outcome().may_be_running()
    };
    while !is_known() && matches!(reply.body_mut().frame().await, Some(Ok(_))) {}
}

//! With `countTasks`, keeps a send open at the agent after its caller has left.
//!
//! The agent works on, and only its reply will name the task. Until then the send keeps its slot.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use http_body_util::BodyExt;
use kynomesh_a2a::CallInfo;
use tokio::{sync::oneshot, task};
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service, layer::layer_fn};

use crate::{
    admission::Cap,
    net::{
        CallerLeft, Fault, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture,
        scan_reply,
    },
};

pub(crate) struct OutlastCallers<S> {
    cap: Arc<Cap>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(cap: Arc<Cap>) -> impl Layer<S, Service = OutlastCallers<S>> {
    layer_fn(move |inner| OutlastCallers { cap: cap.clone(), inner })
}

impl<S: HttpService> Service<Request> for OutlastCallers<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        if !self.cap.counts_tasks() || !request.info().is_send() {
            return self.inner.call(request);
        }
        let (call, (to_caller, reply)) = (request.info().clone(), oneshot::channel());
        let caller_left = CancellationToken::new();
        request.extensions_mut().insert(CallerLeft(caller_left.clone()));
        let (replying, caller_is_here) = (self.inner.call(request), caller_left.drop_guard());
        task::spawn_local(async move {
            if let Err(Ok(unwanted)) = to_caller.send(replying.await) {
                read_until_task_is_known(unwanted, &call).await;
            }
        });
        Box::pin(async {
            let _caller_is_here = caller_is_here;
            reply.await.unwrap_or_else(|_| Err(Fault::AgentFailed.into()))
        })
    }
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

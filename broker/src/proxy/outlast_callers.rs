//! Keeps a send open at the agent after its caller has left.
//!
//! The agent works on, and only its reply will name the task. Until then the send counts as work.
//! The stack has this layer twice: outside admission, where the send also keeps its slot, for
//! `countTasks`; and inside it otherwise.

use std::{
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{FutureExt, future, poll};
use http_body_util::BodyExt;
use kynomesh_a2a::CallInfo;
use kynomesh_proto::unserved::CALLER_LEFT;
use tokio::{task, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::Cap,
    config::limits,
    net::{
        CallerLeft, Fault, FnLayer, ProxyResult, RequestExt, ResponseFuture, from_fn, scan_reply,
    },
    telemetry::UnservedCounts,
};

pub(crate) fn layer(cap: Arc<Cap>, unserved: Arc<UnservedCounts>, keeps_slot: bool) -> FnLayer {
    let abandoned = Rc::new(Abandoned { unserved });
    from_fn(move |mut request, inner| {
        if cap.counts_tasks() != keeps_slot || !request.info().is_send() {
            return inner.call(request);
        }
        let caller_left = keeps_slot.then(CancellationToken::new);
        if let Some(token) = &caller_left {
            request.extensions_mut().insert(CallerLeft(token.clone()));
        }
        let (call, abandoned) = (request.info().clone(), abandoned.clone());
        Box::pin(Outlasting { replying: Some(inner.call(request)), call, caller_left, abandoned })
    })
}

struct Outlasting {
    /// Absent once it has given the reply.
    replying: Option<ResponseFuture>,
    call: Arc<CallInfo>,
    /// Present if the send may still wait for its slot.
    caller_left: Option<CancellationToken>,
    abandoned: Rc<Abandoned>,
}

/// Each abandoned send has a weak reference to it, whose count says how many are open.
struct Abandoned {
    unserved: Arc<UnservedCounts>,
}

impl Future for Outlasting {
    type Output = ProxyResult;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<ProxyResult> {
        let Some(replying) = &mut self.replying else {
            return Poll::Ready(Err(Fault::AgentFailed.into()));
        };
        let result = ready!(replying.poll_unpin(cx));
        self.replying = None;
        Poll::Ready(result)
    }
}

impl Drop for Outlasting {
    fn drop(&mut self) {
        let Some(mut replying) = self.replying.take() else { return };
        self.caller_left.iter().for_each(CancellationToken::cancel);
        // The cap bounds those that keep their slots.
        if self.caller_left.is_none() && Rc::weak_count(&self.abandoned) >= limits::ABANDONED_SENDS
        {
            return self.abandoned.unserved.count(CALLER_LEFT);
        }
        let (call, counted) = (self.call.clone(), Rc::downgrade(&self.abandoned));
        let unserved = self.abandoned.unserved.clone();
        task::spawn_local(timeout(limits::ABANDONED_TIME, async move {
            let _counted = counted;
            match poll!(&mut replying) {
                // It was still in the queue, and has been counted there.
                Poll::Ready(Err(_)) => return,
                Poll::Ready(reply) => replying = Box::pin(future::ready(reply)),
                Poll::Pending => {}
            }
            unserved.count(CALLER_LEFT);
            read_until_task_is_known(replying, &call).await;
        }));
    }
}

/// From there on, a stream's task is followed like any other whose stream was dropped.
async fn read_until_task_is_known(replying: ResponseFuture, call: &CallInfo) {
    let Ok(mut reply) = replying.await else { return };
    let scan = scan_reply(&mut reply, call);
    let is_known = || {
        let scan = scan.borrow();
        !scan.summary().ids.task.is_empty()
            && scan.outcome().may_be_running()
            && scan.messages() > 0
    };
    while !is_known() && matches!(reply.body_mut().frame().await, Some(Ok(_))) {}
}

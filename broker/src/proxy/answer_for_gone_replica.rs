//! Answers from the journal a call about a task that no live agent has. A live agent's answer wins.

use std::{rc::Rc, sync::Arc};

use kynomesh_a2a::CallInfo;

use crate::{
    journal::{Journal, TaskRead},
    net::{
        Fault, FnLayer, ProxyResult, RequestExt, Response, ResponseFuture, from_fn,
        peek_for_not_found,
    },
    queries::Asker,
    siblings::FromSibling,
};

pub(crate) struct Handles {
    pub(crate) journal: Arc<Journal>,
    pub(crate) asker: Asker,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| {
        if request.info().ids.task.is_empty() {
            return inner.call(request);
        }
        let view = handles.asker.discovery.view();
        let Some(read) = TaskRead::of(&request, &view.credential_places) else {
            return inner.call(request);
        };
        let call = request.info().clone();
        Box::pin(handles.clone().answer(read, call, inner.call(request)))
    })
}

impl Handles {
    async fn answer(
        self: Rc<Self>,
        read: TaskRead,
        call: Arc<CallInfo>,
        replying: ResponseFuture,
    ) -> ProxyResult {
        let live = match replying.await {
            // That sibling has asked the journal itself.
            Ok(reply) if reply.extensions().get::<FromSibling>().is_some() => return Ok(reply),
            Ok(reply) => match peek_for_not_found(reply, &call).await {
                (reply, true) => Ok(reply),
                (reply, false) => return Ok(reply),
            },
            Err(error) if read.needs_agent() => return Err(error),
            Err(error) if error.fault == Fault::TaskNotFound => Err(error),
            Err(error)
                if matches!(error.fault, Fault::AgentUnreachable | Fault::OwnerUnreachable) =>
            {
                return Box::pin(self.answer_for_silent(&read)).await.ok_or(error);
            }
            Err(error) => return Err(error),
        };
        match Box::pin(self.journal.find_gone(&read, &self.asker)).await? {
            Some(found) => read.answer(&found).ok_or(Fault::OwnerUnreachable.into()),
            None => live,
        }
    }

    /// The agent that may have the task has not been reached, so its last known state is all there is.
    async fn answer_for_silent(&self, read: &TaskRead) -> Option<Response> {
        self.journal.flush().await;
        read.answer(&read.find(&self.journal.link).await.ok()??)
    }
}

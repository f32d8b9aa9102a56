//! With private tasks: asks the journal whose the ids are that a call names, if this replica does
//! not know. So a caller keeps its tasks and contexts when their replica has gone.

use std::{rc::Rc, sync::Arc};

use kynomesh_a2a::{CallInfo, Caller};

use crate::{
    journal::Journal,
    net::{Fault, FnLayer, RequestExt, from_fn},
    tasks::{IdKind, TaskCallers, recall_owners},
};

pub(crate) struct Handles {
    pub(crate) journal: Arc<Journal>,
    pub(crate) callers: Arc<TaskCallers>,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    let handles = Rc::new(handles);
    from_fn(move |request, inner| {
        let call = request.info();
        let Some(caller) = call.identity.as_ref().filter(|it| handles.lacks_an_id(call, it)) else {
            return inner.call(request);
        };
        let (handles, inner, caller) = (handles.clone(), inner.clone(), caller.clone());
        Box::pin(async move {
            match handles.recall(request.info(), &caller).await {
                Ok(()) => inner.call(request).await,
                Err(fault) => request.refuse(fault).await,
            }
        })
    })
}

fn named_tasks(call: &CallInfo) -> impl Iterator<Item = &[u8]> {
    let own = Some(&call.ids.task).filter(|it| !it.is_empty());
    own.into_iter().chain(call.referenced_tasks()).map(Vec::as_slice)
}

impl Handles {
    /// The context that a send names, if nothing is known of it here.
    fn unknown_context<'a>(&self, call: &'a CallInfo) -> Option<&'a [u8]> {
        let context = &call.ids.context[..];
        (call.is_send() && !context.is_empty() && !self.callers.knows(IdKind::Context, context))
            .then_some(context)
    }

    /// Another's task takes the same way as one that does not exist, so that the two look alike.
    fn lacks_an_id(&self, call: &CallInfo, caller: &Caller) -> bool {
        named_tasks(call).any(|it| !self.callers.has_task(caller, it))
            || self.unknown_context(call).is_some()
    }

    async fn recall(&self, call: &CallInfo, caller: &Caller) -> Result<(), Fault> {
        let (link, context) = (&self.journal.link, self.unknown_context(call));
        // Without a shared store, a context that no replica has holds nothing of its last owner.
        if link.is_down() && !link.has_shared_store {
            return Ok(());
        }
        // A send that names a task may use only a context that is its caller's already.
        let claims = context.is_some() && call.ids.task.is_empty();
        let context = context.map(|it| (it, claims));
        match recall_owners(link, &self.callers, caller, named_tasks(call), context).await {
            Ok(false) if claims => Err(Fault::ContextUnavailable),
            Err(fault) if link.has_shared_store => Err(fault),
            _ => Ok(()),
        }
    }
}

//! Holds a send for which the agent will make a context, while the broker is bound by its promise
//! that the arbiter knows all its contexts. Few sends ever wait, and those for one report.

use std::sync::Arc;

use crate::{
    net::{FnLayer, RequestExt, from_fn},
    tasks::{ReplicaTasks, is_unnamed_send},
};

pub(crate) fn layer(tasks: Arc<ReplicaTasks>) -> FnLayer {
    from_fn(move |request, inner| {
        if !is_unnamed_send(request.info()) || !tasks.promise.pause() {
            return inner.call(request);
        }
        let (tasks, inner) = (tasks.clone(), inner.clone());
        Box::pin(async move {
            tasks.promise.pause_and_wait().await;
            inner.call(request).await
        })
    })
}

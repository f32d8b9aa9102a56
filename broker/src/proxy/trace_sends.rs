//! Gives each send its lineage. The agent gets that as baggage, and the journal with the reply.

use std::sync::Arc;

use futures::TryFutureExt;

use crate::{
    lineage::{CAUSE, RunningSends, TraceContext, read_cause, write_baggage},
    net::{FnLayer, RequestExt, from_fn},
};

pub(crate) fn layer(sends: Arc<RunningSends>) -> FnLayer {
    from_fn(move |mut request, inner| {
        let (call, cause) = (request.info().clone(), read_cause(request.headers()));
        request.headers_mut().remove(CAUSE);
        if !call.is_send() {
            write_baggage(request.headers_mut(), None);
            return inner.call(request);
        }
        let from_peer = call.identity.as_ref().and_then(|it| it.agent()).zip(cause);
        let (running, lineage) =
            sends.begin(fastrand::u64(..), from_peer, TraceContext::of(request.headers()));
        write_baggage(request.headers_mut(), Some(&lineage));
        // The task's tracker keeps it for as long as the agent works.
        request.extensions_mut().insert(Arc::new(running));
        Box::pin(inner.call(request).map_ok(|mut reply| {
            reply.extensions_mut().insert(lineage);
            reply
        }))
    })
}

//! Tells a peer's broker which send has caused the agent's call.

use std::sync::Arc;

use futures::TryFutureExt;
use http::Method;

use crate::{
    lineage::{CAUSE, RunningSends, TraceContext, write_baggage, write_cause},
    net::{FnLayer, from_fn},
};

pub(crate) fn layer(sends: Arc<RunningSends>) -> FnLayer {
    from_fn(move |mut request, inner| {
        let context = TraceContext::of(request.headers());
        write_baggage(request.headers_mut(), None);
        // The body is not read here, and on every binding a send is a POST.
        if request.method() != Method::POST {
            request.headers_mut().remove(CAUSE);
            return inner.call(request);
        }
        let (open, cause) = sends.call_peer(context);
        write_cause(request.headers_mut(), &cause);
        let keep_open = move |_| _ = &open;
        Box::pin(inner.call(request).map_ok(|reply| reply.map(|body| body.observe(keep_open))))
    })
}

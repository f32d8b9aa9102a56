//! Turns each of the broker's own errors into a response, in the caller's binding and version,
//! and counts it.

use std::{rc::Rc, sync::Arc};

use kynomesh_a2a::ReplyForm;
use tracing::debug;

use crate::{
    net::{Fault, FnLayer, ProxyError, ReplyBody, RequestExt, from_fn},
    telemetry::{Metrics, UnservedCounts},
};

/// `unserved` is given where an error goes straight to a caller of this agent.
pub(crate) fn layer(metrics: Arc<Metrics>, unserved: Option<Arc<UnservedCounts>>) -> FnLayer {
    let counters = Rc::new((metrics, unserved));
    from_fn(move |request, inner| {
        let (call, counters) = (request.info().clone(), counters.clone());
        let replying = inner.call(request);
        Box::pin(async move {
            let ProxyError { fault, cause, unsent_body } = match replying.await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            let (metrics, unserved) = &*counters;
            metrics.record_error(fault);
            if let Some(unserved) = unserved.as_ref().filter(|_| call.is_a2a()) {
                unserved.count(fault.reason());
            }
            if !cause.is_empty() {
                debug!(cause, "{fault}");
            }
            // After a drain's deadline, there is no time to wait for the id.
            let wants_id =
                call.reply_form() == ReplyForm::JsonRpc && fault != Fault::DrainDeadlineUnsent;
            if let Some(mut body) = unsent_body.filter(|_| wants_id) {
                Box::pin(body.skip_to_jsonrpc_id(&call)).await;
            }
            Ok(fault.to_response(&call).map(ReplyBody::whole))
        })
    })
}

//! Turns each of the broker's own errors into a response, in the caller's binding and version,
//! and counts it.

use std::sync::Arc;

use kynomesh_a2a::ReplyForm;
use tracing::debug;

use crate::{
    net::{Fault, FnLayer, ProxyError, ReplyBody, RequestExt, from_fn},
    telemetry::Metrics,
};

pub(crate) fn layer(metrics: Arc<Metrics>) -> FnLayer {
    from_fn(move |request, inner| {
        let (call, metrics) = (request.info().clone(), metrics.clone());
        let replying = inner.call(request);
        Box::pin(async move {
            let ProxyError { fault, cause, unsent_body } = match replying.await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            metrics.record_error(fault);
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

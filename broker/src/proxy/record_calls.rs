//! Gives each call a span and a line in the access log, if either is turned on.

use std::sync::Arc;

use crate::{
    net::{FnLayer, RequestExt, from_fn, scan_reply},
    telemetry::{CallRecord, Traces},
};

pub(crate) fn layer(traces: Option<Arc<Traces>>, has_access_log: bool) -> FnLayer {
    from_fn(move |mut request, inner| {
        let mut record = CallRecord::begin(&mut request, traces.as_deref(), has_access_log);
        let call = request.info().clone();
        let replying = inner.call(request);
        Box::pin(async move {
            let mut reply = replying.await?;
            record.reply = Some((reply.status(), scan_reply(&mut reply, &call)));
            record.note_fault(reply.extensions().get().copied());
            Ok(reply.map(|body| body.observe(move |fault| record.note_fault(fault))))
        })
    })
}

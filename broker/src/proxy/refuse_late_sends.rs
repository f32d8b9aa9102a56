//! Refuses sends in the second half of a drain.
//!
//! A replica in a set stays open while it has work, since that work's caller may come through any
//! sibling. Callers who kept talking would keep it open until the deadline, which would cut them.

use tokio_util::sync::CancellationToken;

use crate::net::{Fault, FnLayer, RequestExt, refuse_if};

pub(crate) fn layer(refusing: CancellationToken) -> FnLayer {
    refuse_if(move |request| {
        (refusing.is_cancelled() && request.info().is_send()).then_some(Fault::DrainDeadlineUnsent)
    })
}

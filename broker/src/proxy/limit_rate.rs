//! Refuses a send beyond `callsPerMinute`. It is counted at the first broker that it comes to.

use std::rc::Rc;

use kynomesh_a2a::{Operation, strict::Ambiguity};

use crate::{
    admission::CallerKey,
    config::IpRange,
    net::{Fault, FnLayer, RequestExt, caller_address, from_fn},
    siblings::{Counted, Question},
    slots::RateLimiter,
};

pub(crate) fn layer(limiter: RateLimiter, trusted_proxies: Vec<IpRange>) -> FnLayer {
    let limiter = Rc::new(limiter);
    from_fn(move |request, inner| {
        if limiter.cap.calls_per_minute().is_none()
            || Question::is_from_sibling(&request)
            || request.extensions().get::<Counted>().is_some()
        {
            return inner.call(request);
        }
        let call = request.info();
        // A body that is still arriving may yet name another method.
        let is_unclear =
            call.is_provisional || call.is_a2a() && call.operation() == Operation::Unknown;
        // A batch may hold any number of sends.
        if is_unclear && request.body().buffered().trim_ascii_start().starts_with(b"[") {
            return Box::pin(request.refuse(Fault::Ambiguous(Ambiguity::Body)));
        }
        if !call.is_send() && !is_unclear {
            return inner.call(request);
        }
        let caller = CallerKey::of(call, || caller_address(request.headers(), &trusted_proxies));
        let (limiter, inner) = (limiter.clone(), inner.clone());
        Box::pin(async move {
            match limiter.count(caller).await {
                Ok(()) => inner.call(request).await,
                Err(wait) => request.refuse(Fault::CallerAtRate(wait.as_secs() as u16 + 1)).await,
            }
        })
    })
}

//! Tells the agent, or the sibling that gets the call, who calls. It drops a caller's
//! copy of that header, and of every other of ours. Only a broker may name a call's cause.

use kynomesh_a2a::CALLER_HEADER;

use crate::{
    lineage::CAUSE,
    net::{FnLayer, RequestExt, from_fn, headers},
};

pub(crate) fn layer() -> FnLayer {
    from_fn(|mut request, inner| {
        let is_from_agent = request.info().identity.as_ref().is_some_and(|it| it.agent().is_some());
        let cause = is_from_agent.then(|| request.headers_mut().remove(CAUSE)).flatten();
        headers::remove_ours(request.headers_mut());
        if let Some(cause) = cause {
            request.headers_mut().insert(CAUSE, cause);
        }
        if let Some(name) = request.info().identity.as_ref().and_then(|caller| caller.to_header()) {
            request.headers_mut().insert(CALLER_HEADER, name);
        }
        inner.call(request)
    })
}

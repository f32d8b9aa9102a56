//! Tells the agent, or the sibling that gets the call, who calls. It drops a caller's
//! copy of that header, and of every other of ours.

use kynomesh_a2a::CALLER_HEADER;

use crate::net::{FnLayer, RequestExt, from_fn, headers};

pub(crate) fn layer() -> FnLayer {
    from_fn(|mut request, inner| {
        headers::remove_ours(request.headers_mut());
        if let Some(name) = request.info().identity.as_ref().and_then(|caller| caller.to_header()) {
            request.headers_mut().insert(CALLER_HEADER, name);
        }
        inner.call(request)
    })
}

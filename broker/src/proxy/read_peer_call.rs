//! Attaches a [`CallInfo`] to a call that the agent makes to a peer. The peer's broker reads the
//! call, so this one needs to know only in which form to give its own errors.

use std::sync::Arc;

use kynomesh_a2a::{CallInfo, headers::is_grpc};

use crate::net::{FnLayer, from_fn};

pub(crate) fn layer() -> FnLayer {
    from_fn(|mut request, inner| {
        let call = CallInfo { is_grpc: is_grpc(request.headers()), ..CallInfo::default() };
        request.extensions_mut().insert(Arc::new(call));
        inner.call(request)
    })
}

//! Attaches a [`CallInfo`] to a call that the agent makes to a peer. The peer's broker reads the
//! call, so this one needs to know only in which form to give its own errors.

use std::sync::Arc;

use kynomesh_a2a::{CallInfo, headers::is_grpc};
use tower::util::MapRequestLayer;

use crate::net::Request;

pub(crate) fn layer() -> MapRequestLayer<fn(Request) -> Request> {
    MapRequestLayer::new(|mut request| {
        let call = CallInfo { is_grpc: is_grpc(request.headers()), ..CallInfo::default() };
        request.extensions_mut().insert(Arc::new(call));
        request
    })
}

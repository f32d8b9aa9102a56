//! Refuses a send to which too many calls between agents have led.

use std::sync::Arc;

use futures::future;

use crate::{
    lineage::{RunningSends, read_cause},
    net::{Fault, FnLayer, ProxyError, RequestExt, from_fn},
};

pub(crate) fn layer(sends: Arc<RunningSends>) -> FnLayer {
    from_fn(move |request, inner| {
        let peer = request.info().identity.as_ref().and_then(|it| it.agent());
        let from_peer =
            peer.filter(|_| request.info().is_send()).zip(read_cause(request.headers()));
        match from_peer.is_none_or(|(peer, cause)| sends.allows(peer, &cause)) {
            true => inner.call(request),
            false => {
                Box::pin(future::err(ProxyError::unsent(Fault::TooManyHops, request.into_body())))
            }
        }
    })
}

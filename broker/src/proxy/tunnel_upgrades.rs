//! Carries WebSockets, and other protocols that take over an HTTP/1.1 connection.
//!
//! A passthrough request's upgrade is offered to the agent. If that agrees, the two connections are
//! joined.

use std::mem;

use bytes::Bytes;
use http::{HeaderValue, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncWriteExt, copy_bidirectional},
    task,
};
use tokio_util::sync::CancellationToken;
use tower::BoxError;
use tracing::debug;

use crate::{
    net::{FnLayer, Io, RequestExt, from_fn},
    upstream::{OfferUpgrade, Upgraded},
};

pub(crate) fn layer(drain_deadline: CancellationToken) -> FnLayer {
    from_fn(move |mut request, inner| {
        let protocols = request.headers().get(header::UPGRADE);
        let protocols = protocols.filter(|it| may_tunnel(it) && !request.info().is_a2a()).cloned();
        let offer =
            protocols.and_then(|it| Some((it, request.extensions_mut().remove::<OnUpgrade>()?)));
        let Some((protocols, caller_side)) = offer else {
            return inner.call(request);
        };
        request.extensions_mut().insert(OfferUpgrade(protocols));
        let (client, drain_deadline) = (request.client().clone(), drain_deadline.clone());
        let replying = inner.call(request);
        Box::pin(async move {
            let mut reply = replying.await?;
            if let Some(agent_side) = reply.extensions_mut().remove().and_then(Upgraded::take) {
                // The body keeps the request counted, and the client keeps its connection counted.
                let guards = (mem::take(reply.body_mut()), client);
                task::spawn_local(async move {
                    let joined = drain_deadline.run_until_cancelled(join(caller_side, agent_side));
                    if let Some(Err(error)) = joined.await {
                        debug!(%error, "a tunnel broke");
                    }
                    drop(guards);
                });
            }
            Ok(reply)
        })
    })
}

/// A tunnel of HTTP (`h2c`) would carry calls past the cap.
fn may_tunnel(protocols: &HeaderValue) -> bool {
    let is_http = |protocols: String| protocols.contains("h2") || protocols.contains("http");
    protocols.to_str().is_ok_and(|protocols| !is_http(protocols.to_ascii_lowercase()))
}

/// `early` is what the agent has sent in the new protocol together with its 101.
async fn join(caller: OnUpgrade, (mut agent, early): (Box<dyn Io>, Bytes)) -> Result<(), BoxError> {
    let mut caller = TokioIo::new(caller.await?);
    caller.write_all(&early).await?;
    caller.flush().await?;
    copy_bidirectional(&mut caller, &mut agent).await?;
    Ok(())
}

//! WebSockets, and other protocols that take over an HTTP/1.1 connection.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, header};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncWriteExt, copy_bidirectional},
    task,
};
use tower::BoxError;
use tracing::debug;

use crate::{
    agent::Switched,
    call::{Call, Reply, whole},
    listener::Io,
    server::Shared,
    stack::{Stack, Step},
};

/// Offers a passthrough request's upgrade to the agent, and joins the two connections if it agrees.
pub(crate) struct Tunnel(Arc<Shared>);

impl Tunnel {
    pub(crate) fn new(shared: &Arc<Shared>) -> Self {
        Self(shared.clone())
    }
}

impl Step for Tunnel {
    fn applies(&self, call: &Call) -> bool {
        !call.is_a2a() && call.head.headers.get(header::UPGRADE).is_some_and(may_tunnel)
    }

    async fn run(&self, mut call: Box<Call>, next: &impl Stack) -> Reply {
        let Some(caller_side) = call.head.extensions.remove::<OnUpgrade>() else {
            return next.answer(call).await;
        };
        call.upgrade = call.head.headers.get(header::UPGRADE).cloned();
        let caller = call.caller.clone();
        let mut reply = next.answer(call).await;
        let switched = reply.extensions_mut().remove();
        let Some(agent_side) = switched.and_then(|Switched(taken)| taken.lock().take()) else {
            return reply;
        };
        // The body carries the request's guard, and the caller its connection's place in a drain.
        let held = (std::mem::replace(reply.body_mut(), whole("")), caller);
        let cut = self.0.drain.cut.clone();
        task::spawn_local(async move {
            if let Some(Err(error)) = cut.run_until_cancelled(join(caller_side, agent_side)).await {
                debug!(%error, "a tunnel broke");
            }
            drop(held);
        });
        reply
    }
}

/// A tunnel of HTTP (`h2c`) would carry calls past the cap.
fn may_tunnel(protocols: &HeaderValue) -> bool {
    let is_http = |protocols: String| protocols.contains("h2") || protocols.contains("http");
    protocols.to_str().is_ok_and(|protocols| !is_http(protocols.to_ascii_lowercase()))
}

async fn join(caller: OnUpgrade, (mut agent, said): (Box<dyn Io>, Bytes)) -> Result<(), BoxError> {
    let mut caller = TokioIo::new(caller.await?);
    caller.write_all(&said).await?;
    caller.flush().await?;
    copy_bidirectional(&mut caller, &mut agent).await?;
    Ok(())
}

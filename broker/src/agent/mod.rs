//! The last step: the agent itself.

mod address;
mod client;
mod headers;
mod http1;
mod http2;
mod note;

use std::{
    convert::Infallible,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, StatusCode, Version};
use tower::Service;
use tracing::debug;

pub use self::address::AgentAddress;
pub(crate) use self::client::{Agent, Unanswered};
pub(crate) use self::headers::{FORWARDED_PROTO, USER_AGENT, forward as forward_headers};
pub(crate) use self::{http1::Switched, note::read_note};
use crate::{
    call::{Call, Reply},
    fault::Fault,
    server::Shared,
    stack::Replying,
};

/// Hands a call to the agent, and its reply back.
#[derive(Clone)]
pub(crate) struct Forward(Rc<(Arc<Shared>, Agent)>);

impl Forward {
    pub(crate) fn new(shared: &Arc<Shared>, agent: Agent) -> Self {
        Self(Rc::new((shared.clone(), agent)))
    }

    async fn forward(self, mut call: Box<Call>) -> Result<Reply, Infallible> {
        let (shared, agent) = &*self.0;
        if shared.drain.cut.is_cancelled() {
            return Ok(call.refuse(Fault::DrainDeadline).await);
        }
        headers::forward(&mut call, shared.config.public_base_url.as_ref());
        let (dialect, may_switch) = (call.dialect(), call.upgrade.is_some());
        let Call { head, body, class, .. } = *call;
        let request = Request::from_parts(head, body);
        let answer = if class.speaks_grpc {
            agent.grpc(&shared.discovery.view().grpc, request).await
        } else {
            agent.http(request).await
        };

        Ok(match answer {
            Ok(reply) if reply.status() == StatusCode::SWITCHING_PROTOCOLS => match may_switch {
                true => reply,
                false => Fault::AgentFailed.reply(&dialect),
            },
            Ok(mut reply) => {
                *reply.version_mut() = Version::HTTP_11;
                headers::remove_hop_by_hop(reply.headers_mut());
                reply
            }
            Err(mut unanswered) => {
                debug!(cause = unanswered.cause, "{}", unanswered.fault);
                if let Some(body) = &mut unanswered.unsent {
                    shared.discovery.nudge();
                    Box::pin(body.skip_to_id()).await;
                }
                unanswered.fault.reply(&dialect)
            }
        })
    }
}

impl Service<Box<Call>> for Forward {
    type Response = Reply;
    type Error = Infallible;
    type Future = Replying;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Box<Call>) -> Replying {
        Box::pin(self.clone().forward(call))
    }
}

//! The service at the bottom of each stack: it hands a request to the agent, and the reply back.

use std::{
    rc::Rc,
    sync::Arc,
    task::{Context, Poll},
};

use http::{StatusCode, Version, header};
use tower::Service;

use crate::{
    config::Config,
    discovery::Discovery,
    net::{Fault, ProxyError, ProxyResult, Request, RequestExt, Response, ResponseFuture, headers},
    upstream::AgentClient,
};

#[derive(Clone)]
pub(crate) struct SendToAgent(Rc<Handles>);

struct Handles {
    agent: Rc<AgentClient>,
    discovery: Arc<Discovery>,
    /// Whether the user has said that the agent serves gRPC.
    names_grpc: bool,
}

impl SendToAgent {
    pub(crate) fn new(agent: Rc<AgentClient>, discovery: Arc<Discovery>, config: &Config) -> Self {
        let names_grpc = config.agent_grpc.is_some() && !config.agent_grpc_is_optional;
        Self(Rc::new(Handles { agent, discovery, names_grpc }))
    }
}

impl Service<Request> for SendToAgent {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> ResponseFuture {
        let handles = self.0.clone();
        // Two futures, so that neither is as large as both.
        if request.info().is_grpc {
            Box::pin(async move {
                let view = handles.discovery.view();
                handles.finish(handles.agent.grpc.send(&view.grpc, request).await).map_err(
                    |error| match error.fault {
                        Fault::AgentUnreachable
                            if view.omits_grpc()
                                && !handles.names_grpc
                                && !handles.agent.grpc.has_connected() =>
                        {
                            ProxyError { fault: Fault::GrpcNotServed, ..error }
                        }
                        _ => error,
                    },
                )
            })
        } else {
            Box::pin(async move { handles.finish(handles.agent.http.send(request).await) })
        }
    }
}

impl Handles {
    /// Removes from the reply what describes the agent's connection.
    fn finish(&self, result: ProxyResult) -> ProxyResult {
        let mut reply = result.inspect_err(|error| {
            if error.fault == Fault::AgentUnreachable {
                self.discovery.request_probes();
            }
        })?;
        if reply.status() != StatusCode::SWITCHING_PROTOCOLS {
            *reply.version_mut() = Version::HTTP_11;
            // A 426 has to say which protocols would do (RFC 9110, section 15.5.22).
            let is_required = reply.status() == StatusCode::UPGRADE_REQUIRED;
            let protocols = is_required.then(|| {
                headers::join(reply.headers_mut(), header::UPGRADE, ", ");
                reply.headers_mut().remove(header::UPGRADE)
            });
            headers::remove_hop_by_hop(reply.headers_mut());
            if let Some(protocols) = protocols.flatten() {
                headers::set_upgrade(reply.headers_mut(), protocols);
            }
        }
        Ok(reply)
    }
}

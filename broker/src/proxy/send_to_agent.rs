//! The service at the bottom of each stack: it hands a request to the agent, and the reply back.

use std::{rc::Rc, sync::Arc};

use crate::{
    config::Config,
    discovery::Discovery,
    net::{Fault, ProxyError, ProxyResult, RequestExt, SharedService, headers},
    upstream::AgentClient,
};

struct Handles {
    agent: Rc<AgentClient>,
    discovery: Arc<Discovery>,
    /// Whether the user has said that the agent serves gRPC.
    names_grpc: bool,
}

pub(crate) fn service(
    agent: Rc<AgentClient>,
    discovery: Arc<Discovery>,
    config: &Config,
) -> SharedService {
    let names_grpc = config.agent_grpc.is_some() && !config.agent_grpc_is_optional;
    let handles = Rc::new(Handles { agent, discovery, names_grpc });
    SharedService::from_fn(move |request| {
        let handles = handles.clone();
        // Two futures, so that neither is as large as both.
        if request.info().is_grpc {
            Box::pin(async move {
                let address = handles.discovery.grpc_address();
                let result = handles.finish(handles.agent.grpc.send(&address, request).await);
                result.map_err(|error| match error.fault {
                    Fault::AgentUnreachable if handles.has_no_grpc() => {
                        ProxyError { fault: Fault::GrpcNotServed, ..error }
                    }
                    _ => error,
                })
            })
        } else {
            Box::pin(async move { handles.finish(handles.agent.http.send(request).await) })
        }
    })
}

impl Handles {
    /// Whether nothing says that the agent serves gRPC, so that a retry would be in vain.
    fn has_no_grpc(&self) -> bool {
        !self.names_grpc && !self.agent.grpc.has_connected() && self.discovery.view().omits_grpc()
    }

    /// Removes from the reply what describes the agent's connection.
    fn finish(&self, result: ProxyResult) -> ProxyResult {
        let mut reply = result.inspect_err(|error| {
            if error.fault == Fault::AgentUnreachable {
                self.discovery.request_probes();
            }
        })?;
        headers::remove_hop_by_hop_from_reply(&mut reply);
        Ok(reply)
    }
}

//! gRPC reflection for agents that serve none, so that grpcurl needs no proto file.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, Request, header};
use http_body_util::BodyExt;
use tokio::time::timeout;
use tonic::Code;
use tonic_reflection::server::Builder;
use tower::ServiceExt;

use crate::{
    agent::Agent,
    call::{Call, Reply},
    classify::{Operation, Transport},
    discovery::{AgentView, call_grpc},
    fault::Fault,
    server::Shared,
    stack::{Stack, Step},
};

pub(crate) const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/a2a.descriptors"));
const SERVICE_1_0: &str = "lf.a2a.v1.A2AService";
const SERVICE_0_3: &str = "a2a.v1.A2AService";

const V1: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
const V1_ALPHA: &str = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

pub(crate) struct Reflect {
    shared: Arc<Shared>,
    agent: Agent,
}

impl Reflect {
    pub(crate) fn new(shared: &Arc<Shared>, agent: Agent) -> Self {
        Self { shared: shared.clone(), agent }
    }

    /// Asks with an empty call, since the caller's own cannot be sent twice. Either version
    /// counts: clients fall back from one to the other, and the agent knows more of its services.
    async fn agent_reflects(&self, view: &AgentView, metadata: &HeaderMap) -> Result<bool, Fault> {
        let mut metadata = metadata.clone();
        metadata.remove(header::CONTENT_LENGTH);
        for method in [V1, V1_ALPHA] {
            let asked = call_grpc(&self.agent, &view.grpc, method, metadata.clone(), Bytes::new());
            // One that waits for a question has the method.
            let Ok(answer) = timeout(self.shared.config.probe_time, asked).await else {
                return Ok(true);
            };
            if answer?.status.is_some_and(|status| status != Code::Unimplemented) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Step for Reflect {
    fn applies(&self, call: &Call) -> bool {
        call.class.operation == Operation::Reflection
    }

    async fn run(&self, call: Box<Call>, next: &impl Stack) -> Reply {
        let view = self.shared.discovery.view();
        if self.shared.config.passthrough && call.class.speaks_grpc {
            match self.agent_reflects(&view, &call.head.headers).await {
                Ok(true) => return next.answer(call).await,
                Ok(false) => {}
                Err(fault) => return call.refuse(fault).await,
            }
        }
        let dialect = call.dialect();
        reflect(call, &view).await.unwrap_or_else(|fault| fault.reply(&dialect))
    }
}

/// The versions that the card offers over gRPC, or both if it does not say.
fn services(view: &AgentView) -> BTreeSet<&'static str> {
    let grpc = view.interfaces().filter(|interface| interface.transport == Transport::Grpc);
    let offered: BTreeSet<_> = grpc
        .filter(|interface| !interface.version.is_empty())
        .map(|interface| if interface.version.starts_with('0') { SERVICE_0_3 } else { SERVICE_1_0 })
        .collect();
    if offered.is_empty() { [SERVICE_1_0, SERVICE_0_3].into() } else { offered }
}

/// The server is built for each call: they are rare, and its index would cost memory for life.
async fn reflect(call: Box<Call>, view: &AgentView) -> Result<Reply, Fault> {
    let builder = Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
    let builder = services(view).into_iter().fold(builder, Builder::with_service_name);

    // tonic wants a body that can change threads.
    let Call { head, mut body, .. } = *call;
    let (mut questions, asked) = http_body_util::Channel::<Bytes>::new(1);
    tokio::task::spawn_local(async move {
        while let Some(Ok(frame)) = body.frame().await
            && questions.send(frame).await.is_ok()
        {}
    });
    let request = Request::from_parts(head, asked);
    let Ok(response) = match request.uri().path() {
        V1 => builder.build_v1().or(Err(Fault::NotA2a))?.oneshot(request).await,
        _ => builder.build_v1alpha().or(Err(Fault::NotA2a))?.oneshot(request).await,
    };
    Ok(response.map(|body| Box::pin(body.map_err(|_| Fault::BadRequest)) as _))
}

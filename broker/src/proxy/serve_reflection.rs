//! Serves gRPC reflection for an agent that has none, so that grpcurl needs no proto file.

use std::{collections::BTreeSet, rc::Rc, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, header};
use http_body_util::BodyExt;
use kynomesh_a2a::{Operation, Version, grpc::DESCRIPTORS, translate::Dialect};
use tokio::time::timeout;
use tonic::Code;
use tonic_reflection::server::Builder;
use tower::ServiceExt;

use crate::{
    discovery::{AgentView, Discovery},
    net::{Fault, FnLayer, ProxyError, ReplyBody, Request, RequestExt, Response, from_fn},
    upstream::AgentClient,
};

const V1: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
const V1_ALPHA: &str = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

#[derive(Clone)]
pub(crate) struct Handles {
    pub(crate) agent: Rc<AgentClient>,
    pub(crate) discovery: Arc<Discovery>,
    /// Without passthrough the agent's own reflection is not used, since it shows other services.
    pub(crate) allows_passthrough: bool,
    pub(crate) probe_time: Duration,
}

pub(crate) fn layer(handles: Handles) -> FnLayer {
    from_fn(move |request, inner| {
        if request.info().operation() != Operation::Reflection {
            return inner.call(request);
        }
        let (handles, inner) = (handles.clone(), inner.clone());
        Box::pin(async move {
            let view = handles.discovery.view();
            if handles.allows_passthrough
                && !adds_grpc(&view)
                && request.info().is_grpc
                && handles.agent_reflects(request.headers()).await?
            {
                return inner.call(request).await;
            }
            Ok(reflect(request, &view).await?)
        })
    })
}

impl Handles {
    /// Asks with an empty call, since the caller's own cannot be sent twice. Either version
    /// counts: clients fall back from one to the other, and the agent knows more of its services.
    async fn agent_reflects(&self, metadata: &HeaderMap) -> Result<bool, ProxyError> {
        let (mut metadata, address) = (metadata.clone(), self.discovery.grpc_address());
        metadata.remove(header::CONTENT_LENGTH);
        for method in [V1, V1_ALPHA] {
            let asked = self.agent.call_grpc(&address, method, metadata.clone(), Bytes::new());
            // A server that does not answer is waiting for a question, and so has the method.
            let Ok(reply) = timeout(self.probe_time, asked).await else { return Ok(true) };
            if reply?.status.is_some_and(|status| status != Code::Unimplemented) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether gRPC of 1.0 is offered by translation, so that the agent knows nothing of it.
fn adds_grpc(view: &AgentView) -> bool {
    view.offer.as_ref().is_some_and(|offer| offer.adds(Dialect::Grpc))
}

/// The versions that the card offers over gRPC, or both if it does not say.
fn versions(view: &AgentView) -> BTreeSet<Version> {
    let grpc = view.interfaces().filter(|interface| interface.is_grpc());
    let offered = grpc.filter_map(|interface| Version::of_text(&interface.version));
    let offered: BTreeSet<_> = offered.chain(adds_grpc(view).then_some(Version::V1_0)).collect();
    if offered.is_empty() { Version::ALL.into() } else { offered }
}

/// The server is built for each call: they are rare, and its index would cost memory for life.
async fn reflect(request: Request, view: &AgentView) -> Result<Response, Fault> {
    let builder = Builder::configure().register_encoded_file_descriptor_set(DESCRIPTORS);
    let services = versions(view).into_iter().map(Version::grpc_service);
    let builder = services.fold(builder, Builder::with_service_name);

    // tonic wants a body that can change threads.
    let (head, mut body) = request.into_parts();
    let (mut questions, asked) = http_body_util::Channel::<Bytes>::new(1);
    tokio::task::spawn_local(async move {
        while let Some(Ok(frame)) = body.frame().await
            && questions.send(frame).await.is_ok()
        {}
    });
    let request = http::Request::from_parts(head, asked);
    let Ok(response) = match request.uri().path() {
        V1 => builder.build_v1().or(Err(Fault::NotA2a))?.oneshot(request).await,
        _ => builder.build_v1alpha().or(Err(Fault::NotA2a))?.oneshot(request).await,
    };
    Ok(response.map(|body| ReplyBody::new(body.map_err(|_| Fault::BadRequest))))
}

//! The client for the agent, which serves HTTP on one address and gRPC perhaps on another.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header, uri::PathAndQuery};
use kynomesh_a2a::{framing::unpack_message, grpc, limits::CARD_BYTES};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::Code;

use super::{
    http1::{Http1Client, ReuseTime},
    http2::Http2Client,
};
use crate::{
    config::AgentAddress,
    net::{Fault, ProxyError, Request},
};

pub(crate) struct AgentClient {
    pub(crate) http: Http1Client,
    pub(crate) grpc: Http2Client,
}

/// A whole reply to a gRPC call.
pub(crate) struct GrpcReply {
    pub(crate) status: Option<Code>,
    /// Its first message, unless it has none that can be read.
    pub(crate) message: Option<Bytes>,
}

impl AgentClient {
    /// Probes pass no `descriptors`, since theirs are set aside.
    pub(crate) fn new(
        address: &AgentAddress,
        descriptors: Option<Arc<Semaphore>>,
        reuse_time: Arc<ReuseTime>,
        drain_deadline: &CancellationToken,
    ) -> Self {
        Self {
            http: Http1Client::new(
                address.clone(),
                descriptors,
                reuse_time,
                drain_deadline.clone(),
            ),
            grpc: Http2Client::for_agent(drain_deadline.clone()),
        }
    }

    /// Makes a short gRPC call with `metadata`, and reads it to its end.
    pub(crate) async fn call_grpc(
        &self,
        address: &AgentAddress,
        method: &'static str,
        mut metadata: HeaderMap,
        body: Bytes,
    ) -> Result<GrpcReply, ProxyError> {
        grpc::set_content_type(&mut metadata);
        let mut request = Request::new(body.into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = PathAndQuery::from_static(method).into();
        *request.headers_mut() = metadata;
        let (head, body) = self.grpc.send(address, request).await?.into_parts();
        let (body, trailers) = body.read_whole(CARD_BYTES, Fault::AgentFailed).await?;
        let coding = head.headers.get(grpc::ENCODING).map_or(&[][..], HeaderValue::as_bytes);
        let message = unpack_message(body, coding, CARD_BYTES).ok();
        let status = grpc::status(&trailers.unwrap_or(head.headers)).map(Code::from);
        // gRPC's own clients read a gateway's errors so.
        let of_gateway = matches!(head.status.as_u16(), 502..=504).then_some(Code::Unavailable);
        Ok(GrpcReply { status: status.or(of_gateway), message })
    }
}

/// Marks a request as the broker's own, so that it can be told from callers' in the agent's log.
pub(crate) fn own_request(mut request: http::Request<Bytes>) -> Request {
    request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static("kynomesh-broker"));
    request.map(Into::into)
}

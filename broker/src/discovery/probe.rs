//! The broker's own requests to the agent.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header, uri::PathAndQuery};
use kynomesh_proto::sdk::{self, ServerInfo};
use prost::Message;
use tokio::time::timeout;
use tonic::Code;
use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};

use super::view::{CardAnswer, Look};
use crate::{
    AgentAddress, AgentPath, Config,
    agent::{Agent, USER_AGENT, Unanswered, read_note},
    card,
    fault::Fault,
    grpc,
    request_body::RequestBody,
    scan::{MESSAGE_PREFIX, frame_message},
};

const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

pub(super) async fn look(agent: &Agent, config: &Config) -> Look {
    let card = timeout(config.probe_time, fetch_card(agent, &config.card_path)).await;
    Look {
        card: card.unwrap_or_else(|_| CardAnswer::Failing(too_slow("its card", config.probe_time))),
        sdk: server_info(&config.agent),
    }
}

async fn fetch_card(agent: &Agent, path: &AgentPath) -> CardAnswer {
    let mut request = get(path);
    card::ask_for_plain_card(request.headers_mut());
    let (head, body) = match agent.http(request).await {
        Ok(reply) => reply.into_parts(),
        Err(error) if error.fault == Fault::AgentUnreachable => {
            return CardAnswer::Absent(error.cause);
        }
        Err(error) => return CardAnswer::Failing(error.cause),
    };
    let answered = format!("{} answered {}", path.path(), head.status);
    match head.status {
        StatusCode::OK => {}
        // Python's own HTTP server says this of a method that it has no handler for.
        StatusCode::NOT_IMPLEMENTED => return CardAnswer::NoCard(answered),
        status if status.is_server_error() => return CardAnswer::Failing(answered),
        _ => return CardAnswer::NoCard(answered),
    }
    let encoding = head.headers.get(header::CONTENT_ENCODING);
    match card::collect(body).await.and_then(|(bytes, _)| card::decompress(bytes, encoding)) {
        Ok(bytes) => CardAnswer::Card(bytes),
        Err(fault @ (Fault::CardTooLarge | Fault::CardUnreadable)) => {
            CardAnswer::NoCard(fault.to_string())
        }
        Err(fault) => CardAnswer::Failing(fault.to_string()),
    }
}

fn server_info(agent: &AgentAddress) -> Option<ServerInfo> {
    let AgentAddress::Unix(socket) = agent else {
        return None;
    };
    read_note(&socket.with_file_name(sdk::SERVER_INFO_FILE))
}

pub(super) async fn http_health(
    agent: &Agent,
    path: &AgentPath,
    time: Duration,
) -> Result<(), String> {
    let answer = timeout(time, agent.http(get(path))).await;
    match answer.map_err(|_| too_slow(path.path(), time))?.map_err(|error| error.cause)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("{} answered {status}", path.path())),
    }
}

/// An agent that does not serve gRPC health passes.
pub(super) async fn grpc_health(
    agent: &Agent,
    address: &AgentAddress,
    time: Duration,
) -> Result<(), String> {
    let check = call_grpc(agent, address, GRPC_HEALTH, HeaderMap::new(), frame_message(&[]));
    let answer = timeout(time, check).await.map_err(|_| too_slow("its gRPC health check", time))?;
    let status = answer
        .ok()
        .and_then(|answer| HealthCheckResponse::decode(answer.body.get(MESSAGE_PREFIX..)?).ok());
    match status.map(|response| response.status()) {
        None | Some(ServingStatus::Serving) => Ok(()),
        Some(status) => Err(format!("its gRPC health is {}", status.as_str_name())),
    }
}

pub(crate) struct GrpcAnswer {
    pub(crate) status: Option<Code>,
    body: Bytes,
}

/// A short gRPC call with `metadata`, read to its end.
pub(crate) async fn call_grpc(
    agent: &Agent,
    address: &AgentAddress,
    method: &'static str,
    mut metadata: HeaderMap,
    body: Bytes,
) -> Result<GrpcAnswer, Fault> {
    grpc::mark(&mut metadata);
    let mut request = Request::new(RequestBody::of(body));
    *request.method_mut() = Method::POST;
    *request.uri_mut() = PathAndQuery::from_static(method).into();
    *request.headers_mut() = metadata;
    let reply = agent.grpc(address, request).await.map_err(|error: Box<Unanswered>| error.fault)?;
    let (head, body) = reply.into_parts();
    let (body, trailers) = card::collect(body).await?;
    Ok(GrpcAnswer { status: grpc::status(&trailers.unwrap_or(head.headers)), body })
}

fn get(path: &AgentPath) -> Request<RequestBody> {
    let mut request = Request::new(RequestBody::default());
    *request.uri_mut() = path.with_query().into();
    request.headers_mut().insert(header::USER_AGENT, USER_AGENT.clone());
    request
}

fn too_slow(what: &str, time: Duration) -> String {
    format!("{what} took more than {} s", time.as_secs())
}

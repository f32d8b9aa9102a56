//! The broker's own requests to the agent.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use kynomesh_a2a::grpc;
use prost::Message;
use tokio::time::timeout;
use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};

use super::{
    sdk_files::server_info,
    view::{CardAnswer, Look},
};
use crate::{
    config::{AgentAddress, AgentPath, Config},
    net::{self, Fault},
    upstream::{AgentClient, own_request},
};

const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

pub(super) async fn look(agent: &AgentClient, config: &Config) -> Look {
    let card = timeout(config.probe_time, fetch_card(agent, &config.card_path)).await;
    Look {
        card: card.unwrap_or_else(|_| CardAnswer::Failing(too_slow("its card", config.probe_time))),
        sdk: server_info(&config.agent),
    }
}

async fn fetch_card(agent: &AgentClient, path: &AgentPath) -> CardAnswer {
    let mut request = get(path);
    net::ask_for_plain_card(request.headers_mut());
    let (head, body) = match agent.http.send(request).await {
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
    match net::read_card(&head.headers, body).await {
        Ok(bytes) => CardAnswer::Card(bytes),
        Err(fault @ (Fault::CardTooLarge | Fault::CardUnreadable)) => {
            CardAnswer::NoCard(fault.to_string())
        }
        Err(fault) => CardAnswer::Failing(fault.to_string()),
    }
}

pub(super) async fn http_health(
    agent: &AgentClient,
    path: &AgentPath,
    time: Duration,
) -> Result<(), String> {
    let answer = timeout(time, agent.http.send(get(path))).await;
    match answer.map_err(|_| too_slow(path.path(), time))?.map_err(|error| error.cause)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(format!("{} answered {status}", path.path())),
    }
}

/// An agent that does not serve gRPC health passes.
pub(super) async fn grpc_health(
    agent: &AgentClient,
    address: &AgentAddress,
    time: Duration,
) -> Result<(), String> {
    let check = agent.call_grpc(address, GRPC_HEALTH, HeaderMap::new(), grpc::frame(&[]));
    let answer = timeout(time, check).await.map_err(|_| too_slow("its gRPC health check", time))?;
    let status = answer.ok().and_then(|answer| {
        HealthCheckResponse::decode(answer.body.get(grpc::PREFIX_BYTES..)?).ok()
    });
    match status.map(|response| response.status()) {
        None | Some(ServingStatus::Serving) => Ok(()),
        Some(status) => Err(format!("its gRPC health is {}", status.as_str_name())),
    }
}

fn get(path: &AgentPath) -> net::Request {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() = path.target().into();
    own_request(request)
}

fn too_slow(what: &str, time: Duration) -> String {
    format!("{what} took more than {} s", time.as_secs())
}

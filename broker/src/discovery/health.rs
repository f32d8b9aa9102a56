//! Decides whether the agent is healthy.

use std::time::Duration;

use http::{HeaderMap, Method};
use kynomesh_a2a::grpc;
use prost::Message;
use tokio::time::timeout;
use tonic::Code;
use tonic_health::pb::{HealthCheckResponse, health_check_response::ServingStatus};

use super::{agent_view::AgentView, find_card::CardAnswer, probe_request::probe_request};
use crate::{
    config::{AgentAddress, AgentPath, Config},
    net::Fault,
    upstream::AgentClient,
};

const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

pub(crate) type Health = Result<(), Unhealthy>;

/// Why the agent should get no new traffic.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unhealthy {
    /// It has not answered in time. One long call can do that to an agent that is sound.
    #[error("{what} took more than {} s", time.as_secs())]
    TooSlow { what: String, time: Duration },
    #[error("{0}")]
    Failing(String),
}

/// By `--health-path`, which alone decides when it is set.
pub(super) async fn by_path(agent: &AgentClient, path: &AgentPath, time: Duration) -> Health {
    let reply = timeout(time, agent.http.send(probe_request(Method::GET, path.target()))).await;
    let reply = reply.or(Err(Unhealthy::TooSlow { what: path.path().to_owned(), time }))?;
    match reply.map_err(|error| Unhealthy::Failing(error.cause))?.status() {
        status if status.is_success() => Ok(()),
        status => Err(Unhealthy::Failing(format!("{} answered {status}", path.path()))),
    }
}

/// By the answer to a request for the card, and by gRPC's health service if the agent has gRPC.
pub(super) async fn by_card_and_grpc(
    agent: &AgentClient,
    card: CardAnswer,
    view: &AgentView,
    address: &AgentAddress,
    config: &Config,
) -> Health {
    let time = config.probe_time;
    match card {
        CardAnswer::TooSlow => Err(Unhealthy::TooSlow { what: "its card".to_owned(), time }),
        // An agent that has never answered in HTTP/1.1 may serve nothing but gRPC.
        CardAnswer::NotHttp(cause) if !view.has_answered => {
            let serves_grpc = check_grpc(agent, view, address, time).await?;
            serves_grpc.then_some(()).ok_or(Unhealthy::Failing(cause))
        }
        CardAnswer::Absent(cause) | CardAnswer::Failing(cause) | CardAnswer::NotHttp(cause) => {
            Err(Unhealthy::Failing(cause))
        }
        _ if view.expects_grpc(config) => check_grpc(agent, view, address, time).await.map(drop),
        _ => Ok(()),
    }
}

/// Returns whether the agent speaks gRPC. It fails if that is not serving, or if the card lists it
/// and nothing listens. An agent that has no health service passes.
async fn check_grpc(
    agent: &AgentClient,
    view: &AgentView,
    address: &AgentAddress,
    time: Duration,
) -> Result<bool, Unhealthy> {
    let check = agent.call_grpc(address, GRPC_HEALTH, HeaderMap::new(), grpc::frame(&[]));
    let too_slow = Unhealthy::TooSlow { what: "its gRPC health check".to_owned(), time };
    let reply = match timeout(time, check).await.or(Err(too_slow))? {
        Ok(reply) => reply,
        Err(error) if error.fault == Fault::AgentUnreachable && view.lists_grpc() => {
            return Err(Unhealthy::Failing(format!(
                "cannot reach its gRPC at {address}: {}; if that is elsewhere, set --agent-grpc",
                error.cause
            )));
        }
        Err(error) if error.fault != Fault::GrpcNotServed && view.lists_grpc() => {
            return Err(Unhealthy::Failing(format!(
                "its gRPC health check broke: {}",
                error.cause
            )));
        }
        Err(_) => return Ok(false),
    };
    if let Some(code) = reply.status.filter(|code| is_failure(*code)) {
        return Err(Unhealthy::Failing(format!("its gRPC health check answered {code:?}")));
    }
    match reply.message.and_then(|it| HealthCheckResponse::decode(it).ok()).map(|it| it.status()) {
        None => Ok(reply.status.is_some()),
        Some(ServingStatus::Serving) => Ok(true),
        Some(status) => {
            Err(Unhealthy::Failing(format!("its gRPC health is {}", status.as_str_name())))
        }
    }
}

/// Any other status says that the agent has no health service, keeps it from us, or is busy.
fn is_failure(code: Code) -> bool {
    use Code::*;
    matches!(code, Unavailable | Internal | Unknown | DataLoss | DeadlineExceeded | Aborted)
}

//! An A2A agent for demonstrations and tests, on the A2A project's own crates.

mod card;
mod listen;
mod peers;
mod store;
mod work;

use std::{num::NonZeroU16, path::PathBuf, sync::Arc, time::Duration};

use a2a_grpc::GrpcHandler;
use a2a_pb::a2a_service_server::A2aServiceServer;
use a2a_server::{
    DefaultRequestHandler, StaticAgentCard, agent_card::agent_card_router, jsonrpc::jsonrpc_router,
    rest::rest_router,
};
use anyhow::Context;
use axum::routing::get;
use kynomesh_proto::sdk;
use tokio::signal::unix::{SignalKind, signal};
use tonic::service::Routes;
use tracing::info;

pub(crate) use self::{listen::Address, peers::send};
use self::{listen::Listener, peers::Peers};

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) http: Address,
    pub(crate) grpc: Address,
    pub(crate) work_time: Duration,
    pub(crate) capacity: Option<NonZeroU16>,
    pub(crate) topology_file: Option<PathBuf>,
}

/// Serves until SIGTERM. Like most agents, it does not drain: that is the broker's job.
pub(crate) async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let http = Listener::bind(&settings.http, sdk::PORT_VARIABLE).await?;
    let grpc = Listener::bind(&settings.grpc, sdk::GRPC_PORT_VARIABLE).await?;
    let (http_address, grpc_address) = (http.authority()?, grpc.authority()?);

    let card = card::public(&settings.name, &http_address, &grpc_address);
    let peers = settings.topology_file.as_ref().map(|file| {
        Peers::read(&settings.name, file).with_context(|| format!("cannot use {}", file.display()))
    });
    let executor = work::Echo::new(&settings, peers.transpose()?);
    let handler = DefaultRequestHandler::new(executor, store::RecentTasks::default())
        .with_capabilities(card.capabilities.clone())
        .with_extended_agent_card(card::extended(card.clone()));
    let handler = Arc::new(handler);

    let routes = agent_card_router(Arc::new(StaticAgentCard::new(card)))
        .nest(sdk::JSONRPC_PATH, jsonrpc_router(handler.clone()))
        .nest(sdk::REST_PATH, rest_router(handler.clone()))
        .route("/healthz", get("ok\n"));
    let services = Routes::new(A2aServiceServer::new(GrpcHandler::new(handler)))
        .add_service(tonic_health::server::health_reporter().1);

    info!(http = %http_address, grpc = %grpc_address, "listening");
    tokio::select! {
        result = http.serve(routes) => result?,
        result = grpc.serve(services.prepare().into_axum_router()) => result?,
        _ = terminate.recv() => {}
    }
    Ok(())
}

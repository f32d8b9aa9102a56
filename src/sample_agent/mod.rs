//! An A2A agent for demonstrations and tests, on the A2A project's own crates.

mod card;
mod peers;
mod store;
mod work;

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf, sync::Arc, time::Duration};

use a2a_grpc::GrpcHandler;
use a2a_pb::a2a_service_server::A2aServiceServer;
use a2a_server::{
    DefaultRequestHandler, StaticAgentCard, agent_card::agent_card_router, jsonrpc::jsonrpc_router,
    rest::rest_router,
};
use anyhow::Context;
use axum::{routing::get, serve::ListenerExt};
use kynomesh_proto::sdk;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tonic::transport::{Server, server::TcpIncoming};
use tracing::info;

use self::peers::Peers;
pub(crate) use self::peers::send;

pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) http: SocketAddr,
    pub(crate) grpc: SocketAddr,
    pub(crate) work_time: Duration,
    pub(crate) capacity: Option<NonZeroU16>,
    pub(crate) topology_file: Option<PathBuf>,
}

/// Serves until SIGTERM. Like most agents, it does not drain: that is the broker's job.
pub(crate) async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let http = bind(settings.http, "PORT").await?;
    let grpc = bind(settings.grpc, "GRPC_PORT").await?;
    let (http_address, grpc_address) = (http.local_addr()?, grpc.local_addr()?);

    let card = card::public(&settings.name, http_address, grpc_address);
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
    let http = axum::serve(http.tap_io(|stream| drop(stream.set_nodelay(true))), routes);
    let grpc = Server::builder()
        .add_service(A2aServiceServer::new(GrpcHandler::new(handler)))
        .add_service(tonic_health::server::health_reporter().1)
        .serve_with_incoming(TcpIncoming::from(grpc).with_nodelay(Some(true)));

    info!(http = %http_address, grpc = %grpc_address, "listening");
    tokio::select! {
        result = http => result?,
        result = grpc => result?,
        _ = terminate.recv() => {}
    }
    Ok(())
}

async fn bind(address: SocketAddr, variable: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address} ({variable})"))
}

//! An A2A 1.0 agent for demonstrations and tests.
//!
//! The A2A project's crates, here called the SDK, provide the types and serve the three bindings.
//! A call passes through `bindings` to `handler`, which keeps tasks in `store` and runs them with
//! `work`. A section sign (§) refers to version 1.0.1 of the A2A specification.

mod bindings;
mod card;
mod events;
mod fault;
mod handler;
mod listen;
mod listing;
mod peers;
mod settings;
mod store;
mod validate;
mod work;

use std::sync::Arc;

use a2a_server::{StaticAgentCard, agent_card::agent_card_router};
use anyhow::Context;
use axum::routing::get;
use kynomesh_proto::sdk;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

pub use self::{fault::Fault, listen::Address, peers::send, settings::Settings};
use self::{handler::Handler, listen::Listener, peers::Peers, work::Worker};

/// Serves until SIGTERM. Like most agents, it does not drain: that is the broker's job.
pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let http = Listener::bind(&settings.http, sdk::PORT_VARIABLE).await?;
    let grpc = Listener::bind(&settings.grpc, sdk::GRPC_PORT_VARIABLE).await?;
    let (http_address, grpc_address) = (http.authority()?, grpc.authority()?);

    let card = card::public(&settings.name, &http_address, &grpc_address);
    let peers = settings.topology_file.as_ref().map(|file| {
        Peers::read(&settings.name, file).with_context(|| format!("cannot use {}", file.display()))
    });
    let worker = Worker::new(&settings, peers.transpose()?);
    let handler = Arc::new(Handler::new(worker, card::extended(card.clone()), settings.fault));

    let jsonrpc = bindings::jsonrpc::router(handler.clone(), settings.fault);
    let http_routes = agent_card_router(Arc::new(StaticAgentCard::new(card)))
        .nest(sdk::JSONRPC_PATH, jsonrpc.clone())
        // httpx adds a slash to a base URL.
        .nest(&format!("{}/", sdk::JSONRPC_PATH), jsonrpc)
        .nest(sdk::REST_PATH, bindings::rest::router(handler.clone()))
        .route("/healthz", get("ok\n"));
    let grpc_routes = bindings::grpc::router(handler);

    info!(http = %http_address, grpc = %grpc_address, "listening");
    tokio::select! {
        result = http.serve(http_routes) => result?,
        result = grpc.serve(grpc_routes) => result?,
        _ = terminate.recv() => {}
    }
    Ok(())
}

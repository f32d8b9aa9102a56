//! Starts a daemon: opens its ports, and runs the control loop.

use std::{io, net::SocketAddr, sync::Arc};

use kynomesh_trust::IdentityError;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::info;

use crate::{
    agents::AgentTable,
    api::{operator_routes, routes, server},
    backend::Backend,
    config::Config,
    control_loop::control_loop,
    journal_link::sync_with_journal,
};

/// Why a daemon did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A port could not be bound.
    #[error("cannot listen on {0}: {1}; choose another address")]
    Listen(SocketAddr, io::Error),
    /// Its certificate cannot be used.
    #[error(transparent)]
    Identity(#[from] IdentityError),
    /// The system refused a signal handler.
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

/// Runs a daemon until SIGTERM.
pub async fn run<B: Backend>(config: Config, backend: B) -> Result<(), StartError> {
    let mut terminate = signal(SignalKind::terminate())?;
    config.identity.server()?;
    let (config, agents) = (Arc::new(config), AgentTable::new(B::IDLE_WINDOW));
    let read_only = routes::router(&config, &agents);
    let api = server::with_reports(read_only.clone(), &agents)
        .merge(operator_routes::router(&config, &agents));
    for (address, routes) in
        [(config.listen, api)].into_iter().chain(config.metrics_listen.zip(Some(read_only)))
    {
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|cause| StartError::Listen(address, cause))?;
        info!(address = %listener.local_addr()?, "listening");
        tokio::spawn(kynomesh_trust::serve_port(listener, routes, config.identity.clone()));
    }
    if let Some(address) = config.journal.clone() {
        tokio::spawn(sync_with_journal(address, config.identity.clone(), agents.clone()));
    }
    control_loop(&backend, &agents, terminate.recv()).await;
    Ok(())
}

//! The daemon as a process. Its ports take TLS or plaintext, told apart by the first byte.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use kynomesh_proto::{
    daemon::daemon_server::{DaemonServer, SERVICE_NAME},
    trust::{Identity, IdentityError, TLS_HANDSHAKE},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;
use tracing::{debug, info, warn};

use crate::{
    Fleet,
    agents::Agents,
    intake::{Intake, Verified},
    pages,
    steer::steer,
};

/// On each port. A set at its default limits has 50 brokers for each agent.
const CONNECTIONS: usize = 8192;
/// For a handshake, a request's head, or the answer to a ping.
const PATIENCE: Duration = Duration::from_secs(20);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const REPORT_BYTES: usize = 64 << 10;

/// Everything that a daemon is told at its start.
#[derive(Debug)]
pub struct Config {
    /// The set's name.
    pub set: String,
    /// Its namespace, for the metrics' labels.
    pub namespace: String,
    /// The port for brokers, pages and metrics.
    pub listen: SocketAddr,
    /// A second port, for pages and metrics only.
    pub metrics_listen: Option<SocketAddr>,
    /// The daemon's certificate, and the authority that signs its brokers'.
    pub identity: Identity,
}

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
pub async fn run(config: Config, fleet: impl Fleet) -> Result<(), StartError> {
    let mut terminate = signal(SignalKind::terminate())?;
    config.identity.server()?;
    let (config, agents) = (Arc::new(config), Agents::new());
    let pages = pages::router(&config, &agents);
    let intake = DaemonServer::new(Intake(agents.clone())).max_decoding_message_size(REPORT_BYTES);
    let api = pages.clone().route_service(&format!("/{SERVICE_NAME}/{{method}}"), intake);
    for (address, routes) in
        [(config.listen, api)].into_iter().chain(config.metrics_listen.zip(Some(pages)))
    {
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|cause| StartError::Listen(address, cause))?;
        info!(address = %listener.local_addr()?, "listening");
        tokio::spawn(accept(listener, routes, config.clone()));
    }
    steer(&fleet, &agents, terminate.recv()).await;
    Ok(())
}

async fn accept(listener: TcpListener, routes: Router, config: Arc<Config>) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (routes, config) = (routes.clone(), config.clone());
        match listener.accept().await {
            Ok((stream, peer)) => drop(tokio::spawn(async move {
                if let Err(error) = open(stream, routes, &config.identity).await {
                    debug!(%peer, %error, "a connection failed");
                }
                drop(place);
            })),
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn open(stream: TcpStream, mut routes: Router, identity: &Identity) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    timeout(PATIENCE, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] {
        return serve(stream, routes).await;
    }
    let acceptor = TlsAcceptor::from(Arc::new(identity.server()?));
    let stream = timeout(PATIENCE, acceptor.accept(stream)).await??;
    if let Some([certificate, ..]) = stream.get_ref().1.peer_certificates() {
        routes = routes.layer(Extension(Verified(certificate.clone())));
    }
    serve(stream, routes).await
}

async fn serve(
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
    routes: Router,
) -> Result<(), BoxError> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(PATIENCE)
        .keep_alive_timeout(PATIENCE);
    builder.serve_connection(TokioIo::new(io), TowerToHyperService::new(routes)).await
}

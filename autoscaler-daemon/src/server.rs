//! Starts the daemon and serves its ports. Each takes TLS or plaintext, told apart by the first
//! byte.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use kynomesh_proto::{
    daemon::daemon_server::{DaemonServer, SERVICE_NAME},
    net,
    trust::{Identity, IdentityError, TLS_HANDSHAKE},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;
use tracing::{debug, info};

use crate::{
    Backend,
    agents::AgentTable,
    control_loop::control_loop,
    reports::{ClientCertificate, ReportService},
    routes,
};

/// The limit on each port. A set at its default limits has 50 brokers for each agent.
const MAX_CONNECTIONS: usize = 8192;
/// The timeout for a TLS handshake, a request's head, or the reply to an HTTP/2 ping.
const IO_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPORT_BYTES: usize = 64 << 10;

/// A daemon's settings.
#[derive(Debug)]
pub struct Config {
    /// The set's name.
    pub set: String,
    /// Its namespace, for the metrics' labels.
    pub namespace: String,
    /// The address for brokers' reports, the HTTP routes and metrics.
    pub listen: SocketAddr,
    /// A second address, for the HTTP routes and metrics only.
    pub metrics_listen: Option<SocketAddr>,
    /// The daemon's certificate, and the authority that signs its brokers' certificates.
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
pub async fn run(config: Config, backend: impl Backend) -> Result<(), StartError> {
    let mut terminate = signal(SignalKind::terminate())?;
    config.identity.server()?;
    let (config, agents) = (Arc::new(config), AgentTable::new());
    let read_only = routes::router(&config, &agents);
    let reports = DaemonServer::new(ReportService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES);
    let api = read_only.clone().route_service(&format!("/{SERVICE_NAME}/{{method}}"), reports);
    for (address, routes) in
        [(config.listen, api)].into_iter().chain(config.metrics_listen.zip(Some(read_only)))
    {
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|cause| StartError::Listen(address, cause))?;
        info!(address = %listener.local_addr()?, "listening");
        tokio::spawn(accept(listener, routes, config.clone()));
    }
    control_loop(&backend, &agents, terminate.recv()).await;
    Ok(())
}

async fn accept(listener: TcpListener, routes: Router, config: Arc<Config>) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let (routes, config) = (routes.clone(), config.clone());
        let (stream, peer) = net::accept(&listener).await;
        tokio::spawn(async move {
            if let Err(error) = serve_connection(stream, routes, &config.identity).await {
                debug!(%peer, %error, "a connection failed");
            }
            drop(permit);
        });
    }
}

async fn serve_connection(
    stream: TcpStream,
    mut routes: Router,
    identity: &Identity,
) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    timeout(IO_TIMEOUT, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] {
        return serve_http(stream, routes).await;
    }
    let acceptor = TlsAcceptor::from(Arc::new(identity.server()?));
    let stream = timeout(IO_TIMEOUT, acceptor.accept(stream)).await??;
    if let Some([certificate, ..]) = stream.get_ref().1.peer_certificates() {
        routes = routes.layer(Extension(ClientCertificate(certificate.clone())));
    }
    serve_http(stream, routes).await
}

async fn serve_http(
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
    routes: Router,
) -> Result<(), BoxError> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IO_TIMEOUT);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IO_TIMEOUT)
        .keep_alive_timeout(IO_TIMEOUT);
    builder.serve_connection(TokioIo::new(io), TowerToHyperService::new(routes)).await
}

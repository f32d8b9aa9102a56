//! Serves the daemon's ports. Each takes TLS or plaintext, told apart by the first byte.

use std::{sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use kynomesh_os::net;
use kynomesh_proto::daemon::{
    activation_server::{self, ActivationServer},
    daemon_server::{self, DaemonServer},
    directory_server::{self, DirectoryServer},
};
use kynomesh_trust::{Identity, TLS_HANDSHAKE};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::BoxError;
use tracing::debug;

use super::{
    activation::ActivationService,
    reports::{ClientCertificate, ReportService},
};
use crate::{agents::AgentTable, config::Config};

/// The limit on each port. A set at its default limits has 50 brokers for each agent.
const MAX_CONNECTIONS: usize = 8192;
/// The timeout for a TLS handshake, a request's head, or the reply to an HTTP/2 ping.
const IO_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPORT_BYTES: usize = 256 << 10;

/// Adds the gRPC services for brokers and the activator to `routes`.
pub(crate) fn with_reports(routes: Router, agents: &AgentTable) -> Router {
    let reports = DaemonServer::new(ReportService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES);
    let directory = DirectoryServer::new(ReportService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES);
    let activation = ActivationServer::new(ActivationService(agents.clone()))
        .max_decoding_message_size(MAX_REPORT_BYTES);
    routes
        .route_service(&format!("/{}/{{method}}", activation_server::SERVICE_NAME), activation)
        .route_service(&format!("/{}/{{method}}", daemon_server::SERVICE_NAME), reports)
        .route_service(&format!("/{}/{{method}}", directory_server::SERVICE_NAME), directory)
}

/// Serves `routes` on one port, for as long as the daemon runs.
pub(crate) async fn serve(listener: TcpListener, routes: Router, config: Arc<Config>) {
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

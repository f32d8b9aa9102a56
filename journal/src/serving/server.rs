//! Serves the journal's routes on its port, or on streams from the broker that embeds it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{Extension, Router, routing::get};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use kynomesh_proto::journal::journal_server::{JournalServer, SERVICE_NAME};
use kynomesh_trust::{Identity, TLS_HANDSHAKE};
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream},
    net::{TcpListener, TcpStream},
    sync::{Semaphore, mpsc::UnboundedReceiver},
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tonic::{Request, service::interceptor::InterceptedService};
use tower::BoxError;
use tracing::debug;

use super::{
    service::{Peer, Service},
    workers::Workers,
};
use crate::settings::MAX_MESSAGE_BYTES;

const MAX_CONNECTIONS: usize = 8192;
/// The timeout for a TLS handshake, a request's head, or the reply to an HTTP/2 ping.
const IO_TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) fn routes(workers: Workers) -> Router {
    let service = JournalServer::new(Service(workers))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let refuse_strangers = |request: Request<()>| Peer::of(&request).map(drop).map(|()| request);
    let service = InterceptedService::new(service, refuse_strangers);
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route_service(&format!("/{SERVICE_NAME}/{{method}}"), service)
}

/// Takes TLS or plaintext, told apart by the first byte.
pub(crate) async fn serve_port(
    listener: TcpListener,
    routes: Router,
    identity: Identity,
) -> Infallible {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = permits.clone().acquire_owned().await;
        let (stream, peer) = kynomesh_os::net::accept(&listener).await;
        let connection = serve_tcp(stream, routes.clone(), identity.clone());
        tokio::spawn(async move {
            let _permit = permit;
            connection.await.inspect_err(|error| debug!(%peer, %error, "a connection failed"))
        });
    }
}

/// Returns once no stream is open, and no more can come.
pub(crate) async fn serve_streams(mut streams: UnboundedReceiver<DuplexStream>, routes: Router) {
    let (routes, mut open) = (routes.layer(Extension(Peer::Embedder)), JoinSet::new());
    loop {
        tokio::select! {
            Some(stream) = streams.recv() => drop(open.spawn(serve_http(stream, routes.clone()))),
            Some(_) = open.join_next() => {}
            else => return,
        }
    }
}

async fn serve_tcp(stream: TcpStream, routes: Router, identity: Identity) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    timeout(IO_TIMEOUT, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] {
        return serve_http(stream, routes).await;
    }
    let handshake = TlsAcceptor::from(Arc::new(identity.server()?)).accept(stream);
    let stream = timeout(IO_TIMEOUT, handshake).await??;
    let routes = match stream.get_ref().1.peer_certificates() {
        Some([own, ..]) => routes.layer(Extension(Peer::Certified(own.clone()))),
        _ => routes,
    };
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

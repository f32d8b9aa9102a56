//! Serves a port of the daemon or of the journal, to the set's own parts and to anyone.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{BoxError, Extension, Router};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::pki_types::CertificateDer;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tracing::debug;

use crate::certificates::{Identity, TLS_HANDSHAKE};

/// The limit on each port. A set at its default limits has 50 brokers for each agent.
const MAX_CONNECTIONS: usize = 8192;
/// The timeout for a TLS handshake, a request's head, or the reply to an HTTP/2 ping.
const IO_TIMEOUT: Duration = Duration::from_secs(20);

/// An extension of each request whose client has a certificate from the set's authority.
#[derive(Clone)]
pub struct ClientCertificate(pub CertificateDer<'static>);

/// Takes TLS or plaintext, told apart by the first byte.
pub async fn serve_port(listener: TcpListener, routes: Router, identity: Identity) -> Infallible {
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
        Some([own, ..]) => routes.layer(Extension(ClientCertificate(own.clone()))),
        _ => routes,
    };
    serve_http(stream, routes).await
}

/// Serves one connection, in whichever version of HTTP it speaks.
pub async fn serve_http(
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

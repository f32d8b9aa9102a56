//! Reaches the daemon, the journal or a broker, as a part of the same set.

use std::{error::Error, io, sync::Arc, time::Duration};

use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tonic::transport::{Channel, Endpoint};
use tower::service_fn;

use crate::certificates::Identity;

const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Between pings while a call waits, and for the answer to one.
const PING_TIME: Duration = Duration::from_secs(5);

impl Identity {
    /// Begins mutual TLS on `io`, with a server that has to prove to be `server_name`.
    pub async fn handshake<Io>(&self, server_name: &str, io: Io) -> io::Result<TlsStream<Io>>
    where
        Io: AsyncRead + AsyncWrite + Unpin,
    {
        handshake(self.client().map_err(io::Error::other)?.into(), server_name, io).await
    }

    /// A gRPC channel to the server at a `HOST:PORT`, which has to prove to be `server_name`.
    pub fn channel_to(&self, address: &str, server_name: &'static str) -> Channel {
        let (address, identity) = (address.to_owned(), self.clone());
        grpc_channel(move || {
            let (address, identity) = (address.clone(), identity.clone());
            async move {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                identity.handshake(server_name, stream).await
            }
        })
    }
}

/// As [`Identity::handshake`], with settings that are at hand.
pub async fn handshake<Io: AsyncRead + AsyncWrite + Unpin>(
    tls: Arc<ClientConfig>,
    server_name: &str,
    io: Io,
) -> io::Result<TlsStream<Io>> {
    let name = server_name.to_owned().try_into().map_err(io::Error::other)?;
    TlsConnector::from(tls).connect(name, io).await
}

/// What has gone wrong with a call on such a channel. The errors around it say only "transport error".
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// A gRPC channel that calls `connect` when it is first used, and whenever its connection has broken.
pub fn grpc_channel<Connecting, Io>(connect: impl Fn() -> Connecting + Send + 'static) -> Channel
where
    Connecting: Future<Output = io::Result<Io>> + Send + 'static,
    Io: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let connector = service_fn(move |_| {
        let connecting = connect();
        async { connecting.await.map(TokioIo::new) }
    });
    Endpoint::from_static("http://kynomesh.internal")
        .connect_timeout(CONNECT_TIME)
        .http2_keep_alive_interval(PING_TIME)
        .keep_alive_timeout(PING_TIME)
        .connect_with_connector_lazy(connector)
}

//! Callers for the measurements of memory.

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{Request, header};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::proxy::Proxy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wire {
    /// HTTP/1.1
    Plain,
    /// HTTP/1.1 over TLS
    Tls,
    /// HTTP/2 in plaintext
    Http2,
}

pub(crate) enum Caller {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

pub(crate) async fn connect(proxy: &Proxy, wire: Wire) -> Result<Caller> {
    let stream =
        TcpStream::connect(("127.0.0.1", if wire == Wire::Tls { proxy.tls } else { proxy.plain }))
            .await?;
    stream.set_nodelay(true)?;
    // Closing with a reset leaves no port in TIME_WAIT for the next wave to trip over.
    stream.set_zero_linger()?;
    match wire {
        Wire::Plain => over_http1(stream).await,
        Wire::Tls => {
            over_http1(proxy.connector.connect("localhost".try_into()?, stream).await?).await
        }
        Wire::Http2 => {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            Ok(Caller::Http2(sender))
        }
    }
}

async fn over_http1(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Caller> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(Caller::Http1(sender))
}

impl Caller {
    /// Returns the body of a successful reply.
    pub(crate) async fn post(&mut self, path: &str, body: Bytes) -> Result<Incoming> {
        let request = Request::post(path).header(header::CONTENT_TYPE, "application/json");
        let reply = match self {
            Self::Http1(sender) => {
                sender
                    .send_request(request.header(header::HOST, "localhost").body(body.into())?)
                    .await
            }
            Self::Http2(sender) => {
                sender
                    .send_request(request.uri(format!("http://localhost{path}")).body(body.into())?)
                    .await
            }
        }?;
        ensure!(reply.status().is_success(), "{path} answered {}", reply.status());
        Ok(reply.into_body())
    }
}

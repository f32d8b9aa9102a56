//! HTTP clients, for the measurements of memory and for checking that a process is ready.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::{agent::GRPC_PATH, proxy::Proxy};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Http1,
    Http1OverTls,
    /// HTTP/2 in plaintext
    Http2,
}

pub(crate) enum Caller {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

pub(crate) async fn connect(proxy: &Proxy, protocol: Protocol) -> Result<Caller> {
    let port = if protocol == Protocol::Http1OverTls { proxy.tls_port } else { proxy.plain_port };
    let stream = dial(port).await?;
    match protocol {
        Protocol::Http1 => over_http1(stream).await,
        Protocol::Http1OverTls => {
            over_http1(proxy.connector.connect("localhost".try_into()?, stream).await?).await
        }
        Protocol::Http2 => {
            let (sender, connection) =
                http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            Ok(Caller::Http2(sender))
        }
    }
}

/// Over HTTP/1.1.
pub(crate) async fn connect_plain(port: u16) -> Result<Caller> {
    over_http1(dial(port).await?).await
}

async fn dial(port: u16) -> Result<TcpStream> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.set_nodelay(true)?;
    // Closing with a reset leaves no port in TIME_WAIT, so later connections do not run out of ports.
    stream.set_zero_linger()?;
    Ok(stream)
}

/// The value of a series on the `/metrics` page at `port`, or with no labels the sum over all labels.
pub(crate) async fn metric(port: u16, series: &str) -> Result<f64> {
    let page = metrics_page(port).await?;
    let rests = page.lines().filter_map(|line| line.strip_prefix(series));
    let values = rests.filter(|it| it.starts_with([' ', '{']));
    let values = values.filter_map(|it| it.rsplit(' ').next()?.parse::<f64>().ok());
    values.reduce(|sum, it| sum + it).with_context(|| format!("there is no series {series}"))
}

pub(crate) async fn metrics_page(port: u16) -> Result<String> {
    get(port, Request::get("/metrics")).await
}

/// The body of the reply, on a new connection.
pub(crate) async fn get(port: u16, request: http::request::Builder) -> Result<String> {
    let stream = TcpStream::connect(("127.0.0.1", port)).await?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = request.header(header::HOST, "localhost");
    let reply = sender.send_request(request.body(Full::new(Bytes::new()))?).await?;
    Ok(String::from_utf8(reply.collect().await?.to_bytes().into())?)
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
        self.post_with(path, body, &None).await
    }

    /// The same with one more header.
    pub(crate) async fn post_with(
        &mut self,
        path: &str,
        body: Bytes,
        more: &Option<(&str, String)>,
    ) -> Result<Incoming> {
        let media_type = if path == GRPC_PATH { "application/grpc" } else { "application/json" };
        let request = Request::post(path).header(header::CONTENT_TYPE, media_type);
        let request = request.header("a2a-version", "1.0");
        let request =
            more.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let reply = match self {
            Self::Http1(sender) => {
                sender.ready().await?;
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

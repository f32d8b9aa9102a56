//! An agent on a Unix socket that hands each request to the test, which answers it step by step.

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::stream;
use http::{HeaderMap, Request, Response, StatusCode, Version, response::Builder};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use serde_json::{Value, json};
use tokio::{
    net::UnixListener,
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use super::*;

pub(crate) const CARD: &str = "/.well-known/agent-card.json";
pub(crate) const OLD_CARD: &str = "/.well-known/agent.json";
pub(crate) const GRPC_HEALTH: &str = "/grpc.health.v1.Health/Check";

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Pages = Arc<Mutex<Vec<(String, Response<Bytes>)>>>;

pub(crate) fn card(origin: &str, grpc: &str) -> Value {
    json!({"name": "scripted", "supportedInterfaces": [
        {"url": format!("{origin}/rpc"), "protocolBinding": "JSONRPC"},
        {"url": format!("{origin}/rest"), "protocolBinding": "HTTP+JSON"},
        {"url": grpc, "protocolBinding": "GRPC"},
    ]})
}

pub(crate) fn local_card() -> Value {
    card("http://localhost:9999", "localhost:50051")
}

/// Dropping it closes every connection, as a crash does.
pub(crate) struct Agent {
    pages: Pages,
    exchanges: mpsc::UnboundedReceiver<Exchange>,
    _server: JoinSet<()>,
}

impl Agent {
    pub(crate) fn start(socket: &Path) -> Self {
        Self::speaking(socket, None)
    }

    /// With a version of HTTP, it speaks no other.
    pub(crate) fn speaking(socket: &Path, only: Option<Version>) -> Self {
        let _ = std::fs::remove_file(socket);
        let listener = UnixListener::bind(socket).unwrap();
        let (to_test, exchanges) = mpsc::unbounded_channel();
        let pages = Pages::default();
        let mut server = JoinSet::new();
        server.spawn(serve(listener, only, pages.clone(), to_test));
        let agent = Self { pages, exchanges, _server: server };
        agent.serve(CARD, Response::builder(), local_card().to_string());
        agent.serve(OLD_CARD, Response::builder().status(404), "");
        agent.serve(GRPC_HEALTH, Response::builder().header("grpc-status", "12"), "");
        agent
    }

    /// From now on, answers `path` without asking the test.
    pub(crate) fn serve(&self, path: &str, head: Builder, body: impl Into<Bytes>) {
        self.pages.lock().unwrap().push((path.to_owned(), head.body(body.into()).unwrap()));
    }

    /// From now on, requests for `path` come to the test again.
    pub(crate) fn stop_serving(&self, path: &str) {
        self.pages.lock().unwrap().retain(|(served, _)| served != path);
    }

    pub(crate) async fn next(&mut self) -> Exchange {
        soon("a request at the agent", self.exchanges.recv()).await.unwrap()
    }

    pub(crate) fn was_not_called(&self) -> bool {
        self.exchanges.is_empty()
    }
}

async fn serve(
    listener: UnixListener,
    only: Option<Version>,
    pages: Pages,
    to_test: mpsc::UnboundedSender<Exchange>,
) {
    let service = service_fn(move |request: Request<Incoming>| {
        let (answer, answered) = oneshot::channel();
        let exchange = Exchange { request, answer };
        let target = exchange.request.uri().path_and_query().unwrap().as_str();
        match pages.lock().unwrap().iter().rfind(|(path, _)| path == target) {
            Some((_, page)) => drop(exchange.answer.send(page.clone().map(whole))),
            None => drop(to_test.send(exchange)),
        }
        answered
    });
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let service = service.clone();
        connections.spawn(async move {
            let (builder, io) = (auto::Builder::new(TokioExecutor::new()), TokioIo::new(stream));
            let _ = match only {
                None => builder.serve_connection_with_upgrades(io, service).await,
                Some(Version::HTTP_2) => builder.http2_only().serve_connection(io, service).await,
                Some(_) => builder.http1_only().serve_connection(io, service).await,
            };
        });
    }
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(io::Error::other).boxed_unsync()
}

/// A request that waits for its answer. Dropping it breaks the connection.
pub(crate) struct Exchange {
    pub(crate) request: Request<Incoming>,
    answer: oneshot::Sender<Response<Body>>,
}

impl Exchange {
    pub(crate) async fn body(&mut self) -> Bytes {
        self.request.body_mut().collect().await.unwrap().to_bytes()
    }

    /// Returns the request, of which more may still be read.
    pub(crate) fn answer(self, head: Builder, body: impl Into<Bytes>) -> Request<Incoming> {
        let _ = self.answer.send(head.body(whole(body.into())).unwrap());
        self.request
    }

    /// Answers with a complete reply in the request's own protocol.
    pub(crate) async fn ok(mut self, body: impl Into<Bytes>) {
        self.body().await;
        let stream = self.stream();
        stream.send(body).await;
        stream.end().await;
    }

    /// Begins a stream of gRPC messages or of events, whichever fits the request.
    pub(crate) fn stream(self) -> Stream {
        let is_grpc = self.request.version() == Version::HTTP_2;
        let (frames, mut queued) = mpsc::channel(1);
        let body = StreamBody::new(stream::poll_fn(move |cx| queued.poll_recv(cx)));
        let media_type = if is_grpc { "application/grpc" } else { "text/event-stream" };
        let head = Response::builder().status(StatusCode::OK).header("content-type", media_type);
        let _ = self.answer.send(head.body(body.boxed_unsync()).unwrap());
        Stream { frames, is_grpc }
    }

    /// Waits until the broker has given the request up.
    pub(crate) async fn closed(mut self) {
        self.body().await;
        soon("the request to close", self.answer.closed()).await;
    }
}

pub(crate) struct Stream {
    frames: mpsc::Sender<io::Result<Frame<Bytes>>>,
    is_grpc: bool,
}

impl Stream {
    pub(crate) async fn send(&self, bytes: impl Into<Bytes>) {
        self.frames.send(Ok(Frame::data(bytes.into()))).await.unwrap();
    }

    /// Sends `piece` again and again, until the broker closes the stream.
    pub(crate) async fn flood(self, piece: Bytes) {
        while self.frames.send(Ok(Frame::data(piece.clone()))).await.is_ok() {}
    }

    pub(crate) async fn end(self) {
        if self.is_grpc {
            self.end_with(&[("grpc-status", "0")]).await;
        }
    }

    pub(crate) async fn end_with(self, trailers: &[(&str, &str)]) {
        let pair = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
        let trailers = HeaderMap::from_iter(trailers.iter().map(pair));
        self.frames.send(Ok(Frame::trailers(trailers))).await.unwrap();
    }

    pub(crate) async fn abort(self) {
        self.frames.send(Err(io::Error::other("aborted"))).await.unwrap();
    }

    pub(crate) async fn closed(self) {
        soon("the stream to close", self.frames.closed()).await;
    }
}

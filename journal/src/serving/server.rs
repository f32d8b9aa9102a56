//! The journal's routes, and how they are served to the broker that embeds it.

use axum::{Extension, Router, routing::get};
use kynomesh_proto::journal::{
    journal_server::{self, JournalServer},
    operator_server::{self, OperatorServer},
};
use kynomesh_trust::serve_http;
use tokio::{io::DuplexStream, sync::mpsc::UnboundedReceiver, task::JoinSet};
use tonic::{Request, service::interceptor::InterceptedService};

use super::{
    operator_service::OperatorService,
    service::{Peer, Service},
    workers::Workers,
};
use crate::settings::MAX_MESSAGE_BYTES;

pub(crate) fn routes(workers: Workers) -> Router {
    let operator = OperatorServer::new(OperatorService(workers.clone()));
    let operator = InterceptedService::new(operator, |request: Request<()>| {
        Peer::of(&request)?
            .must_be(kynomesh_trust::is_operator, "the set's operator")
            .map(|()| request)
    });
    let service = JournalServer::new(Service(workers))
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES);
    let refuse_strangers = |request: Request<()>| Peer::of(&request).map(drop).map(|()| request);
    let service = InterceptedService::new(service, refuse_strangers);
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route_service(&format!("/{}/{{method}}", journal_server::SERVICE_NAME), service)
        .route_service(&format!("/{}/{{method}}", operator_server::SERVICE_NAME), operator)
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

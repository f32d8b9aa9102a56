//! The admin port: metrics and probes. Nothing here changes the broker.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{Request, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use http_body_util::BodyExt;
use tower::{ServiceExt, service_fn};
use tower_http::compression::CompressionLayer;

use crate::{
    call::Call,
    fault::Fault,
    server::Shared,
    stack::{Replying, Stack},
};

pub(crate) fn build(shared: &Arc<Shared>) -> impl Stack + use<> {
    let router = Router::new()
        .route("/metrics", get(metrics).layer(CompressionLayer::new()))
        .route("/healthz", get("ok\n"))
        .route("/livez", get(alive))
        .route("/readyz", get(ready))
        .with_state(shared.clone());
    service_fn(move |call: Box<Call>| -> Replying {
        let responding = router.clone().oneshot(Request::from_parts(call.head, String::new()));
        Box::pin(async {
            Ok(responding.await?.map(|body| Box::pin(body.map_err(|_| Fault::BadRequest)) as _))
        })
    })
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Response {
    match shared.metrics.render(&shared) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// The agent's health alone. A drain is no reason to restart it.
async fn alive(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    match shared.discovery.refresh().await {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(cause) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("the agent is not ready: {cause}\n"))
        }
    }
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    if shared.set.as_ref().is_some_and(|set| !set.has_joined()) {
        return (StatusCode::SERVICE_UNAVAILABLE, "waiting for the daemon\n".to_owned());
    }
    let answer = shared.drain.started.run_until_cancelled(alive(State(shared.clone()))).await;
    answer.unwrap_or_else(|| (StatusCode::SERVICE_UNAVAILABLE, "draining\n".to_owned()))
}

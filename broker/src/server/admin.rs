//! The admin port: metrics and probes. Nothing here changes the broker.

use std::{fmt::Display, pin::pin, rc::Rc, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use http_body_util::BodyExt;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::{ServiceBuilder, ServiceExt};
use tower_http::compression::CompressionLayer;

use super::{state::BrokerState, workers::spawn_connection};
use crate::{
    net::{Fault, Listener, PortConfig, ReplyBody, Request, ResponseFuture, SharedService},
    proxy::{check_connection, render_errors},
    telemetry::Metrics,
};

/// How long `/livez` waits for a busy agent. A kubelet's timeout may be as short as one second.
const BUSY_ANSWER_TIME: Duration = Duration::from_millis(500);

/// Runs for the life of the broker: the admin port stays open through a drain.
pub(super) async fn serve_admin(listener: Listener, port: PortConfig, state: Arc<BrokerState>) {
    let probes = Router::new()
        .route("/livez", get(alive))
        .route("/readyz", get(ready))
        .with_state(state.clone());
    serve_metrics_and(probes, listener, port, state.metrics.clone()).await;
}

/// Serves `/metrics`, `/healthz` and `probes`.
pub(super) async fn serve_metrics_and(
    probes: Router,
    listener: Listener,
    port: PortConfig,
    all: Arc<Metrics>,
) {
    let router = probes
        .route("/metrics", get(metrics).layer(CompressionLayer::new()).with_state(all.clone()))
        .route("/healthz", get("ok\n"));
    let routes = move |request: Request| -> ResponseFuture {
        let replying = router.clone().oneshot(request.map(|_| String::new()));
        Box::pin(async {
            let Ok(reply) = replying.await;
            Ok(reply.map(|body| ReplyBody::new(body.map_err(|_| Fault::BadRequest))))
        })
    };
    let stack = ServiceBuilder::new()
        .layer(render_errors::layer(all, None))
        .layer(check_connection::layer());
    let stack = stack.service(SharedService::from_fn(routes));
    let port = Rc::new(PortConfig { closing: CancellationToken::new(), ..port });
    listener.run(&port.closing, |connection| spawn_connection(connection, &port, &stack)).await;
}

async fn metrics(State(all): State<Arc<Metrics>>) -> Response {
    match all.render() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// A drain is no reason to restart the pod. Nor is an agent that is silent while it has work: one
/// call may be blocking its event loop, and that call gets as long as a drain would give it.
async fn alive(State(state): State<Arc<BrokerState>>) -> (StatusCode, String) {
    let mut health = pin!(state.discovery.check_health());
    let early = timeout(BUSY_ANSWER_TIME, &mut health).await.ok();
    let tasks = state.background_tasks();
    let has_work = state.metrics.inflight() > 0 || tasks > 0;
    if early != Some(Ok(())) && has_work && state.discovery.may_be_busy(state.config.grace) {
        return (StatusCode::OK, "the agent is busy\n".to_owned());
    }
    health_page(match early {
        Some(health) => health,
        None => health.await,
    })
}

async fn ready(State(state): State<Arc<BrokerState>>) -> (StatusCode, String) {
    if state.set.as_ref().is_some_and(|set| set.member.is_waiting_for_daemon()) {
        return (StatusCode::SERVICE_UNAVAILABLE, "waiting for the daemon\n".to_owned());
    }
    if let Some(Err(cause)) = state.access_control.as_ref().map(|it| it.check_keys_are_loaded()) {
        return (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n"));
    }
    // A replica that retires stays ready for as long as no other can take its traffic.
    let is_needed = state.set.as_ref().is_some_and(|set| set.member.is_only_replica());
    if state.drain.retiring.is_cancelled() && !is_needed {
        return (StatusCode::SERVICE_UNAVAILABLE, "draining\n".to_owned());
    }
    match state.drain.started.run_until_cancelled(state.discovery.check_health()).await {
        Some(health) => health_page(health),
        None => (StatusCode::SERVICE_UNAVAILABLE, "draining\n".to_owned()),
    }
}

fn health_page(health: Result<(), impl Display>) -> (StatusCode, String) {
    match health {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(cause) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("the agent is not ready: {cause}\n"))
        }
    }
}

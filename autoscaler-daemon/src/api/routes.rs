//! The daemon's open HTTP routes. They change nothing, and show no content.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    dashboard,
    error::{ApiError, api_error},
    metrics,
    overview::{Overview, Summary},
};
use crate::{
    agents::AgentTable,
    autoscaler::{history::History, windows},
    config::Config,
};

/// The route that answers with an [`Overview`].
pub const AGENTS_PATH: &str = "/api/v1/agentdeploys";

type RouteState = State<(Arc<Config>, AgentTable)>;

pub(crate) fn router(config: &Arc<Config>, agents: &AgentTable) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/metrics", get(scrape))
        .route(AGENTS_PATH, get(overview))
        .route(&format!("{AGENTS_PATH}/{{name}}/metrics"), get(window_metrics))
        .route(&format!("{AGENTS_PATH}/{{name}}/history"), get(history))
        .with_state((config.clone(), agents.clone()))
        .merge(dashboard::router())
}

async fn scrape(State((config, agents)): RouteState) -> Result<impl IntoResponse, ApiError> {
    let text = metrics::render(&config, &agents);
    let text = text.map_err(|error| api_error(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

pub(super) fn unknown_agent(name: &str) -> ApiError {
    api_error(StatusCode::NOT_FOUND, format!("no agent is named {name:?}; see {AGENTS_PATH}"))
}

async fn overview(State((config, agents)): RouteState) -> Json<Overview> {
    Json(Overview::of(&config, &agents))
}

#[derive(Deserialize)]
struct HistoryQuery {
    #[serde(default)]
    after: f64,
}

async fn history(
    State((_, agents)): RouteState,
    Path(name): Path<String>,
    Query(HistoryQuery { after }): Query<HistoryQuery>,
) -> Result<Json<Value>, ApiError> {
    let agents = agents.lock();
    let agent = agents.get(&name).ok_or_else(|| unknown_agent(&name))?;
    let History { uid, began_at, points, .. } = &agent.history;
    let points: Vec<_> = points.iter().filter(|point| point.at > after).collect();
    let curve = agent.latest.as_ref().map(|(_, it)| agent.autoscaler.recent.curve(it.knee.calls));
    Ok(Json(json!({"uid": uid, "beganAt": began_at, "moments": points, "curve": curve})))
}

#[derive(Deserialize)]
struct MetricsQuery {
    #[serde(alias = "lookbackSeconds")]
    lookback_seconds: Option<u64>,
}

async fn window_metrics(
    State((_, agents)): RouteState,
    Path(name): Path<String>,
    Query(MetricsQuery { lookback_seconds }): Query<MetricsQuery>,
) -> Result<Json<Value>, ApiError> {
    let longest = windows::MAX_WINDOW.as_secs();
    if lookback_seconds > Some(longest) {
        return Err(api_error(
            StatusCode::BAD_REQUEST,
            format!("lookback_seconds is at most {longest}"),
        ));
    }
    let (now, agents) = (agents.now(), agents.lock());
    let agent = agents.get(&name).ok_or_else(|| unknown_agent(&name))?;
    let (totals, by_transport) = agent.windows.stats(lookback_seconds.filter(|it| *it > 0));
    let mut metrics = json!(totals);
    metrics["byTransport"] = json!(by_transport);
    metrics["saturation"] = json!(Summary::of(&name, agent, now).map(|it| it.saturation));
    metrics["agentdeploy"] = name.into();
    Ok(Json(json!({"metrics": metrics})))
}

//! The daemon's read-only routes.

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

use crate::{Config, Overview, Summary, agents::Agents, dashboard, metrics, windows};

/// The route that answers with an [`Overview`].
pub const AGENTS_PATH: &str = "/api/v1/agentdeploys";

type Shared = State<(Arc<Config>, Agents)>;
type Refusal = (StatusCode, Json<Value>);

pub(crate) fn router(config: &Arc<Config>, agents: &Agents) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/metrics", get(scrape))
        .route(AGENTS_PATH, get(overview))
        .route(&format!("{AGENTS_PATH}/{{name}}/metrics"), get(windowed))
        .route(&format!("{AGENTS_PATH}/{{name}}/history"), get(history))
        .with_state((config.clone(), agents.clone()))
        .merge(dashboard::router())
}

fn refusal(status: StatusCode, message: impl ToString) -> Refusal {
    (status, Json(json!({"message": message.to_string()})))
}

async fn scrape(State((config, agents)): Shared) -> Result<impl IntoResponse, Refusal> {
    let text = metrics::render(&config, &agents);
    let text = text.map_err(|error| refusal(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

fn unknown(name: &str) -> Refusal {
    refusal(StatusCode::NOT_FOUND, format!("no agent is named {name:?}; see {AGENTS_PATH}"))
}

async fn overview(State((config, agents)): Shared) -> Json<Overview> {
    Json(Overview::of(&config, &agents))
}

#[derive(Deserialize)]
struct After {
    #[serde(default)]
    after: f64,
}

async fn history(
    State((_, agents)): Shared,
    Path(name): Path<String>,
    Query(After { after }): Query<After>,
) -> Result<Json<Value>, Refusal> {
    let agents = agents.lock();
    let agent = agents.get(&name).ok_or_else(|| unknown(&name))?;
    let moments: Vec<_> = agent.history.moments.iter().filter(|moment| moment.at > after).collect();
    let curve = agent.latest.as_ref().map(|(_, it)| agent.autoscaler.recent.curve(it.knee.calls));
    Ok(Json(json!({"moments": moments, "curve": curve})))
}

#[derive(Deserialize)]
struct Lookback {
    #[serde(alias = "lookbackSeconds")]
    lookback_seconds: Option<u64>,
}

async fn windowed(
    State((_, agents)): Shared,
    Path(name): Path<String>,
    Query(Lookback { lookback_seconds }): Query<Lookback>,
) -> Result<Json<Value>, Refusal> {
    let longest = windows::LONGEST.as_secs();
    if lookback_seconds > Some(longest) {
        return Err(refusal(
            StatusCode::BAD_REQUEST,
            format!("lookback_seconds is at most {longest}"),
        ));
    }
    let (now, agents) = (agents.now(), agents.lock());
    let agent = agents.get(&name).ok_or_else(|| unknown(&name))?;
    let (totals, by_transport) = agent.windows.figures(lookback_seconds.filter(|it| *it > 0));
    let mut metrics = json!(totals);
    metrics["byTransport"] = json!(by_transport);
    metrics["saturation"] = json!(Summary::of(&name, agent, now).map(|it| it.saturation));
    metrics["agentdeploy"] = name.into();
    Ok(Json(json!({"metrics": metrics})))
}

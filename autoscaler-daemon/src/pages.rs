//! The daemon's read-only routes.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Path, Query, State},
    http::{StatusCode, header},
    response::IntoResponse,
    routing::get,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Basis, Config,
    agents::{Agents, Tracked},
    metrics, windows,
};

/// The route that answers with an [`Overview`].
pub const AGENTS_PATH: &str = "/api/v1/agentdeploys";

/// A whole set at one moment.
#[derive(Debug, Deserialize, Serialize)]
pub struct Overview {
    /// Its agents, by name.
    pub agentdeploys: Vec<Summary>,
}

/// One agent at one moment.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its short name.
    pub name: String,
    /// Sends in flight over all replicas, as the mean of the last second.
    pub inflight: f64,
    /// The knee that the autoscaler steers by.
    pub knee: f64,
    /// While no slowing has been seen: the load up to which there was none.
    pub knee_at_least: Option<f64>,
    /// How closely the knee is known, from 0 to 1.
    pub confidence: f64,
    /// In flight, over the knee times the ready replicas.
    pub saturation: f64,
    /// What the autoscaler wants.
    pub desired_replicas: u32,
    /// Replicas that get traffic.
    pub ready_replicas: u32,
    /// Brokers that are reporting.
    pub reporting_replicas: u32,
    /// Why the autoscaler wants that count.
    pub reason: String,
}

impl Summary {
    pub(crate) fn of(name: &str, agent: &Tracked) -> Option<Self> {
        let (counts, assessment) = agent.latest.as_ref()?;
        let (knee, load) = (assessment.knee, assessment.load);
        Some(Self {
            name: name.to_owned(),
            inflight: load.inflight,
            knee: knee.calls,
            knee_at_least: if let Basis::AtLeast(calls) = knee.basis { Some(calls) } else { None },
            confidence: knee.confidence,
            saturation: load.inflight / (knee.calls * f64::from(counts.ready.max(1))),
            desired_replicas: assessment.decision.replicas,
            ready_replicas: counts.ready,
            reporting_replicas: load.reporting,
            reason: assessment.decision.reason.clone(),
        })
    }
}

type Shared = State<(Arc<Config>, Agents)>;
type Refusal = (StatusCode, Json<Value>);

pub(crate) fn router(config: &Arc<Config>, agents: &Agents) -> Router {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/metrics", get(scrape))
        .route(AGENTS_PATH, get(overview))
        .route(&format!("{AGENTS_PATH}/{{name}}/metrics"), get(windowed))
        .with_state((config.clone(), agents.clone()))
}

fn refusal(status: StatusCode, message: impl ToString) -> Refusal {
    (status, Json(json!({"message": message.to_string()})))
}

async fn scrape(State((config, agents)): Shared) -> Result<impl IntoResponse, Refusal> {
    let text = metrics::render(&config, &agents);
    let text = text.map_err(|error| refusal(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn overview(State((_, agents)): Shared) -> Json<Overview> {
    let agents = agents.lock();
    let summaries = agents.iter().filter_map(|(name, agent)| Summary::of(name, agent));
    Json(Overview { agentdeploys: summaries.collect() })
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
    let agents = agents.lock();
    let agent = agents.get(&name).ok_or_else(|| {
        refusal(StatusCode::NOT_FOUND, format!("no agent is named {name:?}; see {AGENTS_PATH}"))
    })?;
    let (totals, by_transport) = agent.windows.figures(lookback_seconds.filter(|it| *it > 0));
    let mut metrics = json!(totals);
    metrics["byTransport"] = json!(by_transport);
    metrics["saturation"] = json!(Summary::of(&name, agent).map(|it| it.saturation));
    metrics["agentdeploy"] = name.into();
    Ok(Json(json!({"metrics": metrics})))
}

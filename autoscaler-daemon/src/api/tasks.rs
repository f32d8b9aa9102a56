//! Searches and reads tasks for the dashboard. `operator_routes.rs` guards these routes.

use axum::{
    Json, Router,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use kynomesh_operator::{
    Filter, Operator, OperatorError, Page, TaskDetails, parse_caller, parse_states, parse_time,
};
use serde::Deserialize;

use super::error::{ApiError, api_error};

const PAGE_SIZE: u32 = 50;

/// A form sends its empty fields too.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    id: String,
    agent: String,
    caller: String,
    state: String,
    context: String,
    since: String,
    until: String,
    page_token: String,
}

pub(super) fn router(operator: Operator) -> Router {
    // An id may have any character, so it is no part of a path.
    Router::new()
        .route("/api/v1/tasks", get(search))
        .route("/api/v1/task", get(read))
        .with_state(operator)
}

async fn search(
    State(operator): State<Operator>,
    Query(fields): Query<Fields>,
) -> Result<Json<Page>, ApiError> {
    let filter = Filter {
        caller: parse("caller", &fields.caller, parse_caller)?.unwrap_or_default(),
        states: parse("state", &fields.state, parse_states)?.unwrap_or_default(),
        since: parse("since", &fields.since, parse_time)?,
        until: parse("until", &fields.until, parse_time)?,
        agent: fields.agent,
        context: fields.context,
    };
    operator.search(&filter, PAGE_SIZE, &fields.page_token).await.map(Json).map_err(to_api_error)
}

async fn read(
    State(operator): State<Operator>,
    Query(fields): Query<Fields>,
) -> Result<Json<TaskDetails>, ApiError> {
    operator.read(&fields.agent, &fields.id).await.map(Json).map_err(to_api_error)
}

fn parse<T>(
    field: &str,
    text: &str,
    parser: fn(&str) -> Result<T, String>,
) -> Result<Option<T>, ApiError> {
    let parsed = (!text.is_empty()).then(|| parser(text)).transpose();
    parsed.map_err(|remedy| api_error(StatusCode::BAD_REQUEST, format!("{field}: {remedy}")))
}

fn to_api_error(error: OperatorError) -> ApiError {
    let status = match error {
        OperatorError::NotFound => StatusCode::NOT_FOUND,
        OperatorError::BadRequest(_) => StatusCode::BAD_REQUEST,
        OperatorError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
    };
    api_error(status, error)
}

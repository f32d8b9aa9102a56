//! The routes that show content. They need the operator's token. A daemon has them only under
//! `kynomesh up`; for a cluster, `kynomesh dashboard` serves those of the tasks on the operator's machine.

use std::path::PathBuf;

use axum::{
    Json, Router,
    extract::{Path, Request, State},
    http::{StatusCode, header},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::get,
};
use kynomesh_operator::Operator;
use kynomesh_trust::JOURNAL_NAME;

use super::{
    error::{ApiError, api_error},
    routes::{AGENTS_PATH, unknown_agent},
    tasks,
};
use crate::{
    agents::AgentTable,
    backend::crashes::Crash,
    config::Config,
    operator::{OperatorToken, operator_identity},
};

pub(crate) fn router(config: &Config, agents: &AgentTable) -> Router {
    let Some(run) = &config.run_dir else { return Router::new() };
    let Some(token) = OperatorToken::read(run) else { return Router::new() };
    let journal =
        config.journal.as_ref().map(|it| operator_identity(run).channel_to(it, JOURNAL_NAME));
    Router::new()
        .route(&format!("{AGENTS_PATH}/{{name}}/crash"), get(latest_crash))
        .route_layer(from_fn_with_state(token.clone(), require_token))
        .with_state((run.clone(), agents.clone()))
        .merge(journal.map(|it| task_routes(Operator::new(it), token)).unwrap_or_default())
}

/// The routes from which the dashboard's page of tasks reads.
pub fn task_routes(operator: Operator, token: OperatorToken) -> Router {
    tasks::router(operator).route_layer(from_fn_with_state(token, require_token))
}

async fn require_token(
    State(token): State<OperatorToken>,
    request: Request,
    next: Next,
) -> Response {
    let header = request.headers().get(header::AUTHORIZATION);
    let given = header.and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    if !given.is_some_and(|given| token.matches(given)) {
        let message = "this needs the token in the link that `kynomesh up` or `kynomesh dashboard` has printed; \
                       send it as `Authorization: Bearer TOKEN`";
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        return (challenge, api_error(StatusCode::UNAUTHORIZED, message)).into_response();
    }
    ([(header::CACHE_CONTROL, "no-store")], next.run(request).await).into_response()
}

async fn latest_crash(
    State((run, agents)): State<(PathBuf, AgentTable)>,
    Path(name): Path<String>,
) -> Result<Json<Option<Crash>>, ApiError> {
    // The name becomes part of a path, so it has to be an agent's.
    if !agents.lock().contains_key(&name) {
        return Err(unknown_agent(&name));
    }
    Crash::read(&run, &name).map(Json).map_err(|cause| {
        let message = format!("cannot read the latest crash of {name}: {cause}");
        api_error(StatusCode::INTERNAL_SERVER_ERROR, message)
    })
}

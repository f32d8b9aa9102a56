//! The REST binding, which the specification calls HTTP+JSON (§11).

use std::sync::Arc;

use a2a::{A2AError, error_code};
use a2a_server::{RequestHandler, rest::rest_router};
use axum::{
    Json, Router,
    extract::Request,
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{body, checks, version};

const A2A_JSON: HeaderValue = HeaderValue::from_static("application/a2a+json");

pub(crate) fn router(handler: Arc<impl RequestHandler>) -> Router {
    rest_router(handler).route_layer(middleware::from_fn(check_and_correct))
}

async fn check_and_correct(request: Request, sdk: Next) -> Response {
    let is_list = request.uri().path() == "/tasks";
    let response = match check(request).await {
        Ok(request) => sdk.run(request).await,
        Err(error) => return error_response(&error),
    };
    match response.status() {
        StatusCode::OK if is_list => {
            body::edit_response(response, body::add_required_page_fields).await
        }
        StatusCode::OK => response,
        status => {
            with_a2a_json(body::edit_response(response, |it| correct_error(status, it)).await)
        }
    }
}

async fn check(request: Request) -> Result<Request, A2AError> {
    let (head, body) = request.into_parts();
    let bytes = body::read_request(body).await?;
    version::check(&head)?;
    // The SDK refuses a body that is not JSON.
    if head.uri.path().starts_with("/message")
        && let Ok(send) = serde_json::from_slice(&bytes)
    {
        checks::json_send(&send)?;
    }
    Ok(Request::from_parts(head, bytes.into()))
}

/// The SDK answers in plain text when it cannot parse a body or a query. In its other errors, it
/// writes the time with an offset, where §5.6.1 requires `Z`.
fn correct_error(status: StatusCode, body: &mut Value) {
    if let Value::String(text) = body {
        let error = match status {
            StatusCode::METHOD_NOT_ALLOWED => {
                A2AError::new(error_code::METHOD_NOT_FOUND, "this path takes another HTTP method")
            }
            StatusCode::BAD_REQUEST => A2AError::invalid_params(&*text),
            _ => A2AError::invalid_request(&*text),
        };
        *body = error_body(status, &error);
    }
    let details = body.pointer_mut("/error/details").and_then(Value::as_array_mut);
    for detail in details.into_iter().flatten() {
        if let Some(Value::String(time)) = detail.pointer_mut("/metadata/timestamp") {
            *time = time.replace("+00:00", "Z");
        }
    }
}

fn error_response(error: &A2AError) -> Response {
    let status = StatusCode::from_u16(error.http_status_code()).unwrap_or(StatusCode::BAD_REQUEST);
    with_a2a_json((status, Json(error_body(status, error))).into_response())
}

/// A `google.rpc.Status` (§11.6), for the errors that this file raises.
fn error_body(status: StatusCode, error: &A2AError) -> Value {
    let name = match error.code {
        error_code::VERSION_NOT_SUPPORTED => "FAILED_PRECONDITION",
        error_code::METHOD_NOT_FOUND => "UNIMPLEMENTED",
        _ => "INVALID_ARGUMENT",
    };
    // The details are the same as on JSON-RPC.
    let (code, message, details) = (status.as_u16(), &error.message, error.to_jsonrpc_error().data);
    json!({"error": {"code": code, "status": name, "message": message, "details": details}})
}

fn with_a2a_json(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_TYPE, A2A_JSON);
    response
}

//! The JSON-RPC binding (§9).

use std::sync::Arc;

use a2a::{A2AError, JsonRpcId, JsonRpcResponse, VERSION, methods};
use a2a_server::{RequestHandler, jsonrpc::jsonrpc_router};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, request::Parts},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{body, checks, version};
use crate::fault::Fault;

pub(crate) fn router(handler: Arc<impl RequestHandler>, fault: Option<Fault>) -> Router {
    jsonrpc_router(handler).route_layer(middleware::from_fn_with_state(fault, check_and_correct))
}

async fn check_and_correct(
    State(fault): State<Option<Fault>>,
    request: Request,
    sdk: Next,
) -> Response {
    if request.method() != Method::POST {
        return sdk.run(request).await;
    }
    let (mut head, body) = request.into_parts();
    let (mut bytes, mut call) = match body::read_request(body).await.and_then(parse) {
        Ok(parsed) => parsed,
        Err(error) => return error_response(Value::Null, &error),
    };
    if let Err(error) = check(&head, &call) {
        return error_response(call["id"].take(), &error);
    }
    // The SDK gives every error the status 200.
    if fault == Some(Fault::ServerError) && is_send(&call) {
        return (StatusCode::INTERNAL_SERVER_ERROR, Fault::MESSAGE).into_response();
    }
    // The SDK checks the version again, and looks for it only in the header.
    head.headers.insert("a2a-version", HeaderValue::from_static(VERSION));
    // A call may leave out its parameters (§9.4.8), but the SDK requires them.
    if call["params"].is_null() {
        call["params"] = json!({});
        bytes = call.to_string().into();
    }
    let is_list = call["method"] == methods::LIST_TASKS;
    // A send can last long, and must not hold a second copy of its message meanwhile.
    drop(call);

    let response = sdk.run(Request::from_parts(head, bytes.into())).await;
    if !is_list {
        return response;
    }
    body::edit_response(response, |reply| {
        if let Some(page) = reply.get_mut("result") {
            body::add_required_page_fields(page);
        }
    })
    .await
}

/// The value is always an object.
fn parse(bytes: Bytes) -> Result<(Bytes, Value), A2AError> {
    match serde_json::from_slice(&bytes) {
        Ok(call @ Value::Object(_)) => Ok((bytes, call)),
        Ok(_) => Err(A2AError::invalid_request("send one JSON-RPC request object, not a batch")),
        Err(error) => Err(A2AError::parse_error(format!("the request is not JSON: {error}"))),
    }
}

fn check(head: &Parts, call: &Value) -> Result<(), A2AError> {
    version::check(head)?;
    match call["method"].as_str() {
        _ if is_send(call) => checks::json_send(&call["params"]),
        Some(methods::LIST_TASKS) => checks::json_list(&call["params"]),
        _ => Ok(()),
    }
}

fn is_send(call: &Value) -> bool {
    call["method"] == methods::SEND_MESSAGE || call["method"] == methods::SEND_STREAMING_MESSAGE
}

fn error_response(id: Value, error: &A2AError) -> Response {
    let id = serde_json::from_value(id).unwrap_or(JsonRpcId::Null);
    Json(JsonRpcResponse::error(id, error.to_jsonrpc_error())).into_response()
}

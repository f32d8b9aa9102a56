//! The errors of the JSON routes.

use axum::{Json, http::StatusCode};
use serde_json::{Value, json};

pub(super) type ApiError = (StatusCode, Json<Value>);

pub(super) fn api_error(status: StatusCode, message: impl ToString) -> ApiError {
    (status, Json(json!({"message": message.to_string()})))
}

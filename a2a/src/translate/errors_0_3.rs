//! A call's error on REST and gRPC of A2A 0.3, as the Python SDK writes it. Neither has a reason
//! for programs, so gRPC's message begins with the error's name.

use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::call_error::CallError;
use crate::error_codes::{INVALID_PARAMS, ProtocolError, RpcCode, TASK_NOT_CANCELABLE};

/// The errors that are given in an agent's place, each with its name, its status and its code.
const FORMS: [(ProtocolError, &str, StatusCode, RpcCode); 2] = [
    (TASK_NOT_CANCELABLE, "TaskNotCancelableError", StatusCode::CONFLICT, RpcCode::UNIMPLEMENTED),
    (
        INVALID_PARAMS,
        "InvalidParamsError",
        StatusCode::UNPROCESSABLE_ENTITY,
        INVALID_PARAMS.rpc_code,
    ),
];

impl CallError {
    pub(super) fn to_rest_0_3(&self) -> (StatusCode, Value) {
        let form = FORMS.iter().find(|it| Some(it.0.jsonrpc_code) == self.jsonrpc_code);
        (form.map_or(self.http_status, |it| it.2), json!({"message": self.message}))
    }

    pub(super) fn to_grpc_0_3(&self) -> HeaderMap {
        match FORMS.iter().find(|it| Some(it.0.jsonrpc_code) == self.jsonrpc_code) {
            Some((_, name, _, code)) => {
                Self::of_status(*code, format!("{name}: {}", self.message), Vec::new()).to_grpc()
            }
            None => self.to_grpc(),
        }
    }
}

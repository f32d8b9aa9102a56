//! A call's error on REST and gRPC of A2A 0.3, as the Python SDK writes it. Neither has a reason
//! for programs, so gRPC's message begins with the error's name.

use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::call_error::CallError;
use crate::error_codes::{
    INVALID_PARAMS, PROTOCOL_ERRORS, ProtocolError, RpcCode, TASK_NOT_CANCELABLE, TASK_NOT_FOUND,
    UNSUPPORTED_OPERATION,
};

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
    pub(super) fn with_reason_of_rest_0_3(self) -> Self {
        let reason = match self.http_status.as_u16() {
            404 => TASK_NOT_FOUND,
            409 => TASK_NOT_CANCELABLE,
            422 => INVALID_PARAMS,
            501 => UNSUPPORTED_OPERATION,
            _ => return self,
        };
        Self { is_from_translation: false, ..Self::new(reason, self.message) }
    }

    /// The name of `TASK_NOT_FOUND` is `TaskNotFoundError`.
    pub(super) fn with_reason_of_grpc_0_3(self) -> Self {
        let Some((name, message)) = self.message.split_once("Error: ") else { return self };
        let is_named = |it: &&ProtocolError| it.reason.replace('_', "").eq_ignore_ascii_case(name);
        match PROTOCOL_ERRORS.iter().find(is_named) {
            Some(reason) => Self { is_from_translation: false, ..Self::new(*reason, message) },
            None => self,
        }
    }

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

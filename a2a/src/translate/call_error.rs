//! A call's error, between the dialects, and its JSON on JSON-RPC and REST.

use http::StatusCode;
use serde_json::{Value, json};

use super::field_error::FieldError;
use crate::{
    error::{A2A_DOMAIN, OWN_DOMAIN, jsonrpc_code_for},
    error_codes::{
        INVALID_AGENT_RESPONSE, INVALID_PARAMS, PROTOCOL_ERRORS, ProtocolError, RpcCode,
    },
    framing::SplitError,
};

pub(super) const ERROR_INFO: &str = "type.googleapis.com/google.rpc.ErrorInfo";
const BAD_REQUEST: &str = "type.googleapis.com/google.rpc.BadRequest";
/// A detail of this type holds any JSON, under `value`.
pub(super) const ANY_JSON: &str = "type.googleapis.com/google.protobuf.Value";
/// The reason of an error whose JSON-RPC code is the agent's own. Its metadata has that `code`.
const OWN_CODE: &str = "JSONRPC_ERROR";
/// A larger body is not read as JSON. The start of it becomes the message.
const MAX_JSON_BYTES: usize = 256 * 1024;
const MAX_TEXT_CHARACTERS: usize = 500;

/// An error from the agent, or from the translation of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct CallError {
    /// Absent for an error from below the protocol, such as a 401 or a 503.
    pub(crate) jsonrpc_code: Option<i64>,
    pub(crate) rpc_code: RpcCode,
    pub(super) http_status: StatusCode,
    pub(crate) message: String,
    /// Each is a protobuf `Any` in JSON, with its `@type`.
    pub(super) details: Vec<Value>,
    /// Whether the translation has failed, and not the agent's handling of the call.
    pub is_from_translation: bool,
}

impl CallError {
    pub(crate) fn new(error: ProtocolError, message: impl Into<String>) -> Self {
        Self {
            jsonrpc_code: Some(error.jsonrpc_code),
            rpc_code: error.rpc_code,
            http_status: error.rpc_code.http_status(),
            message: message.into(),
            details: vec![error_info(error.reason, A2A_DOMAIN, json!({}))],
            is_from_translation: true,
        }
    }

    pub(super) fn of_request(error: FieldError) -> Self {
        let mut this = Self::new(INVALID_PARAMS, format!("the request is refused: {error}"));
        let violation = json!({"field": error.path, "description": error.problem});
        this.details.push(json!({"@type": BAD_REQUEST, "fieldViolations": [violation]}));
        this
    }

    /// For a reply that cannot be given to the caller, because of `problem`.
    pub fn of_reply(problem: impl std::fmt::Display) -> Self {
        let message = format!("the call has run, but its reply cannot be translated: {problem}");
        Self::new(INVALID_AGENT_RESPONSE, message)
    }

    /// For a reply that has failed, or that cannot be cut into messages.
    pub fn of_split(error: SplitError) -> Self {
        match error {
            SplitError::Failed(status, body) => Self::of_http(status, &body),
            problem => Self::of_reply(problem),
        }
    }

    /// Reads the body of a reply that has failed, or the data of an event that is an error.
    pub(crate) fn of_http(status: StatusCode, body: &[u8]) -> Self {
        let json = Some(body).filter(|body| body.len() <= MAX_JSON_BYTES);
        let json: Value = json.and_then(|it| serde_json::from_slice(it).ok()).unwrap_or_default();
        let error = &json["error"];
        let Some(message) = error["message"].as_str() else {
            let text = String::from_utf8_lossy(&body[..body.len().min(MAX_JSON_BYTES)]);
            let message =
                format!("the agent answered {status}: {:.MAX_TEXT_CHARACTERS$}", text.trim());
            let code = RpcCode::of_http(status);
            return Self {
                http_status: failing(status, code),
                ..Self::of_status(code, message, Vec::new())
            };
        };
        match error["code"].as_i64() {
            Some(code) if json.get("jsonrpc").is_some() || code < 0 => {
                Self::of_jsonrpc(status, code, message, &error["data"])
            }
            _ => {
                let named = error["status"].as_str().and_then(RpcCode::of_name);
                let code = named.unwrap_or(RpcCode::of_http(status));
                Self::of_status(code, message.to_owned(), details_in(&error["details"]))
            }
        }
    }

    /// From the code, the message and the details that REST and gRPC both have.
    pub(super) fn of_status(rpc_code: RpcCode, message: String, details: Vec<Value>) -> Self {
        let by_reason = details.iter().filter(|it| it["@type"] == ERROR_INFO).find_map(|info| {
            let known = PROTOCOL_ERRORS.iter().find(|it| info["reason"] == it.reason);
            let own = || info["metadata"]["code"].as_str().filter(|_| info["reason"] == OWN_CODE);
            known.map(|it| it.jsonrpc_code).or_else(|| own()?.parse().ok())
        });
        Self {
            jsonrpc_code: by_reason.or(rpc_code.usual_error().map(|it| it.jsonrpc_code)),
            rpc_code,
            http_status: rpc_code.http_status(),
            message,
            details,
            is_from_translation: false,
        }
    }

    fn of_jsonrpc(status: StatusCode, code: i64, message: &str, data: &Value) -> Self {
        let known = PROTOCOL_ERRORS.iter().find(|it| it.jsonrpc_code == code);
        // Clients of 1.0 look for an error's data in the metadata of its reason, which holds strings.
        let is_metadata = data.as_object().is_some_and(|it| it.values().all(Value::is_string));
        let (metadata, mut details) = match known {
            Some(_) if is_metadata => (data.clone(), Vec::new()),
            _ => (json!({}), details_in(data)),
        };
        match known {
            Some(known) if details.iter().any(|it| it["reason"] == known.reason) => {}
            Some(known) => details.insert(0, error_info(known.reason, A2A_DOMAIN, metadata)),
            None => {
                details.push(error_info(OWN_CODE, OWN_DOMAIN, json!({"code": code.to_string()})))
            }
        }
        let rpc_code = match known {
            Some(known) if !is_refusal_by_http(status) => known.rpc_code,
            _ => RpcCode::of_http(status),
        };
        let error = Self::of_status(rpc_code, message.to_owned(), details);
        Self { jsonrpc_code: Some(code), ..error }
    }

    /// The `error` member of a JSON-RPC response, and the HTTP status to send it with.
    pub(super) fn to_jsonrpc(&self) -> (StatusCode, Value) {
        let code = self.jsonrpc_code.unwrap_or(jsonrpc_code_for(self.http_status).into());
        let mut error = json!({"code": code, "message": self.message});
        if !self.details.is_empty() {
            error["data"] = self.details.clone().into();
        }
        let is_in_protocol = self.jsonrpc_code.is_some() && !is_refusal_by_http(self.http_status);
        (if is_in_protocol { StatusCode::OK } else { self.http_status }, error)
    }

    /// The body of a REST reply, and its status.
    pub(super) fn to_rest(&self) -> (StatusCode, Value) {
        let error = json!({
            "code": self.http_status.as_u16(),
            "status": self.rpc_code.name(),
            "message": self.message,
            "details": self.details,
        });
        (self.http_status, json!({"error": error}))
    }
}

/// Whether a client, or a load balancer before it, acts on this status whatever the body says.
fn is_refusal_by_http(status: StatusCode) -> bool {
    matches!(status.as_u16(), 401 | 403 | 429 | 502..=504)
}

/// A redirect, or a 200 with an error in it, must still be an error to a REST caller.
fn failing(status: StatusCode, code: RpcCode) -> StatusCode {
    if status.as_u16() >= 400 { status } else { code.http_status() }
}

fn error_info(reason: &str, domain: &str, metadata: Value) -> Value {
    json!({"@type": ERROR_INFO, "reason": reason, "domain": domain, "metadata": metadata})
}

/// 1.0 has a list of details, each with its type. Anything else becomes one such detail.
fn details_in(data: &Value) -> Vec<Value> {
    match data {
        Value::Null => Vec::new(),
        Value::Array(items) if items.iter().all(|it| it["@type"].is_string()) => items.clone(),
        _ => vec![json!({"@type": ANY_JSON, "value": data})],
    }
}

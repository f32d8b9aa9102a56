//! An error in the JSON of each binding and version.
//!
//! The broker makes gRPC's form of its own errors with tonic, which this crate cannot use.

use std::collections::HashMap;

use http::StatusCode;
use serde_json::json;

use crate::{
    call_info::{CallInfo, ReplyForm},
    error_codes::{INTERNAL_ERROR, RpcCode},
    operations::Version,
};

/// JSON-RPC's first code for a server's own errors. A2A's begin just below it.
const JSONRPC_SERVER_ERROR: i32 = -32000;

/// The `domain` of the `google.rpc.ErrorInfo` of an error that A2A defines.
pub const A2A_DOMAIN: &str = "a2a-protocol.org";
/// The same for a broker's own errors.
pub const OWN_DOMAIN: &str = "kynomesh.kyno.sh";

/// The JSON-RPC code of an error that has only an HTTP status.
pub(crate) fn jsonrpc_code_for(status: StatusCode) -> i32 {
    if status.is_server_error() { INTERNAL_ERROR.jsonrpc_code as i32 } else { JSONRPC_SERVER_ERROR }
}

/// An error that a proxy gives in an agent's place.
pub struct ErrorReply {
    /// Its HTTP status.
    pub status: StatusCode,
    /// The number of its `google.rpc.Code`.
    pub code: i32,
    /// Its code on JSON-RPC, if A2A or JSON-RPC has one for it.
    pub jsonrpc_code: Option<i32>,
    /// For people.
    pub message: String,
    /// For programs: the `reason` of its `google.rpc.ErrorInfo`.
    pub reason: &'static str,
    /// Who defines that reason.
    pub domain: &'static str,
    /// The `metadata` of the same.
    pub metadata: HashMap<String, String>,
}

impl ErrorReply {
    /// The body of an answer to `call`.
    pub fn to_json(&self, call: &CallInfo) -> String {
        let Self { status, code, jsonrpc_code, message, reason, domain, metadata } = self;
        let code_name = RpcCode::of_number(*code).name();
        let details = json!([{
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": reason,
            "domain": domain,
            "metadata": metadata,
        }]);
        let code = jsonrpc_code.unwrap_or(jsonrpc_code_for(*status));
        let mut jsonrpc = json!({"code": code, "message": message, "data": details});
        let rest = json!({"code": status.as_u16(), "status": code_name, "message": message, "details": details});
        match call.reply_form() {
            ReplyForm::JsonRpc => call.jsonrpc_response("error", jsonrpc),
            // Clients of 0.3 read a JSON-RPC error object at the top level. `error` stands beside
            // it, so that a program which reads our errors can do so alike in both versions.
            ReplyForm::Rest(Version::V0_3) => {
                jsonrpc["error"] = rest;
                jsonrpc.to_string()
            }
            ReplyForm::Rest(Version::V1_0) | ReplyForm::Grpc => json!({"error": rest}).to_string(),
        }
    }

    /// The same as a server-sent event.
    pub fn to_event(&self, call: &CallInfo) -> String {
        format!("event: error\ndata: {}\n\n", self.to_json(call))
    }
}

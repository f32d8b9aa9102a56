//! The codes by which each binding says what has gone wrong.

use http::StatusCode;

/// A `google.rpc.Code`, which REST writes by name and gRPC by number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RpcCode(usize);

/// Each is at the index of its number, with the HTTP status that stands for it.
const RPC_CODES: [(&str, u16); 17] = [
    ("OK", 200),
    ("CANCELLED", 499),
    ("UNKNOWN", 500),
    ("INVALID_ARGUMENT", 400),
    ("DEADLINE_EXCEEDED", 504),
    ("NOT_FOUND", 404),
    ("ALREADY_EXISTS", 409),
    ("PERMISSION_DENIED", 403),
    ("RESOURCE_EXHAUSTED", 429),
    ("FAILED_PRECONDITION", 400),
    ("ABORTED", 409),
    ("OUT_OF_RANGE", 400),
    ("UNIMPLEMENTED", 501),
    ("INTERNAL", 500),
    ("UNAVAILABLE", 503),
    ("DATA_LOSS", 500),
    ("UNAUTHENTICATED", 401),
];

impl RpcCode {
    const UNKNOWN: Self = Self(2);
    const INVALID_ARGUMENT: Self = Self(3);
    pub(crate) const NOT_FOUND: Self = Self(5);
    const FAILED_PRECONDITION: Self = Self(9);
    pub(crate) const UNIMPLEMENTED: Self = Self(12);
    const INTERNAL: Self = Self(13);
    const UNAVAILABLE: Self = Self(14);

    pub(crate) fn of_number(number: i32) -> Self {
        let is_error = |number: &usize| (1..RPC_CODES.len()).contains(number);
        number.try_into().ok().filter(is_error).map_or(Self::UNKNOWN, Self)
    }

    pub(crate) fn of_name(name: &str) -> Option<Self> {
        Self::find(|it| it.0 == name)
    }

    pub(crate) fn of_http(status: StatusCode) -> Self {
        match status.as_u16() {
            413 | 415 | 422 => Self::INVALID_ARGUMENT,
            500 => Self::INTERNAL,
            502 => Self::UNAVAILABLE,
            status => Self::find(|it| it.1 == status).unwrap_or(Self::UNKNOWN),
        }
    }

    fn find(is_wanted: impl Fn(&(&str, u16)) -> bool) -> Option<Self> {
        (1..RPC_CODES.len()).find(|at| is_wanted(&RPC_CODES[*at])).map(Self)
    }

    pub(crate) fn number(self) -> i32 {
        self.0 as i32
    }

    pub(crate) fn name(self) -> &'static str {
        RPC_CODES[self.0].0
    }

    pub(crate) fn http_status(self) -> StatusCode {
        StatusCode::from_u16(RPC_CODES[self.0].1).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// The error that an agent means by this code, if it gives no reason.
    pub(crate) fn usual_error(self) -> Option<ProtocolError> {
        [INVALID_PARAMS, INTERNAL_ERROR].into_iter().find(|it| it.rpc_code == self)
    }
}

/// An error that A2A or JSON-RPC defines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ProtocolError {
    pub(crate) jsonrpc_code: i64,
    /// In its `google.rpc.ErrorInfo`, by which REST and gRPC tell it from others with its code.
    pub(crate) reason: &'static str,
    pub(crate) rpc_code: RpcCode,
}

const fn error(jsonrpc_code: i64, reason: &'static str, rpc_code: RpcCode) -> ProtocolError {
    ProtocolError { jsonrpc_code, reason, rpc_code }
}

pub(crate) const PARSE_ERROR: ProtocolError =
    error(-32700, "INVALID_REQUEST", RpcCode::INVALID_ARGUMENT);
pub(crate) const INVALID_REQUEST: ProtocolError =
    error(-32600, "INVALID_REQUEST", RpcCode::INVALID_ARGUMENT);
pub(crate) const METHOD_NOT_FOUND: ProtocolError =
    error(-32601, "METHOD_NOT_FOUND", RpcCode::NOT_FOUND);
pub(crate) const INVALID_PARAMS: ProtocolError =
    error(-32602, "INVALID_PARAMS", RpcCode::INVALID_ARGUMENT);
pub(crate) const INTERNAL_ERROR: ProtocolError = error(-32603, "INTERNAL_ERROR", RpcCode::INTERNAL);
pub(crate) const TASK_NOT_FOUND: ProtocolError =
    error(-32001, "TASK_NOT_FOUND", RpcCode::NOT_FOUND);
pub(crate) const TASK_NOT_CANCELABLE: ProtocolError =
    error(-32002, "TASK_NOT_CANCELABLE", RpcCode::FAILED_PRECONDITION);
pub(crate) const PUSH_NOT_SUPPORTED: ProtocolError =
    error(-32003, "PUSH_NOTIFICATION_NOT_SUPPORTED", RpcCode::FAILED_PRECONDITION);
pub(crate) const UNSUPPORTED_OPERATION: ProtocolError =
    error(-32004, "UNSUPPORTED_OPERATION", RpcCode::FAILED_PRECONDITION);
pub(crate) const INVALID_AGENT_RESPONSE: ProtocolError =
    error(-32006, "INVALID_AGENT_RESPONSE", RpcCode::INTERNAL);
pub(crate) const VERSION_NOT_SUPPORTED: ProtocolError =
    error(-32009, "VERSION_NOT_SUPPORTED", RpcCode::FAILED_PRECONDITION);

pub(crate) const PROTOCOL_ERRORS: [ProtocolError; 14] = [
    TASK_NOT_FOUND,
    TASK_NOT_CANCELABLE,
    PUSH_NOT_SUPPORTED,
    UNSUPPORTED_OPERATION,
    error(-32005, "CONTENT_TYPE_NOT_SUPPORTED", RpcCode::INVALID_ARGUMENT),
    INVALID_AGENT_RESPONSE,
    error(-32007, "EXTENDED_AGENT_CARD_NOT_CONFIGURED", RpcCode::FAILED_PRECONDITION),
    error(-32008, "EXTENSION_SUPPORT_REQUIRED", RpcCode::FAILED_PRECONDITION),
    VERSION_NOT_SUPPORTED,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    INVALID_PARAMS,
    INTERNAL_ERROR,
    PARSE_ERROR,
];

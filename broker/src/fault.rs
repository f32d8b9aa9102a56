//! Why the broker answers in the agent's place, and how each binding says so.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde_json::json;
use tonic::Code;

use crate::{
    call::{Reply, whole},
    fields::GRPC_MEDIA_TYPE,
    grpc,
    scan::SharedEnvelope,
};

/// The `domain` of the broker's `google.rpc.ErrorInfo`.
const DOMAIN: &str = "kynomesh.kyno.sh";
/// JSON-RPC's first code for a server's own errors. A2A's begin just below it.
const JSONRPC_SERVER_ERROR: i32 = -32000;
const JSONRPC_INTERNAL_ERROR: i32 = -32603;

/// The messages go to callers, so they name no address. They stay within the characters that
/// `grpc-message` takes unescaped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the agent has as many calls in flight as it may; try again shortly")]
    Overloaded,
    #[error("the agent cannot be reached; the call was not sent")]
    AgentUnreachable,
    #[error("the agent broke off; the call may have run")]
    AgentFailed,
    #[error("the agent cancelled the call")]
    AgentCancelled,
    #[error("the broker is shutting down and cannot wait; the call may have run")]
    DrainDeadline,
    #[error("the agent's card is larger than 4 MiB")]
    CardTooLarge,
    #[error("the agent's card cannot be decoded")]
    CardUnreadable,
    #[error("the tasks of all replicas are larger than 32 MiB; ask for a smaller page")]
    ListTooLarge,
    #[error("this is not an A2A route, and the broker passes nothing else on")]
    NotA2a,
    #[error("the request is incomplete, or cannot be forwarded")]
    BadRequest,
    #[error("the request is arriving too slowly")]
    SlowRequest,
    #[error("this port requires TLS")]
    TlsRequired,
    #[error("the broker has as many connections as it may; try again shortly")]
    TooManyConnections,
}

/// The shape in which a caller expects an error.
pub(crate) enum Dialect {
    JsonRpc(SharedEnvelope),
    Rest,
    Grpc,
}

impl Fault {
    /// Whether the call was good, and the agent or the broker let it down.
    pub(crate) fn is_failure(self) -> bool {
        self.codes().0.is_server_error()
    }

    /// Whether the agent never saw the call, and another replica may take it.
    pub(crate) fn is_unsent(self) -> bool {
        matches!(self, Self::Overloaded | Self::AgentUnreachable | Self::TooManyConnections)
    }

    pub(crate) fn reason(self) -> &'static str {
        self.codes().2
    }

    fn codes(self) -> (StatusCode, Code, &'static str) {
        use {Code::*, StatusCode as Http};
        match self {
            Self::Overloaded => (Http::TOO_MANY_REQUESTS, ResourceExhausted, "OVERLOADED"),
            Self::AgentUnreachable => (Http::SERVICE_UNAVAILABLE, Unavailable, "AGENT_UNREACHABLE"),
            Self::AgentFailed => (Http::BAD_GATEWAY, Unavailable, "AGENT_FAILED"),
            Self::AgentCancelled => (Http::BAD_GATEWAY, Cancelled, "AGENT_CANCELLED"),
            Self::DrainDeadline => (Http::SERVICE_UNAVAILABLE, Unavailable, "DRAIN_DEADLINE"),
            Self::CardTooLarge => (Http::BAD_GATEWAY, Internal, "CARD_TOO_LARGE"),
            Self::CardUnreadable => (Http::BAD_GATEWAY, Internal, "CARD_UNREADABLE"),
            Self::ListTooLarge => (Http::BAD_GATEWAY, Internal, "LIST_TOO_LARGE"),
            Self::NotA2a => (Http::NOT_FOUND, Unimplemented, "NOT_A2A"),
            Self::BadRequest => (Http::BAD_REQUEST, InvalidArgument, "BAD_REQUEST"),
            Self::SlowRequest => (Http::REQUEST_TIMEOUT, DeadlineExceeded, "SLOW_REQUEST"),
            Self::TlsRequired => (Http::BAD_REQUEST, FailedPrecondition, "TLS_REQUIRED"),
            Self::TooManyConnections => {
                (Http::SERVICE_UNAVAILABLE, Unavailable, "TOO_MANY_CONNECTIONS")
            }
        }
    }

    /// A whole reply. It carries the fault as an extension, for the metrics.
    pub(crate) fn reply(self, dialect: &Dialect) -> Reply {
        let (http_status, ..) = self.codes();
        let (status, content_type, body, mut headers) = match dialect {
            // gRPC reads any other HTTP status as UNAVAILABLE.
            Dialect::Grpc => (StatusCode::OK, GRPC_MEDIA_TYPE, String::new(), self.trailers()),
            _ => (http_status, "application/json", self.json(dialect), HeaderMap::new()),
        };
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        if let StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE = http_status {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        let mut reply = Reply::new(whole(body));
        *reply.status_mut() = status;
        *reply.headers_mut() = headers;
        reply.extensions_mut().insert(self);
        reply
    }

    /// The end of a gRPC stream.
    pub(crate) fn trailers(self) -> HeaderMap {
        let mut trailers = HeaderMap::new();
        trailers.insert(grpc::STATUS, HeaderValue::from(self.codes().1 as i32));
        if let Ok(message) = self.to_string().try_into() {
            trailers.insert("grpc-message", message);
        }
        trailers
    }

    /// The last event of a stream of server-sent events.
    pub(crate) fn event(self, dialect: &Dialect) -> Bytes {
        format!("event: error\ndata: {}\n\n", self.json(dialect)).into()
    }

    fn json(self, dialect: &Dialect) -> String {
        let (status, code, reason) = self.codes();
        let message = self.to_string();
        let details = json!([{
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": reason,
            "domain": DOMAIN,
        }]);
        if let Dialect::JsonRpc(envelope) = dialect {
            let code =
                if self.is_failure() { JSONRPC_INTERNAL_ERROR } else { JSONRPC_SERVER_ERROR };
            let error = json!({"code": code, "message": message, "data": details});
            return envelope.borrow().answer("error", error);
        }
        let name = match code {
            Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
            Code::Unavailable => "UNAVAILABLE",
            Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
            Code::Cancelled => "CANCELLED",
            Code::Unimplemented => "NOT_FOUND",
            Code::InvalidArgument => "INVALID_ARGUMENT",
            Code::FailedPrecondition => "FAILED_PRECONDITION",
            _ => "INTERNAL",
        };
        let error = json!({"code": status.as_u16(), "status": name, "message": message, "details": details});
        json!({"error": error}).to_string()
    }
}

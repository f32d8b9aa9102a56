//! Why the broker answers in the agent's place, and how each binding says so.

use http::{HeaderMap, HeaderValue, StatusCode, header};
use kynomesh_a2a::{CallInfo, Dialect, ErrorReply, grpc};
use tonic::{Code, Status};

/// The `domain` of the broker's `google.rpc.ErrorInfo`.
const DOMAIN: &str = "kynomesh.kyno.sh";

/// The messages go to callers, so they name no address.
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

impl Fault {
    /// Whether the call was good, and the agent or the broker let it down.
    pub(crate) fn is_failure(self) -> bool {
        self.codes().0.is_server_error()
    }

    /// Whether the agent never saw the call, and another replica may take it.
    pub(crate) fn is_unsent(self) -> bool {
        matches!(self, Self::Overloaded | Self::AgentUnreachable | Self::TooManyConnections)
    }

    pub(crate) fn http_status(self) -> StatusCode {
        self.codes().0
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

    /// A whole reply to `call`. It carries the fault as an extension, for the outer layers.
    pub(crate) fn to_response(self, call: &CallInfo) -> http::Response<String> {
        let mut reply = http::Response::new(String::new());
        let error = self.to_error_reply();
        if call.dialect() == Dialect::Grpc {
            // The HTTP status stays 200, because gRPC clients read any other as UNAVAILABLE.
            *reply.headers_mut() = self.to_grpc_trailers();
            grpc::set_content_type(reply.headers_mut());
        } else {
            (*reply.status_mut(), *reply.body_mut()) = (error.status, error.to_json(call));
            reply
                .headers_mut()
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if let StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE = error.status {
            reply.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        reply.extensions_mut().insert(self);
        reply
    }

    /// The end of a gRPC stream.
    pub(crate) fn to_grpc_trailers(self) -> HeaderMap {
        let mut trailers = HeaderMap::new();
        // This fails only for a value that no header can hold, and tonic escapes each value.
        let _ = Status::new(self.codes().1, self.to_string()).add_header(&mut trailers);
        trailers
    }

    pub(crate) fn to_error_reply(self) -> ErrorReply {
        let (status, code, reason) = self.codes();
        let code_name = match code {
            Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
            Code::Unavailable => "UNAVAILABLE",
            Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
            Code::Cancelled => "CANCELLED",
            Code::Unimplemented => "NOT_FOUND",
            Code::InvalidArgument => "INVALID_ARGUMENT",
            Code::FailedPrecondition => "FAILED_PRECONDITION",
            _ => "INTERNAL",
        };
        let (message, metadata) = (self.to_string(), Default::default());
        ErrorReply { status, code_name, message, reason, domain: DOMAIN, metadata }
    }
}

//! Why the broker answers in the agent's place, and how each binding says so.

use std::{collections::HashMap, sync::Arc};

use http::{HeaderMap, HeaderValue, StatusCode, header};
use kynomesh_a2a::{
    A2A_DOMAIN, CallInfo, ErrorReply, OWN_DOMAIN, ReplyForm, grpc, strict::Ambiguity,
};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// Tells a gRPC client that has a retry policy how many milliseconds to wait. -1 forbids a retry.
const GRPC_PUSHBACK: &str = "grpc-retry-pushback-ms";

/// Is told of faults that end a connection or a stream, and so pass through no layer.
pub(crate) type FaultListener = Arc<dyn Fn(Fault) + Send + Sync>;

/// An error of the broker's own. The messages go to callers, so they name no address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the agent has as many calls in flight as it may; try again shortly")]
    Overloaded,
    /// Each of these three has the seconds after which to try again.
    #[error("the agent has as many calls in flight as it may, and this one can wait no longer")]
    NoTurn(u16),
    #[error("this caller has as many calls in flight as one caller may")]
    CallerAtLimit(u16),
    #[error("this caller has sent as many messages in the last minute as one caller may")]
    CallerAtRate(u16),
    #[error("the agent cannot be reached; the call was not sent")]
    AgentUnreachable,
    #[error("the agent was asleep, and has not come up in time; the call was not sent")]
    AgentNotStarted,
    #[error("the agent is asleep, and this request does not wake it; an A2A call does")]
    AgentAsleep,
    #[error("the replica that may have this conversation does not answer; the call was not sent")]
    OwnerUnreachable,
    #[error(
        "no live replica has this task or context, and the journal cannot be reached; try again shortly"
    )]
    JournalUnavailable,
    #[error("the broker holds as many large bodies as it may; try again shortly")]
    BuffersFull,
    #[error("the agent broke off; the call may have run")]
    AgentFailed,
    /// The agent has reset an HTTP/2 stream. This is the code that gRPC gives to its reason.
    #[error("the agent broke off; the call may have run")]
    AgentReset(Code),
    #[error("the agent cancelled the call")]
    AgentCancelled,
    #[error("the agent does not serve gRPC")]
    GrpcNotServed,
    #[error("the broker is shutting down and cannot wait; the call may have run")]
    DrainDeadline,
    #[error("the broker is shutting down; the call was not sent")]
    DrainDeadlineUnsent,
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
    #[error("the request must name exactly one valid host")]
    BadHost,
    #[error("the request's head is too large")]
    HeadTooLarge,
    #[error("the only transfer coding that the broker takes is chunked")]
    UnsupportedCoding,
    #[error("the request is arriving too slowly")]
    SlowRequest,
    #[error("the caller has stopped reading the reply")]
    SlowReader,
    #[error("this port requires TLS")]
    TlsRequired,
    #[error("the broker has as many connections as it may; try again shortly")]
    TooManyConnections,
    #[error("this agent needs a credential; its card says which")]
    NoCredential,
    #[error("the credential is unknown, has expired, or is not meant for this agent")]
    BadCredential,
    #[error("the broker cannot load the keys to check the credential with; try again shortly")]
    KeysUnavailable,
    #[error("the set's pattern does not let this caller call this agent")]
    Forbidden,
    #[error("no rule lets this caller make this call to this agent")]
    NotInRules,
    #[error("this request has to be checked for its caller, and cannot be: {0}")]
    Ambiguous(Ambiguity),
    /// It is another caller's, or nobody's. The two must look the same.
    #[error("Task not found")]
    TaskNotFound,
    #[error("this context id cannot be used; choose another, or leave it out")]
    ContextUnavailable,
    #[error("this page token is not one that ListTasks has given")]
    BadPageToken,
    #[error("the agent has over 50,000 tasks to look through; narrow the list with a filter")]
    TooManyTasks,
    #[error("the agent's list of tasks cannot be read, so it cannot be filtered for this caller")]
    ListUnreadable,
    #[error(
        "the request is over 32 MiB, the most that is translated; use the card's first interface"
    )]
    TooLargeToTranslate,
    #[error(
        "this request has passed between agents more often than maxHops allows; the call was not sent"
    )]
    TooManyHops,
    #[error(
        "the journal, which keeps a send from running twice, cannot be reached; the call was not sent"
    )]
    KeyNotReserved,
    #[error(
        "a send with no credential needs an idempotency key or messageId that nobody can guess, such as a UUID"
    )]
    KeyTooShort,
    #[error("an earlier send has used this idempotency key or messageId for another message")]
    KeyReused,
    #[error(
        "a send that is to run only once has to be under 32 MiB, in a coding that the broker can unpack"
    )]
    KeyUnreadable,
    #[error("this send repeats one that turned out not to run; try again shortly")]
    FirstSendNotRun,
    #[error(
        "this send repeats one whose answer was lost, and which may have run; it was not sent again"
    )]
    FirstSendLost,
    /// It is only counted. The caller gets one of A2A's own errors, which names the field.
    #[error("a request or a reply cannot be translated")]
    Untranslatable,
}

impl Fault {
    /// One fault for each reason.
    pub(crate) const EACH_REASON: [Self; 39] = [
        Self::Overloaded,
        Self::CallerAtLimit(1),
        Self::AgentUnreachable,
        Self::AgentNotStarted,
        Self::AgentAsleep,
        Self::OwnerUnreachable,
        Self::JournalUnavailable,
        Self::BuffersFull,
        Self::AgentFailed,
        Self::AgentCancelled,
        Self::GrpcNotServed,
        Self::DrainDeadline,
        Self::CardTooLarge,
        Self::CardUnreadable,
        Self::ListTooLarge,
        Self::NotA2a,
        Self::BadRequest,
        Self::HeadTooLarge,
        Self::UnsupportedCoding,
        Self::SlowRequest,
        Self::SlowReader,
        Self::TlsRequired,
        Self::TooManyConnections,
        Self::NoCredential,
        Self::KeysUnavailable,
        Self::Forbidden,
        Self::Ambiguous(Ambiguity::Body),
        Self::TaskNotFound,
        Self::ContextUnavailable,
        Self::BadPageToken,
        Self::ListUnreadable,
        Self::TooLargeToTranslate,
        Self::TooManyHops,
        Self::KeyTooShort,
        Self::KeyReused,
        Self::KeyUnreadable,
        Self::FirstSendNotRun,
        Self::FirstSendLost,
        Self::Untranslatable,
    ];

    /// Whether the call was good, and the agent or the broker let it down.
    pub(crate) fn is_failure(self) -> bool {
        self.http_status().is_server_error() && self != Self::TooManyHops
    }

    /// Whether the agent never saw the call, and another replica may succeed with it.
    pub(crate) fn is_retryable(self) -> bool {
        use Fault::*;
        matches!(
            self,
            Overloaded
                | AgentUnreachable
                | AgentNotStarted
                | OwnerUnreachable
                | BuffersFull
                | DrainDeadlineUnsent
                | TooManyConnections
                | KeysUnavailable
        )
    }

    /// When the caller should try again, if it should. Some calls would fare no better at another
    /// replica, and yet may succeed later.
    fn retry_seconds(self) -> Option<u16> {
        match self {
            Self::NoTurn(seconds) | Self::CallerAtLimit(seconds) | Self::CallerAtRate(seconds) => {
                Some(seconds)
            }
            Self::JournalUnavailable | Self::KeyNotReserved | Self::FirstSendNotRun => Some(1),
            _ => self.is_retryable().then_some(1),
        }
    }

    /// Whether the agent may have got the whole request.
    pub(crate) fn may_have_run(self) -> bool {
        use Fault::*;
        let broke_off = matches!(
            self,
            AgentFailed | AgentReset(_) | AgentCancelled | DrainDeadline | FirstSendLost
        );
        let was_listed = matches!(self, ListTooLarge | TooManyTasks | ListUnreadable);
        broke_off || was_listed || matches!(self, CardTooLarge | CardUnreadable | SlowReader)
    }

    pub(crate) fn http_status(self) -> StatusCode {
        StatusCode::from_u16(self.codes().0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    pub(crate) fn reason(self) -> &'static str {
        self.codes().2
    }

    /// The HTTP status, the gRPC code and the reason.
    fn codes(self) -> (u16, Code, &'static str) {
        use Code::*;
        match self {
            Self::Overloaded | Self::NoTurn(_) => (429, ResourceExhausted, "OVERLOADED"),
            Self::CallerAtLimit(_) | Self::CallerAtRate(_) => {
                (429, ResourceExhausted, "CALLER_AT_LIMIT")
            }
            Self::AgentUnreachable => (503, Unavailable, "AGENT_UNREACHABLE"),
            Self::AgentNotStarted => (503, Unavailable, "AGENT_NOT_STARTED"),
            Self::AgentAsleep => (503, Unavailable, "AGENT_ASLEEP"),
            Self::OwnerUnreachable => (503, Unavailable, "OWNER_UNREACHABLE"),
            Self::JournalUnavailable | Self::KeyNotReserved => {
                (503, Unavailable, "JOURNAL_UNAVAILABLE")
            }
            Self::BuffersFull => (503, Unavailable, "BUFFERS_FULL"),
            Self::AgentFailed => (502, Unavailable, "AGENT_FAILED"),
            Self::AgentReset(code) => (502, code, "AGENT_FAILED"),
            Self::AgentCancelled => (502, Cancelled, "AGENT_CANCELLED"),
            Self::GrpcNotServed => (404, Unimplemented, "GRPC_NOT_SERVED"),
            Self::DrainDeadline | Self::DrainDeadlineUnsent => (503, Unavailable, "DRAIN_DEADLINE"),
            Self::CardTooLarge => (502, Internal, "CARD_TOO_LARGE"),
            Self::CardUnreadable => (502, Internal, "CARD_UNREADABLE"),
            Self::ListTooLarge | Self::TooManyTasks => (502, Internal, "LIST_TOO_LARGE"),
            Self::NotA2a => (404, Unimplemented, "NOT_A2A"),
            Self::BadRequest | Self::BadHost => (400, InvalidArgument, "BAD_REQUEST"),
            Self::HeadTooLarge => (431, InvalidArgument, "HEAD_TOO_LARGE"),
            Self::UnsupportedCoding => (501, Unimplemented, "UNSUPPORTED_CODING"),
            Self::SlowRequest => (408, DeadlineExceeded, "SLOW_REQUEST"),
            Self::SlowReader => (408, DeadlineExceeded, "SLOW_READER"),
            Self::TlsRequired => (400, FailedPrecondition, "TLS_REQUIRED"),
            Self::TooManyConnections => (503, Unavailable, "TOO_MANY_CONNECTIONS"),
            Self::NoCredential | Self::BadCredential => (401, Unauthenticated, "UNAUTHENTICATED"),
            Self::KeysUnavailable => (503, Unavailable, "KEYS_UNAVAILABLE"),
            Self::Forbidden | Self::NotInRules => (403, PermissionDenied, "PERMISSION_DENIED"),
            Self::Ambiguous(_) => (400, InvalidArgument, "AMBIGUOUS_REQUEST"),
            Self::TaskNotFound => (404, NotFound, "TASK_NOT_FOUND"),
            Self::ContextUnavailable => (400, InvalidArgument, "CONTEXT_UNAVAILABLE"),
            Self::BadPageToken => (400, InvalidArgument, "BAD_PAGE_TOKEN"),
            Self::ListUnreadable => (502, Internal, "LIST_UNREADABLE"),
            Self::TooLargeToTranslate => (413, InvalidArgument, "TOO_LARGE_TO_TRANSLATE"),
            Self::TooManyHops => (508, FailedPrecondition, "TOO_MANY_HOPS"),
            Self::KeyTooShort => (400, InvalidArgument, "KEY_TOO_SHORT"),
            Self::KeyReused => (422, FailedPrecondition, "KEY_REUSED"),
            Self::KeyUnreadable => (413, InvalidArgument, "TOO_LARGE_TO_DEDUPLICATE"),
            Self::FirstSendNotRun => (409, Aborted, "FIRST_SEND_NOT_RUN"),
            Self::FirstSendLost => (409, Aborted, "FIRST_SEND_LOST"),
            Self::Untranslatable => (400, InvalidArgument, "UNTRANSLATABLE"),
        }
    }

    /// For the errors that an agent would give itself. On JSON-RPC those have HTTP status 200.
    fn jsonrpc_code(self) -> Option<i32> {
        match self {
            Self::TaskNotFound => Some(-32001),
            Self::ContextUnavailable | Self::BadPageToken => Some(-32602),
            _ => None,
        }
    }

    fn domain(self) -> &'static str {
        if self == Self::TaskNotFound { A2A_DOMAIN } else { OWN_DOMAIN }
    }

    /// The value of `WWW-Authenticate` (RFC 6750, section 3). An API key may be a bearer token too.
    fn challenge(self) -> Option<&'static str> {
        match self {
            Self::NoCredential => Some(r#"Bearer realm="kynomesh""#),
            Self::BadCredential => Some(r#"Bearer realm="kynomesh", error="invalid_token""#),
            _ => None,
        }
    }

    /// A whole reply to `call`. It carries the fault as an extension, for the outer layers.
    pub(crate) fn to_response(self, call: &CallInfo) -> http::Response<String> {
        let mut reply = http::Response::new(String::new());
        if call.reply_form() == ReplyForm::Grpc {
            // The HTTP status stays 200, because gRPC clients read any other as UNAVAILABLE.
            *reply.headers_mut() = self.to_grpc_trailers();
            grpc::set_content_type(reply.headers_mut());
        } else {
            if call.reply_form() != ReplyForm::JsonRpc || self.jsonrpc_code().is_none() {
                *reply.status_mut() = self.http_status();
            }
            *reply.body_mut() = self.to_error_reply().to_json(call);
            let json = HeaderValue::from_static("application/json");
            reply.headers_mut().insert(header::CONTENT_TYPE, json);
        }
        if let Some(seconds) = self.retry_seconds() {
            reply.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        if let Some(challenge) = self.challenge() {
            let challenge = HeaderValue::from_static(challenge);
            reply.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        reply.extensions_mut().insert(self);
        reply
    }

    /// The end of a gRPC stream.
    pub(crate) fn to_grpc_trailers(self) -> HeaderMap {
        let (_, code, reason) = self.codes();
        let details = ErrorDetails::with_error_info(reason, self.domain(), self.metadata());
        let mut trailers = HeaderMap::new();
        // This fails only for a value that no header can hold, and tonic escapes each value.
        let _ =
            Status::with_error_details(code, self.to_string(), details).add_header(&mut trailers);
        let pushback = self.retry_seconds().map_or(-1, |seconds| 1000 * i32::from(seconds));
        trailers.insert(GRPC_PUSHBACK, pushback.into());
        trailers
    }

    pub(crate) fn to_error_reply(self) -> ErrorReply {
        let (status, (_, code, reason)) = (self.http_status(), self.codes());
        let code = if status == StatusCode::NOT_FOUND { Code::NotFound } else { code } as i32;
        let (message, metadata) = (self.to_string(), self.metadata());
        let (jsonrpc_code, domain) = (self.jsonrpc_code(), self.domain());
        ErrorReply { status, code, jsonrpc_code, message, reason, domain, metadata }
    }

    /// The `metadata` of its `ErrorInfo`.
    fn metadata(self) -> HashMap<String, String> {
        [("mayHaveRun".to_owned(), self.may_have_run().to_string())].into()
    }
}

//! Why a call goes unserved, as brokers and the activator count it for the daemon.

/// What one reason says about an agent. Each kind has its own rule in the daemon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The broker could not serve a good call.
    BrokerFailure,
    /// The agent took the call, and then let it down.
    AgentFailure,
    /// The caller of a send left before any answer.
    CallerLeft,
    /// The caller left before its call got to the agent.
    CallerLeftQueue,
    /// There was no room for the call.
    NoRoom,
    /// The caller was at its own limit.
    CallerAtLimit,
    /// The agent blamed the caller, and may be wrong.
    AgentError,
    /// The task was canceled, perhaps because it took too long.
    Canceled,
    /// The caller or its request was not let in, perhaps because of a wrong setting.
    Denied,
    /// It says nothing about the agent.
    CallersOwn,
}

/// One way in which a call goes unserved.
#[derive(Debug, PartialEq)]
pub struct Reason {
    /// Its name in reports and metrics. For a broker's own error that is the reason which the
    /// caller gets.
    pub name: &'static str,
    /// What it says about the agent.
    pub kind: Kind,
    /// What has happened, to follow "3 calls".
    pub description: &'static str,
}

/// The caller of a send has left before the first event or the end of its reply.
pub const CALLER_LEFT: &str = "CALLER_LEFT";
/// The caller has left while its call waited for a slot, or for the agent to wake.
pub const CALLER_LEFT_QUEUE: &str = "CALLER_LEFT_QUEUE";
/// The agent has answered a send that names no task with an error that blames the caller.
pub const AGENT_ERROR: &str = "AGENT_ERROR";
/// The same for a send that names a task.
pub const FOLLOW_UP_ERROR: &str = "FOLLOW_UP_ERROR";
/// The agent has asked for a credential, or has not accepted one.
pub const AGENT_DENIED: &str = "AGENT_DENIED";
/// The agent has refused a send as one too many.
pub const AGENT_OVERLOADED: &str = "AGENT_OVERLOADED";
/// A stream has had an event, and then an error.
pub const STREAM_ERROR: &str = "STREAM_ERROR";
/// The agent has failed at a call about a task.
pub const READ_FAILED: &str = "READ_FAILED";
/// The task of a send was canceled.
pub const TASK_CANCELED: &str = "TASK_CANCELED";
/// The broker's refusal at the cap, which `Work.refused` counts too.
pub const OVERLOADED: &str = "OVERLOADED";

const fn reason(name: &'static str, kind: Kind, description: &'static str) -> Reason {
    Reason { name, kind, description }
}

/// Each one. The last stands for all that are not listed.
#[rustfmt::skip]
pub static REASONS: [Reason; 39] = [
    reason(OVERLOADED, Kind::NoRoom, "were refused at rateLimit.maxInFlight, or by a full queue"),
    reason(AGENT_OVERLOADED, Kind::NoRoom, "were refused by the agent as too many"),
    reason("CALLER_AT_LIMIT", Kind::CallerAtLimit, "were refused at rateLimit.perCaller"),
    reason(CALLER_LEFT_QUEUE, Kind::CallerLeftQueue, "were given up while they waited for a slot or a replica"),
    reason(CALLER_LEFT, Kind::CallerLeft, "were given up before the agent had answered"),
    reason(TASK_CANCELED, Kind::Canceled, "had their task canceled"),
    reason(AGENT_ERROR, Kind::AgentError, "got an error from the agent that blames the request"),
    reason(STREAM_ERROR, Kind::AgentFailure, "ended with an error inside their stream"),
    reason(READ_FAILED, Kind::AgentFailure, "asked about a task, and got an internal error"),
    reason("AGENT_FAILED", Kind::AgentFailure, "were broken off by the agent"),
    reason("AGENT_CANCELLED", Kind::AgentFailure, "were cancelled by the agent"),
    reason("AGENT_UNREACHABLE", Kind::BrokerFailure, "could not reach the agent"),
    reason("AGENT_NOT_STARTED", Kind::BrokerFailure, "timed out while the agent was to wake"),
    reason("OWNER_UNREACHABLE", Kind::BrokerFailure, "could not reach the replica that has their conversation"),
    reason("JOURNAL_UNAVAILABLE", Kind::BrokerFailure, "could not reach the journal"),
    reason("KEYS_UNAVAILABLE", Kind::BrokerFailure, "could not be checked, for lack of keys"),
    reason("BUFFERS_FULL", Kind::BrokerFailure, "found no room for their large bodies"),
    reason("TOO_MANY_CONNECTIONS", Kind::BrokerFailure, "met the limit on connections"),
    reason("DRAIN_DEADLINE", Kind::BrokerFailure, "were cut off or turned away by a drain"),
    reason("CARD_TOO_LARGE", Kind::BrokerFailure, "asked for a card that is too large"),
    reason("CARD_UNREADABLE", Kind::BrokerFailure, "asked for a card that cannot be decoded"),
    reason("LIST_TOO_LARGE", Kind::BrokerFailure, "asked for a list of tasks that is too large"),
    reason("LIST_UNREADABLE", Kind::BrokerFailure, "asked for a list of tasks that cannot be read"),
    reason("UNAUTHENTICATED", Kind::Denied, "had no valid credential"),
    reason("PERMISSION_DENIED", Kind::Denied, "came from a caller that the pattern or the rules do not allow"),
    reason(AGENT_DENIED, Kind::Denied, "were denied by the agent itself"),
    reason("TLS_REQUIRED", Kind::Denied, "came without TLS"),
    reason("GRPC_NOT_SERVED", Kind::Denied, "used gRPC, which the agent does not serve"),
    reason("AMBIGUOUS_REQUEST", Kind::Denied, "could not be checked for private tasks"),
    reason("TOO_LARGE_TO_TRANSLATE", Kind::Denied, "were too large to translate"),
    reason("TOO_LARGE_TO_DEDUPLICATE", Kind::Denied, "were too large to be checked for repeats"),
    reason("TOO_MANY_HOPS", Kind::CallersOwn, "were refused at maxHops"),
    reason("KEY_TOO_SHORT", Kind::CallersOwn, "had no credential, and a short idempotency key"),
    reason("KEY_REUSED", Kind::CallersOwn, "had the idempotency key of another message"),
    reason("FIRST_SEND_NOT_RUN", Kind::CallersOwn, "repeated a send that was refused"),
    reason("FIRST_SEND_LOST", Kind::CallersOwn, "repeated a send whose answer was lost"),
    reason(FOLLOW_UP_ERROR, Kind::CallersOwn, "named a task, and got an error from the agent"),
    reason("TASK_NOT_FOUND", Kind::CallersOwn, "named a task that is not their caller's"),
    reason("OTHER", Kind::CallersOwn, "were malformed or too slow; see broker_errors_total"),
];

impl Reason {
    /// The one with this name, or else `OTHER`.
    pub fn named(name: &str) -> &'static Self {
        let [listed @ .., other] = &REASONS;
        listed.iter().find(|it| it.name == name).unwrap_or(other)
    }
}

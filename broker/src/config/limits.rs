//! The limits that callers and agents can meet. `docs/limits.md` explains them to users.
//!
//! None of them bounds how long a call may last or how large its body may be.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The head of a request or a response. Also the most that HTTP/1.1 buffers in one direction.
pub(crate) const HEAD_BYTES: usize = 64 * KIB;
/// The fields in an HTTP/1.1 head from the agent. hyper allows callers as many.
pub(crate) const HEAD_FIELDS: usize = 100;
/// From a connection's start, or a request's first byte, to the end of its head.
pub(crate) const HEAD_TIME: Duration = Duration::from_secs(20);
/// A connection with no call on it. Longer than the ten minutes for which cloud load balancers
/// keep theirs, so that they close first.
pub(crate) const IDLE_TIME: Duration = Duration::from_secs(620);
/// How long a caller may accept nothing of a reply that is waiting for it.
pub(crate) const WRITE_TIME: Duration = Duration::from_secs(30);
/// Callers' connections, when the limit on open files allows as many.
pub(crate) const CONNECTIONS: usize = 65_536;
/// Connections to the admin port.
pub(crate) const ADMIN_CONNECTIONS: usize = 256;
/// Connections past the limit that are kept just long enough to say so.
pub(crate) const OVERFLOW_CONNECTIONS: usize = 32;

/// Calls on one HTTP/2 connection. High, since an SDK client keeps one connection for life.
pub(crate) const H2_STREAMS: u32 = 10_000;
/// Calls on one HTTP/2 connection that may be cancelled before the broker has begun them. More are
/// taken for a flood of resets, and close the connection.
pub(crate) const H2_EARLY_RESETS: usize = 1024;
/// One frame that a caller or a sibling sends. With HTTP/2's default of 16 KiB, a large body takes
/// up to a fifth more CPU to pass between two brokers.
pub(crate) const H2_FRAME_BYTES: u32 = 64 * KIB as u32;
/// Unread bytes on one HTTP/2 stream.
pub(crate) const H2_STREAM_WINDOW: u32 = 256 * KIB as u32;
/// Unread bytes on one caller's HTTP/2 connection.
pub(crate) const H2_CONNECTION_WINDOW: u32 = 16 * MIB as u32;

/// How much of an A2A call's body is read before the call goes on. It is searched for the method
/// and the ids, and a caller that has not sent it yet holds no slot.
pub(crate) const READ_AHEAD_BYTES: usize = 64 * KIB;
/// What all calls together may buffer of that, while they wait for more.
pub(crate) const READ_AHEAD_BUDGET: usize = 32 * MIB;
/// The least rate of an A2A call's body: this many bytes for each such time spent waiting for it.
pub(crate) const BODY_STEP_BYTES: usize = 16 * KIB;
pub(crate) const BODY_STEP_TIME: Duration = Duration::from_secs(30);
/// How long the body of a call that will be refused is waited for, to learn its method or its id.
pub(crate) const REFUSAL_READ_TIME: Duration = Duration::from_secs(2);
/// How long an upload is read after its answer, so that its sender gets to read that.
pub(crate) const LINGER_TIME: Duration = Duration::from_secs(5);

/// How much of an unfinished server-sent event is held back from the caller, and for how long.
pub(crate) const HELD_EVENT_BYTES: usize = 256 * KIB;
pub(crate) const HELD_EVENT_TIME: Duration = Duration::from_secs(1);

/// A file that the agent's SDK writes. Its record of its peers' cards has to fit in a load report.
pub(crate) const SDK_FILE_BYTES: u64 = 32 * KIB as u64;
/// Interfaces remembered from cards that callers fetched.
pub(crate) const LEARNED_INTERFACES: usize = 256;

/// Cancellations admitted beyond the cap.
pub(crate) const CANCEL_ALLOWANCE: u32 = 4;
/// Calls about a task that may share the slot which it keeps.
pub(crate) const CALLS_ON_A_TASKS_SLOT: usize = 4;
/// The longest `Retry-After`.
pub(crate) const RETRY_AFTER_SECONDS: u16 = 300;
/// Callers whose slots a report lists.
pub(crate) const REPORTED_CALLERS: usize = 1024;

/// Connecting to the agent.
pub(crate) const CONNECT_TIME: Duration = Duration::from_secs(5);
/// Idle HTTP/1.1 connections to the agent that each worker keeps after a burst.
pub(crate) const IDLE_CONNECTIONS: usize = 128;
/// Connections that may close before any of a request is written, until the server counts as
/// unreachable.
pub(crate) const SEND_ATTEMPTS: usize = 3;

/// In a set: the largest body that is read for its ids.
pub(crate) const ROUTED_BYTES: usize = 32 * MIB;
/// What such bodies may take together, beyond [`READ_AHEAD_BYTES`] each.
pub(crate) const ROUTING_BUDGET: usize = 128 * MIB;
/// One caller's part of that. It leaves room for the largest body of another.
pub(crate) const ROUTING_BUDGET_PER_CALLER: usize = 80 * MIB;
/// How long such a body waits for room.
pub(crate) const ROUTING_BUDGET_TIME: Duration = Duration::from_secs(60);
/// While another waits for room, a body is given up if it has stalled or has taken so long.
pub(crate) const STALLED_BODY_TIME: Duration = Duration::from_secs(5);
pub(crate) const SLOW_BODY_TIME: Duration = Duration::from_secs(60);
/// While another waits for room, a forwarded body is kept only so long for a second try.
pub(crate) const FORWARDED_BODY_TIME: Duration = Duration::from_millis(500);
/// What the large messages of replies that are being translated or recorded may take together.
pub(crate) const REPLY_BUDGET: usize = 128 * MIB;
/// The wait for a share of that.
pub(crate) const REPLY_BUDGET_TIME: Duration = Duration::from_secs(5);
/// A replica remembers at least this many of its latest tasks and contexts, for at least this long.
pub(crate) const OWNED_IDS: usize = 450_000;
pub(crate) const OWNED_TIME: Duration = Duration::from_secs(24 * 3600);
/// The same for those that it has found at a sibling. One that is forgotten is found again.
pub(crate) const REMOTE_IDS: usize = 50_000;
/// Finding an owner, and waiting for one that is silent.
pub(crate) const LOOKUP_TIME: Duration = Duration::from_secs(3);
/// The same for a context that nobody is known to have. A sibling that is silent has left by then.
pub(crate) const NEW_CONTEXT_TIME: Duration =
    SIBLING_TIMEOUT.saturating_add(Duration::from_secs(10));
/// How long a new conversation at a replica that drains waits for another replica.
pub(crate) const OTHER_REPLICA_TIME: Duration = Duration::from_secs(10);
/// Waiting for a silent sibling, when another replica would do.
pub(crate) const OFFER_PING_TIME: Duration = Duration::from_millis(500);
/// A sibling that has been silent for so long has left the set.
pub(crate) use kynomesh_load::meter::SIBLING_TIMEOUT;
/// With no plan for so long, the daemon is away.
pub(crate) const PLAN_TIMEOUT: Duration = Duration::from_secs(3);
/// With no plan for so long, and no sibling that takes work, the set has been deleted.
pub(crate) const DELETED_SET_TIME: Duration = Duration::from_secs(30);
/// How long an agent's only replica waits for its replacement, within the hold.
pub(crate) const REPLACEMENT_TIME: Duration = Duration::from_secs(300);
/// A listing whose pages are larger than this waits for its turn, for at most this long.
pub(crate) const SMALL_LIST_BYTES: usize = 256 * KIB;
pub(crate) const LARGE_LIST_WAIT: Duration = Duration::from_secs(30);
/// Connecting to a sibling.
pub(crate) const SIBLING_CONNECT_TIME: Duration = Duration::from_secs(2);
/// Finding a sibling that has a slot to lend.
pub(crate) const BORROW_TIME: Duration = Duration::from_millis(100);
/// The leader's answer, beyond the time for which the call may wait in its queue.
pub(crate) const LEADER_TIME: Duration = Duration::from_millis(500);
/// How often a broker renews its leases. The next three are counted in these periods.
pub(crate) const RENEWAL_PERIOD: Duration = Duration::from_millis(500);
/// A sibling that is silent for longer loses its loans, and with no daemon its share and its lead.
pub(crate) const LEASE_PERIODS: u32 = 10;
/// A borrower counts the slots of a lender that is silent for longer as its own. The daemon has
/// to hear of that before it gives the lender's share to others.
pub(crate) const SILENT_LENDER_PERIODS: u32 = 3;
/// [`PLAN_TIMEOUT`].
pub(crate) const PLAN_PERIODS: u32 = PLAN_TIMEOUT.div_duration_f32(RENEWAL_PERIOD) as u32;
/// Waiting for a slot that may be moving between brokers.
pub(crate) const SLOT_TRANSIT_TIME: Duration = Duration::from_millis(400);
/// The calls that the activator holds for one agent, and the largest card that it can serve.
pub(crate) const HELD_CALLS: usize = 1000;
pub(crate) const KNOWN_CARD_BYTES: usize = 96 * KIB;
/// Tasks that are polled after their requests have ended.
pub(crate) const BACKGROUND_TASKS: usize = 10_000;
/// How long such a task counts as load while the agent will not say whether it runs.
pub(crate) const UNCONFIRMED_TASK_TIME: Duration = Duration::from_secs(60);
/// The same as running, for a broker that runs alone. In a set, that is the hold.
pub(crate) const LONE_HOLD: Duration = Duration::from_secs(900);
/// The broker's own `GetTask` or `ListTasks`.
pub(crate) const OWN_CALL_TIME: Duration = Duration::from_secs(10);
/// Sends that each worker reads on after their callers have left, and for how long.
pub(crate) const ABANDONED_SENDS: usize = 1000;
pub(crate) const ABANDONED_TIME: Duration = Duration::from_secs(3600);
/// How long a task's caller gets to fetch the result: from a replica that drains, and one that retires.
pub(crate) const FETCH_TIME: Duration = Duration::from_secs(10);
pub(crate) const UNFETCHED_TIME: Duration = Duration::from_secs(60);
/// Tasks that wait for input, and also contexts that callers have returned to.
pub(crate) const IDLE_CONVERSATIONS: usize = 50_000;
/// The latest contexts whose last use is known, though no caller has returned to them.
pub(crate) const NEW_CONTEXTS: usize = 1000;
/// For this long after a caller has returned to a context, all idle contexts are live.
pub(crate) const RETURN_MEMORY: Duration = Duration::from_secs(3600);
/// With no hold, how long a task that waits for input counts against removing its replica.
pub(crate) const INTERRUPTED_TIME: Duration = Duration::from_secs(1800);

/// One caller's file of API keys, and an issuer's page of public keys.
pub(crate) const KEY_FILE_KIB: u64 = 64;
pub(crate) const JWKS_BYTES: usize = MIB;
/// A bearer token, and the claim in it that names the caller.
pub(crate) const TOKEN_BYTES: usize = 16 * KIB;
pub(crate) const SUBJECT_BYTES: usize = 256;
/// Values of the `caller` label. Further callers count as `other`.
pub(crate) const CALLER_LABELS: usize = 128;
/// With private tasks: the tasks and contexts whose callers are remembered, at the least.
pub(crate) const PRIVATE_IDS: usize = 200_000;
/// With private tasks: how many of the agent's tasks one `ListTasks` may have to look through.
pub(crate) const SEARCHED_TASKS: u64 = 50_000;
/// With private tasks and a journal: an agent that has more tasks is not asked for all its pages.
pub(crate) const SEARCHED_TASKS_WITH_JOURNAL: u64 = 1000;

/// How long a change waits for others, to go to the journal with them.
pub(crate) const BATCH_TIME: Duration = Duration::from_millis(50);
/// The same for more output of a task whose state is as it was. A stream holds that as long first.
pub(crate) const OUTPUT_BATCH_TIME: Duration = Duration::from_secs(1);
/// How long a caller waits for a task's end to be committed.
pub(crate) const COMMIT_TIME: Duration = Duration::from_millis(250);
/// The changes that the journal has yet to commit.
pub(crate) const JOURNAL_BUFFER_BYTES: usize = 16 * MIB;
/// A task or a page from the journal.
pub(crate) const JOURNAL_REPLY_BYTES: usize = 64 * MIB;
/// Tasks of which the journal needs more, such as their end.
pub(crate) const OPEN_TASKS: usize = 60_000;
/// A larger reply is not taken for "task not found".
pub(crate) const ERROR_BYTES: usize = 16 * KIB;
/// Callers whose sends a broker counts for `callsPerMinute`. Past this, the least active are forgotten.
pub(crate) const RATE_LIMITED_CALLERS: usize = 32_768;

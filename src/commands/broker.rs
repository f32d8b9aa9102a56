//! `kynomesh broker`

use std::{
    net::SocketAddr,
    num::{NonZeroU8, NonZeroU32},
    path::PathBuf,
    time::Duration,
};

use anyhow::ensure;
use clap::{builder::BoolishValueParser, value_parser};
use http::HeaderName;
use kynomesh_api::PodTemplate;
use kynomesh_broker::{
    AgentAddress, AgentPath, BaseUrl, Config, Frontend, IpRange, JournalAddress, KeySource,
    Membership, TlsFiles,
};
use kynomesh_proto::{
    admission::{MAX_QUEUE_LENGTH, MAX_WAIT_SECONDS},
    daemon::AdmissionRules,
    ports, sdk,
};
use kynomesh_trust::Identity;
use tracing::warn;

use super::{
    broker_journal::{JournalArgs, KeyName},
    broker_security::SecurityArgs,
    loopback, socket_address,
};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub(crate) struct Args {
    /// Where the agent serves HTTP: http://HOST:PORT or unix:PATH
    #[arg(long, env = "KYNOMESH_AGENT", value_name = "ADDRESS")]
    #[allow(rustdoc::bare_urls, reason = "this is help text")]
    agent: AgentAddress,
    /// Where the agent serves gRPC [default: the port in its card]
    #[arg(long, env = "KYNOMESH_AGENT_GRPC", value_name = "ADDRESS")]
    agent_grpc: Option<AgentAddress>,
    /// The agent may well not listen there: if its card lists no gRPC, a call is then not retried
    #[arg(long, hide = true, requires = "agent_grpc")]
    agent_grpc_is_optional: bool,
    /// The address for all three bindings, over TLS or plaintext
    #[arg(long, env = "KYNOMESH_LISTEN", value_name = "HOST:PORT", value_parser = socket_address,
          default_value_t = loopback(ports::BROKER))]
    listen: SocketAddr,
    /// The address for /metrics, /healthz, /livez and /readyz
    #[arg(long, env = "KYNOMESH_ADMIN_LISTEN", value_name = "HOST:PORT", value_parser = socket_address,
          default_value_t = loopback(ports::BROKER_ADMIN))]
    admin_listen: SocketAddr,
    /// Refuse A2A calls beyond this many in flight; 0 means no limit
    #[arg(long, env = "KYNOMESH_MAX_IN_FLIGHT", value_name = "CALLS", default_value_t = 0)]
    max_in_flight: u32,
    /// The same for each caller: the verified one, or else the A2A tenant, or else the address
    #[arg(
        long,
        env = "KYNOMESH_MAX_IN_FLIGHT_PER_CALLER",
        value_name = "CALLS",
        default_value_t = 0
    )]
    max_in_flight_per_caller: u32,
    /// Refuse a caller's sends beyond this many in any minute; 0 means no limit
    #[arg(long, env = "KYNOMESH_CALLS_PER_MINUTE", value_name = "SENDS", default_value_t = 0)]
    calls_per_minute: u32,
    /// Let a call beyond the limits on calls in flight wait this long for its turn; 0 refuses it at once
    #[arg(long, env = "KYNOMESH_QUEUE_SECONDS", value_name = "SECONDS", default_value_t = 0,
          value_parser = value_parser!(u32).range(..=i64::from(MAX_WAIT_SECONDS)))]
    queue_seconds: u32,
    /// How many calls may wait [default: ten times the limit]
    #[arg(long, env = "KYNOMESH_QUEUE_LENGTH", value_name = "CALLS", requires = "queue_seconds",
          value_parser = value_parser!(u32).range(1..=i64::from(MAX_QUEUE_LENGTH)))]
    queue_length: Option<u32>,
    /// The URL that cards advertise [default: the one that the caller used]
    #[arg(long, env = "KYNOMESH_PUBLIC_BASE_URL", value_name = "URL")]
    public_base_url: Option<BaseUrl>,
    /// The gateways whose X-Forwarded-Host and X-Forwarded-Proto are believed: IP addresses or CIDR ranges
    #[arg(long, env = "KYNOMESH_TRUSTED_PROXIES", value_name = "RANGE", value_delimiter = ',')]
    trusted_proxies: Vec<IpRange>,
    /// A host of a Service in front of it; callers that use none of them, nor loopback, are given the first
    #[arg(long, env = "KYNOMESH_SERVICE_NAME", value_name = "HOST", value_delimiter = ',')]
    service_name: Vec<String>,
    /// The time from the start of a drain until the process may be killed
    #[arg(long, env = "KYNOMESH_GRACE_SECONDS", value_name = "SECONDS", default_value_t = PodTemplate::GRACE_SECONDS)]
    grace_seconds: u32,
    /// How long a drain serves as usual, so that load balancers can notice it
    #[arg(long, env = "KYNOMESH_PROPAGATION_SECONDS", value_name = "SECONDS", default_value_t = 0)]
    propagation_seconds: u32,
    /// A PEM certificate chain [default: a self-signed certificate]
    #[arg(long, env = "KYNOMESH_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "KYNOMESH_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Refuse plaintext, on both ports
    #[arg(long, env = "KYNOMESH_REQUIRE_TLS", value_parser = BoolishValueParser::new())]
    require_tls: bool,
    /// Threads that carry traffic
    #[arg(long, env = "KYNOMESH_WORKERS", value_name = "THREADS", default_value = "1")]
    workers: NonZeroU8,
    /// Where the agent serves its card; it may have a query
    #[arg(long, env = "KYNOMESH_CARD_PATH", value_name = "PATH", default_value = sdk::CARD_PATH)]
    card_path: AgentPath,
    /// A path that serves JSON-RPC or REST, beside those in the card; repeat it, or use commas
    #[arg(long, env = "KYNOMESH_A2A_PATH", value_name = "PATH", value_delimiter = ',')]
    a2a_path: Vec<AgentPath>,
    /// A path that answers 2xx while the agent is healthy [default: gRPC health, else the card]
    #[arg(long, env = "KYNOMESH_HEALTH_PATH", value_name = "PATH")]
    health_path: Option<AgentPath>,
    /// How long the agent may take to serve its card or its health
    #[arg(long, env = "KYNOMESH_PROBE_SECONDS", value_name = "SECONDS", default_value = "2")]
    probe_seconds: NonZeroU32,
    /// Refuse everything but A2A calls and cards
    #[arg(long, env = "KYNOMESH_NO_PASSTHROUGH", value_parser = BoolishValueParser::new())]
    no_passthrough: bool,
    /// Pass other requests on to the agent although tasks are private
    #[arg(long, env = "KYNOMESH_PASSTHROUGH", value_parser = BoolishValueParser::new())]
    passthrough: bool,
    /// Also offer the bindings and versions of A2A that the agent lacks
    #[arg(long, env = "KYNOMESH_TRANSLATE", value_parser = BoolishValueParser::new())]
    translate: bool,
    /// Log a line for each call
    #[arg(long, env = "KYNOMESH_ACCESS_LOG", value_parser = BoolishValueParser::new())]
    access_log: bool,
    /// The Unix socket for `kynomesh drain` [default: one in a private temporary directory]
    #[arg(long, env = "KYNOMESH_CONTROL_SOCKET", value_name = "PATH")]
    control_socket: Option<PathBuf>,
    /// A header by which the agent tells callers apart; the journal shows a task only to the same value
    #[arg(long, env = "KYNOMESH_CREDENTIAL_HEADERS", value_name = "NAME", value_delimiter = ',')]
    credential_header: Vec<HeaderName>,
    /// Run a send only once for each of these keys; it needs a journal
    #[arg(long, env = "KYNOMESH_DEDUPLICATE", value_name = "KEY", value_delimiter = ',')]
    deduplicate: Vec<KeyName>,
    #[command(flatten)]
    security: SecurityArgs,
    #[command(flatten)]
    own_journal: JournalArgs,
    #[command(flatten)]
    set: Option<SetArgs>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "In an AgentSet")]
#[group(requires_all = ["daemon", "agent_name", "replica_name", "identity_dir"])]
struct SetArgs {
    /// The daemon to report to
    #[arg(long, env = "KYNOMESH_DAEMON", value_name = "HOST:PORT", required = false)]
    daemon: AgentAddress,
    /// The journal that records the agent's tasks
    #[arg(long, env = "KYNOMESH_JOURNAL", value_name = "HOST:PORT")]
    journal: Option<AgentAddress>,
    /// The agent's short name
    #[arg(long, env = "KYNOMESH_AGENT_NAME", value_name = "NAME", required = false)]
    agent_name: String,
    /// This replica's name
    #[arg(long, env = "KYNOMESH_REPLICA_NAME", value_name = "NAME", required = false)]
    replica_name: String,
    /// A name that all replicas of the same spec share
    #[arg(long, env = "KYNOMESH_REPLICA_VERSION", value_name = "NAME")]
    replica_version: Option<String>,
    /// Holds ca.crt, tls.crt and tls.key for mutual TLS with the daemon and with siblings
    #[arg(long, env = "KYNOMESH_IDENTITY_DIR", value_name = "DIRECTORY", required = false)]
    identity_dir: PathBuf,
    /// The address at which the agent's other brokers reach this one
    #[arg(long, env = "KYNOMESH_SIBLING_LISTEN", value_name = "HOST:PORT", value_parser = socket_address,
          default_value_t = loopback(ports::BROKER_SIBLINGS))]
    sibling_listen: SocketAddr,
    /// How long `kynomesh drain` and SIGUSR1 wait for live conversations, before the drain; 0 for a shared store
    #[arg(long, env = "KYNOMESH_HOLD_SECONDS", value_name = "SECONDS", default_value_t = 0)]
    hold_seconds: u32,
    /// Refuse a send to which more calls between agents have led [default: they are not counted]
    #[arg(long, env = "KYNOMESH_MAX_HOPS", value_name = "COUNT")]
    max_hops: Option<u32>,
    /// Start as if SIGUSR1 had come
    #[arg(long, hide = true)]
    retire: bool,
    /// The agent can see this process, and must not read its keys
    #[arg(long, hide = true)]
    hide_process: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    if args.set.as_ref().is_some_and(|set| set.hide_process) && kynomesh_os::process::hide() {
        warn!(
            "this program's file can be read, so the agent could reach the broker's keys while that starts; give the file the mode that deploy/Dockerfile does, or set the agent's shareProcessNamespace to false"
        );
    }
    Ok(kynomesh_broker::run(settings(args)?)?)
}

pub(super) fn settings(args: Args) -> anyhow::Result<Config> {
    let (cap, per_caller) = (args.max_in_flight, args.max_in_flight_per_caller);
    ensure!(
        args.queue_seconds == 0 || cap > 0 || per_caller > 0,
        "with no limit no call would wait; add --max-in-flight, or remove --queue-seconds"
    );
    ensure!(
        args.queue_seconds > 0 || args.queue_length.is_none(),
        "no call waits with --queue-seconds=0; raise it, or remove --queue-length"
    );
    let security = args.security.into_security()?;
    let of_set = args.set.as_ref().and_then(|set| set.journal.clone()).map(JournalAddress::Remote);
    let frontend = Frontend {
        listen: args.listen,
        trusted_proxies: args.trusted_proxies,
        public_base_url: args.public_base_url,
        service_names: args.service_name.iter().map(|name| name.to_lowercase()).collect(),
        tls: args.tls_cert.zip(args.tls_key).map(|(cert, key)| TlsFiles { cert, key }),
        require_tls: args.require_tls,
        card_path: args.card_path,
        a2a_paths: args.a2a_path,
        health_path: args.health_path,
        // Any other route of the agent's might show its tasks.
        passthrough: !args.no_passthrough && (args.passthrough || !security.isolate_tasks),
        security,
        translate: args.translate,
        access_log: args.access_log,
        journal: args.own_journal.start()?.or(of_set),
        credential_headers: args.credential_header,
        deduplicate: args.deduplicate.into_iter().map(KeySource::from).collect(),
    };
    ensure!(
        frontend.journal.is_some() || frontend.deduplicate.is_empty(),
        "the keys of --deduplicate are kept in a journal; add --journal-dir"
    );
    Ok(Config {
        frontend: frontend.into(),
        agent: args.agent,
        agent_grpc: args.agent_grpc,
        agent_grpc_is_optional: args.agent_grpc_is_optional,
        admin_listen: args.admin_listen,
        max_in_flight: NonZeroU32::new(args.max_in_flight),
        admission: AdmissionRules::new(cap, per_caller, args.queue_seconds, args.queue_length)
            .with_calls_per_minute(args.calls_per_minute),
        grace: Duration::from_secs(args.grace_seconds.into()),
        propagation: Duration::from_secs(args.propagation_seconds.into()),
        workers: args.workers.into(),
        probe_time: Duration::from_secs(args.probe_seconds.get().into()),
        control_socket: args.control_socket,
        membership: args.set.map(|set| Membership {
            daemon: set.daemon,
            agent: set.agent_name,
            replica: set.replica_name,
            identity: Identity(set.identity_dir),
            sibling_listen: set.sibling_listen,
            version: set.replica_version.unwrap_or_default(),
            hold: Duration::from_secs(set.hold_seconds.into()),
            retires_at_once: set.retire,
            max_hops: set.max_hops,
        }),
    })
}

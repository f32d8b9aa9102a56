//! The broker's settings.

use std::{
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use http::uri::PathAndQuery;
use kynomesh_a2a::url::{BaseUrl, InvalidValue};
use kynomesh_proto::daemon::AdmissionRules;
use kynomesh_trust::Identity;

use super::{agent_address::AgentAddress, ip_range::IpRange, security::Security};

/// Everything that a broker is told at its start.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where the agent serves HTTP.
    pub agent: AgentAddress,
    /// Where the agent serves gRPC. When absent, its card says.
    pub agent_grpc: Option<AgentAddress>,
    /// Whether that is only a port which the agent was offered, and may not use.
    pub agent_grpc_is_optional: bool,
    /// The traffic port.
    pub listen: SocketAddr,
    /// The port for metrics and probes.
    pub admin_listen: SocketAddr,
    /// The most A2A calls in flight. When absent, there is no limit. In a set, this holds until the
    /// daemon has been reached.
    pub max_in_flight: Option<NonZeroU32>,
    /// The queue, and the limit for each caller. In a set, these hold until then too.
    pub admission: AdmissionRules,
    /// The gateways whose `X-Forwarded-*` and `Forwarded` headers are believed.
    pub trusted_proxies: Vec<IpRange>,
    /// The address that cards advertise. When absent, the one that the caller used.
    pub public_base_url: Option<BaseUrl>,
    /// The hosts of the Services in front of it. A caller that used none of them, nor loopback, is
    /// given the first.
    pub service_names: Vec<String>,
    /// The time from the start of a drain until the process may be killed.
    pub grace: Duration,
    /// How long a drain serves as usual before it closes connections.
    pub propagation: Duration,
    /// The certificate to present. When absent, the broker makes its own.
    pub tls: Option<TlsFiles>,
    /// Whether plaintext is refused.
    pub require_tls: bool,
    /// Threads that carry traffic.
    pub workers: NonZeroUsize,
    /// Where the agent serves its card.
    pub card_path: AgentPath,
    /// Paths that serve JSON-RPC or REST, beside those in the card.
    pub a2a_paths: Vec<AgentPath>,
    /// A path that answers 2xx while the agent is healthy.
    pub health_path: Option<AgentPath>,
    /// How long the agent may take to serve its card or its health.
    pub probe_time: Duration,
    /// Whether traffic other than A2A reaches the agent.
    pub passthrough: bool,
    /// Who may call.
    pub security: Security,
    /// Whether the bindings and versions that the agent lacks are offered too.
    pub translate: bool,
    /// Whether each call is logged.
    pub access_log: bool,
    /// The socket on which a drain is requested. When absent, one in a private directory.
    pub control_socket: Option<PathBuf>,
    /// The set to whose daemon it reports. When absent, it runs alone.
    pub membership: Option<Membership>,
}

impl Config {
    /// The address that cards advertise when the one that the caller used will not do.
    pub(crate) fn default_base_url(&self) -> Option<BaseUrl> {
        self.public_base_url.clone().or_else(|| {
            BaseUrl::of_caller(
                true,
                &format!("{}:{}", self.service_names.first()?, self.listen.port()),
            )
        })
    }

    #[cfg(test)]
    pub(crate) fn example(agent: &str) -> Self {
        Self {
            agent: agent.parse().unwrap(),
            agent_grpc: None,
            listen: "127.0.0.1:0".parse().unwrap(),
            admin_listen: "127.0.0.1:8491".parse().unwrap(),
            max_in_flight: None,
            public_base_url: None,
            service_names: Vec::new(),
            grace: Duration::ZERO,
            propagation: Duration::ZERO,
            tls: None,
            require_tls: false,
            workers: NonZeroUsize::MIN,
            card_path: kynomesh_proto::sdk::CARD_PATH.parse().unwrap(),
            a2a_paths: Vec::new(),
            health_path: None,
            probe_time: Duration::from_secs(2),
            passthrough: true,
            access_log: false,
            agent_grpc_is_optional: false,
            admission: AdmissionRules::default(),
            trusted_proxies: Vec::new(),
            security: Security::default(),
            translate: false,
            control_socket: None,
            membership: None,
        }
    }
}

/// A certificate chain and its key, both in PEM.
#[derive(Clone, Debug)]
pub struct TlsFiles {
    /// The chain, leaf first.
    pub cert: PathBuf,
    /// The leaf's private key.
    pub key: PathBuf,
}

/// A broker's place in an AgentSet.
#[derive(Clone, Debug)]
pub struct Membership {
    /// The set's daemon.
    pub daemon: AgentAddress,
    /// The agent's short name.
    pub agent: String,
    /// This replica's name.
    pub replica: String,
    /// The certificate with which it proves its agent's name to the daemon and to its siblings.
    pub identity: Identity,
    /// The address at which its siblings, the agent's other brokers, reach it.
    pub sibling_listen: SocketAddr,
    /// A name that all replicas of the same spec share, so that the daemon can compare the two sides
    /// of a rollout.
    pub version: String,
    /// How long an unused conversation stays live, and how long a replica that is to go waits for
    /// its live ones. With zero it does not wait.
    pub hold: Duration,
}

/// An absolute path on the agent, with an optional query.
#[derive(Clone, Debug)]
pub struct AgentPath(PathAndQuery);

impl AgentPath {
    pub(crate) fn path(&self) -> &str {
        self.0.path()
    }

    pub(crate) fn target(&self) -> PathAndQuery {
        self.0.clone()
    }
}

impl FromStr for AgentPath {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if !text.starts_with('/') {
            return Err(InvalidValue("write a path that starts with /".into()));
        }
        let path = text.parse();
        path.map(Self).map_err(|error| InvalidValue(format!("{error}; percent-encode it")))
    }
}

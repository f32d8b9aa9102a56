//! The broker's settings.

use std::{
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use kynomesh_proto::daemon::AdmissionRules;
use kynomesh_trust::Identity;

use super::{agent_address::AgentAddress, frontend::Frontend};

/// Everything that a broker is told at its start.
#[derive(Clone, Debug)]
pub struct Config {
    /// How callers are served.
    pub frontend: Arc<Frontend>,
    /// Where the agent serves HTTP.
    pub agent: AgentAddress,
    /// Where the agent serves gRPC. When absent, its card says.
    pub agent_grpc: Option<AgentAddress>,
    /// Whether that is only a port which the agent was offered, and may not use.
    pub agent_grpc_is_optional: bool,
    /// The port for metrics and probes.
    pub admin_listen: SocketAddr,
    /// The most A2A calls in flight. When absent, there is no limit. In a set, this holds until the
    /// daemon has been reached.
    pub max_in_flight: Option<NonZeroU32>,
    /// The queue, and the limit for each caller. In a set, these hold until then too.
    pub admission: AdmissionRules,
    /// The time from the start of a drain until the process may be killed.
    pub grace: Duration,
    /// How long a drain serves as usual before it closes connections.
    pub propagation: Duration,
    /// Threads that carry traffic.
    pub workers: NonZeroUsize,
    /// How long the agent may take to serve its card or its health.
    pub probe_time: Duration,
    /// The socket on which a drain is requested. When absent, one in a private directory.
    pub control_socket: Option<PathBuf>,
    /// The set to whose daemon it reports. When absent, it runs alone.
    pub membership: Option<Membership>,
}

#[cfg(test)]
impl Config {
    pub(crate) fn example(agent: &str) -> Self {
        Self {
            agent: agent.parse().unwrap(),
            frontend: Frontend::example().into(),
            agent_grpc: None,
            admin_listen: "127.0.0.1:8491".parse().unwrap(),
            max_in_flight: None,
            grace: Duration::ZERO,
            propagation: Duration::ZERO,
            workers: NonZeroUsize::MIN,
            probe_time: Duration::from_secs(2),
            agent_grpc_is_optional: false,
            admission: AdmissionRules::default(),
            control_socket: None,
            membership: None,
        }
    }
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
    /// Whether the replica was told to go before this broker started.
    pub retires_at_once: bool,
    /// How many calls between agents may lead to a send. Absent if those do not pass the brokers.
    pub max_hops: Option<u32>,
}

//! The activator's settings.

use std::{net::SocketAddr, time::Duration};

use super::{frontend::Frontend, settings::Membership};

/// Everything that the activator is told at its start.
#[derive(Debug)]
pub struct ActivatorConfig {
    /// The agents that it stands in for.
    pub agents: Vec<ActivatedAgent>,
    /// The port for metrics and probes.
    pub admin_listen: SocketAddr,
    /// The time from the start of a drain until the process may be killed.
    pub grace: Duration,
    /// How long a drain serves as usual before it closes connections.
    pub propagation: Duration,
}

/// An agent that may sleep.
#[derive(Debug)]
pub struct ActivatedAgent {
    /// How its brokers serve callers.
    pub frontend: Frontend,
    /// The daemon, the agent's name, and the certificate of its brokers.
    pub membership: Membership,
    /// How long a call is held for it to wake.
    pub wake_time: Duration,
}

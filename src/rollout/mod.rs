//! Shows an agent's rollout and gives orders to it, under `up` or on a cluster.
//!
//! Both places keep an AgentDeploy, whose status says how the rollout stands. An order never goes
//! through the daemon's routes, which are open to all who reach them.

mod agent;
pub(crate) mod cluster;
pub(crate) mod local;
pub(crate) mod order;
pub(crate) mod report;

pub(crate) use self::agent::{AgentName, RunningAgent};

//! An AgentSet's daemon: it hears its brokers, learns each agent's capacity, and sets replicas.
//!
//! [`Autoscaler`] is the pure part, for one agent. [`run`] puts it between brokers and a [`Fleet`].

mod agents;
mod autoscaler;
mod cluster;
mod crew;
mod curve;
mod dashboard;
mod decide;
mod directory;
mod drift;
mod evidence;
mod fleet;
mod history;
mod intake;
mod knee;
mod learner;
mod metrics;
mod overview;
mod pages;
mod replicas;
mod server;
mod state;
mod steer;
mod windows;

pub use autoscaler::{Assessment, Autoscaler, Counts};
pub use cluster::Cluster;
pub use decide::Decision;
pub use directory::Directory;
pub use fleet::Fleet;
pub use history::Change;
pub use knee::{Basis, Knee};
pub use overview::{Overview, ReplicaLoad, Summary};
pub use pages::AGENTS_PATH;
pub use server::{Config, StartError, run};

//! An AgentSet's daemon: it hears its brokers, learns each agent's capacity, and sets replicas.
//!
//! [`Autoscaler`] is the pure part, for one agent. [`run`] puts it between brokers and a [`Fleet`].

mod agents;
mod autoscaler;
mod cluster;
mod crew;
mod decide;
mod directory;
mod evidence;
mod fleet;
mod intake;
mod knee;
mod learner;
mod metrics;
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
pub use knee::{Basis, Knee};
pub use pages::{AGENTS_PATH, Overview, Summary};
pub use server::{Config, StartError, run};

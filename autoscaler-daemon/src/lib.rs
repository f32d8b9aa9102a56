//! An AgentSet's daemon: it receives its brokers' load reports, learns each agent's capacity, and
//! sets the replica counts.
//!
//! [`Autoscaler`] is the pure part, for one agent. [`run`] connects it to brokers and to a
//! [`Backend`].

mod agents;
mod autoscaler;
mod backend;
mod cluster;
mod control_loop;
mod curve;
mod dashboard;
mod decide;
mod drift;
mod evidence;
mod history;
mod knee;
mod learner;
mod local;
mod metrics;
mod overview;
mod planner;
mod replicas;
mod reports;
mod routes;
mod saved_state;
mod server;
mod windows;

pub use autoscaler::{Assessment, Autoscaler, ReplicaCounts};
pub use backend::Backend;
pub use cluster::ClusterBackend;
pub use decide::Decision;
pub use history::ScaleEvent;
pub use knee::{Knee, KneeBasis};
pub use local::LocalBackend;
pub use overview::{Overview, ReplicaLoad, Summary};
pub use routes::AGENTS_PATH;
pub use server::{Config, StartError, run};

// Earlier names, kept for code that uses them.
pub use self::{
    Backend as Fleet, ClusterBackend as Cluster, KneeBasis as Basis, LocalBackend as Directory,
    ReplicaCounts as Counts, ScaleEvent as Change,
};

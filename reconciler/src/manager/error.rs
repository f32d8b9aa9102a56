//! The errors that keep a controller from starting.

use std::io;

use kynomesh_api::configuration::ConfigDuration;

/// Why a controller did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// There is no cluster to talk to.
    #[error("cannot find a cluster; set KUBECONFIG, or run in a pod: {0}")]
    Cluster(String),
    /// It does not know which image to run.
    #[error("cannot tell which image brokers should run, since {0}; give --image")]
    Image(String),
    /// A port could not be bound.
    #[error("{0}: cannot listen on port {1}: {2}; choose another in the configuration file")]
    Listen(&'static str, u16, io::Error),
    /// It could not read the cluster.
    #[error(
        "the caches did not sync within {0} (controller.cacheSyncTimeout); check the API server, the CRDs and the controller's role: {1}"
    )]
    Unsynced(ConfigDuration, String),
    /// The system refused a signal handler.
    #[error("cannot start: {0}")]
    System(#[from] io::Error),
}

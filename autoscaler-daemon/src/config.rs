//! A daemon's settings.

use std::{net::SocketAddr, path::PathBuf};

use kynomesh_trust::Identity;

/// A daemon's settings.
#[derive(Debug)]
pub struct Config {
    /// The set's name.
    pub set: String,
    /// Its namespace, for the metrics' labels.
    pub namespace: String,
    /// The address for brokers' reports, the HTTP routes and metrics.
    pub listen: SocketAddr,
    /// A second address, for the HTTP routes and metrics only.
    pub metrics_listen: Option<SocketAddr>,
    /// The daemon's certificate, and the authority that signs its brokers' certificates.
    pub identity: Identity,
    /// The `HOST:PORT` of the set's journal, if it has one.
    pub journal: Option<String>,
    /// Under `kynomesh up`: the run directory, which has the operator's token and the crashes.
    pub run_dir: Option<PathBuf>,
}

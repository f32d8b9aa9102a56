//! `kynomesh daemon`

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use kynomesh_api::names;
use kynomesh_daemon::{ClusterBackend, Config, LocalBackend};
use kynomesh_proto::ports;
use kynomesh_trust::Identity;

use super::{loopback, socket_address};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The set's name
    #[arg(long, env = "KYNOMESH_AGENTSET_NAME", value_name = "NAME")]
    set: String,
    /// The set's namespace
    #[arg(long, env = "NAMESPACE", default_value = names::DEFAULT_NAMESPACE)]
    namespace: String,
    /// The address for brokers, pages and /metrics, over TLS or plaintext
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address,
          default_value_t = loopback(ports::DAEMON))]
    listen: SocketAddr,
    /// A second address, for pages and /metrics only
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address)]
    metrics_listen: Option<SocketAddr>,
    /// Holds ca.crt, tls.crt and tls.key for mutual TLS with the brokers
    #[arg(long, value_name = "DIRECTORY")]
    identity_dir: PathBuf,
    /// The set's journal, which is told which replicas exist [default: none]
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    journal: Option<String>,
    /// On Kubernetes: the short names of the set's agents, with commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',', required_unless_present = "run_dir")]
    agents: Vec<String>,
    /// On one machine: where `kynomesh up` lists its agents
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "agents")]
    run_dir: Option<PathBuf>,
    /// Where to keep what has been learned [default: the run directory]
    #[arg(long, value_name = "DIRECTORY", requires = "run_dir")]
    state_dir: Option<PathBuf>,
}

/// The host is looked up for each connection, since it may not exist yet.
fn host_and_port(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.into()),
        _ => Err("write HOST:PORT, such as 127.0.0.1:9434"),
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let config = Config {
        set: args.set,
        namespace: args.namespace,
        listen: args.listen,
        metrics_listen: args.metrics_listen,
        identity: Identity(args.identity_dir),
        journal: args.journal,
        run_dir: args.run_dir.clone(),
    };
    let Some(run) = args.run_dir else {
        let cluster = ClusterBackend::connect(&config.namespace, &config.set, &args.agents).await;
        let cluster = cluster
            .context("cannot find the cluster; the daemon's pod needs a service account token")?;
        return Ok(kynomesh_daemon::run(config, cluster).await?);
    };
    let backend = LocalBackend { state: args.state_dir.unwrap_or_else(|| run.clone()), run };
    Ok(kynomesh_daemon::run(config, backend).await?)
}

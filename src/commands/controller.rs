//! `kynomesh controller`

use std::{env, net::SocketAddr};

use kynomesh_reconciler::Config;

use super::socket_address;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The image for brokers and daemons [default: that of the controller's own pod]
    #[arg(long, env = "KYNOMESH_IMAGE")]
    image: Option<String>,
    /// Look after one namespace only
    #[arg(long)]
    namespaced: bool,
    /// That namespace [default: the controller's own]
    #[arg(long, value_name = "NAMESPACE", requires = "namespaced")]
    managed_namespace: Option<String>,
    /// The address for /metrics, /healthz and /readyz [default: none]
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address)]
    metrics_listen: Option<SocketAddr>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let Args { image, namespaced, managed_namespace, metrics_listen } = args;
    let own_pod = env::var("POD_NAME").ok();
    let config = Config { image, own_pod, namespaced, managed_namespace, metrics_listen };
    Ok(kynomesh_reconciler::run(config).await?)
}

//! `kynomesh init-peers`

use std::path::PathBuf;

use kynomesh_proto::{sdk, topology::Topology};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent's pattern and peers, as the JSON of topology.json
    #[arg(long, env = "KYNOMESH_TOPOLOGY", value_name = "JSON", value_parser = topology)]
    topology: Topology,
    /// The run directory, which is made if it is absent
    #[arg(long, value_name = "DIRECTORY", default_value = sdk::RUN_DIRECTORY)]
    run_dir: PathBuf,
    /// The set's CA certificate, to be copied there as ca.crt
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    Ok(kynomesh_init_peers::prepare(&args.run_dir, &args.topology, args.ca.as_deref())?)
}

fn topology(json: &str) -> serde_json::Result<Topology> {
    serde_json::from_str(json)
}

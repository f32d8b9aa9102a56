//! `kynomesh drain`

use std::path::PathBuf;

use tracing::{info, warn};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The broker's control socket [default: that of this user's only broker]
    #[arg(long, env = "KYNOMESH_CONTROL_SOCKET", value_name = "PATH")]
    control_socket: Option<PathBuf>,
}

/// Succeeds even if the drain reached its deadline, so that the preStop hook does not fail.
pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    // As a preStop hook it has the broker's mounts.
    kynomesh_os::process::hide();
    match kynomesh_broker::request_drain(args.control_socket)?.cut {
        0 => info!("drained"),
        cut => warn!(cut, "drained, but requests that were still running at the deadline were cut"),
    }
    Ok(())
}

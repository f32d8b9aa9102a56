//! `kynomesh up`

use std::path::PathBuf;

use anyhow::Result;
use kynomesh_runner::{Ports, Runner, SetFiles, WatchedPath, load_and_watch};

use crate::logging;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: SetFiles,
    /// Apply each edit of those files, and roll the agents that it changes
    #[arg(long, short)]
    watch: bool,
    /// Also roll AGENT, or all agents, when this file or folder changes; repeatable, and implies --watch
    #[arg(long, value_name = "[AGENT=]PATH")]
    watch_path: Vec<WatchedPath>,
    #[command(flatten)]
    ports: Ports,
    /// Keep the journal and what the autoscaler learns here, for the next run [default: keep nothing]
    #[arg(long, value_name = "DIRECTORY")]
    state_dir: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, logging: logging::Args) -> Result<()> {
    let (set, edits) = match args.watch || !args.watch_path.is_empty() {
        true => {
            load_and_watch(args.files, args.watch_path).map(|(set, edits)| (set, Some(edits)))?
        }
        false => (args.files.load()?, None),
    };
    let runner = Runner::new(&set, args.ports, args.state_dir, logging.variables()).await?;
    runner.with_edits(edits).run(async {}).await
}

//! `kynomesh demo`

use anyhow::Result;
use kynomesh_runner::{Ports, Runner};

use crate::{demo, logging};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    ports: Ports,
}

pub(crate) async fn run(args: Args, logging: logging::Args) -> Result<()> {
    let runner = Runner::new(&demo::set()?.into(), args.ports, None, logging.variables()).await?;
    let show = demo::show(runner.entry, runner.daemon(), runner.dashboard_link())?;
    runner.run(show).await
}

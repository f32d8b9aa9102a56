//! `kynomesh demo`

use anyhow::Result;

use crate::{
    demo,
    local::{Ports, Runner},
    logging,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    ports: Ports,
}

pub(crate) async fn run(args: Args, logging: logging::Args) -> Result<()> {
    let runner = Runner::new(&demo::set()?.into(), args.ports, None, logging).await?;
    let show = demo::show(runner.entry, runner.daemon())?;
    runner.run(show).await
}

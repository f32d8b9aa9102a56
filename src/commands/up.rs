//! `kynomesh up`

use std::path::PathBuf;

use anyhow::{Result, bail};
use kynomesh_api::{AgentSet, Object};

use crate::{
    local::{self, Ports, Runner},
    logging,
    manifest::Manifest,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A YAML or JSON file with an AgentSet; - is standard input
    file: PathBuf,
    /// The set to run, when the file has several
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    #[command(flatten)]
    ports: Ports,
    /// Keep what the autoscaler learns here, for the next run [default: keep nothing]
    #[arg(long, value_name = "DIRECTORY")]
    state_dir: Option<PathBuf>,
}

pub(crate) async fn run(args: Args, logging: logging::Args) -> Result<()> {
    let set = chosen_set(Manifest::read(&args.file), args.set)?;
    Runner::new(&set, args.ports, args.state_dir, logging).await?.run(async {}).await
}

fn chosen_set(mut manifest: Manifest, name: Option<String>) -> Result<AgentSet> {
    let mut sets = Vec::new();
    for document in &mut manifest.documents {
        match document.object.take() {
            Some(Object::Set(set)) if name.is_none() || name == set.metadata.name => {
                local::check(&set, &mut document.findings);
                sets.push(*set);
            }
            Some(Object::Deploy(_)) => document.findings.warn("", "is not run; list it in a set"),
            _ => {}
        }
    }
    manifest.print_findings();
    Manifest::fail_on_faults([&manifest])?;
    match (<[_; 1]>::try_from(sets), name) {
        (Ok([set]), _) => Ok(set),
        (Err(sets), _) if sets.len() > 1 => {
            bail!("{} has {} AgentSets; choose one with --set", manifest.name, sets.len())
        }
        (_, Some(name)) => bail!("{} has no AgentSet named {name:?}", manifest.name),
        (_, None) => bail!("{} has no AgentSet", manifest.name),
    }
}

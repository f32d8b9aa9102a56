//! `kynomesh validate`

use std::{
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::ensure;

use kynomesh_api::Manifest;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// YAML or JSON files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let manifests: Vec<_> = args.files.iter().map(|path| Manifest::read(path)).collect();
    for manifest in &manifests {
        manifest.print_findings();
        for document in manifest.documents.iter().filter(|it| it.object.is_some()) {
            writeln!(stdout(), "{}: {} is valid", manifest.name, document.title)?;
        }
    }
    Manifest::fail_on_faults(&manifests)?;
    let has_any = manifests.iter().any(|manifest| !manifest.documents.is_empty());
    ensure!(has_any, "found no AgentSet, AgentDeploy or Configuration; check apiVersion and kind");
    Ok(())
}

//! `kynomesh validate`

use std::{
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::ensure;
use kynomesh_api::{Manifest, Object};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// YAML or JSON files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let mut manifests: Vec<_> = args.files.iter().map(|path| Manifest::read(path)).collect();
    for document in manifests.iter_mut().flat_map(|manifest| &mut manifest.documents) {
        document.findings.warn_of_closed_ports(match &document.object {
            Some(Object::Set(set)) => set.spec.security.as_ref(),
            Some(Object::Deploy(deploy)) => deploy.spec.security.as_ref().map(|it| &it.settings),
            _ => None,
        });
    }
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

//! `kynomesh render`

use std::{
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::ensure;
use kynomesh_api::{Manifest, Object, names, to_yaml};
use kynomesh_reconciler::{Image, render_deploy, render_set};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A YAML or JSON file with AgentSets or AgentDeploys; - is standard input
    file: PathBuf,
    /// The image for brokers and daemons
    #[arg(long, env = "KYNOMESH_IMAGE", default_value = "kynomesh:dev")]
    image: String,
    /// The namespace of objects that name none
    #[arg(long, short, default_value = names::DEFAULT_NAMESPACE)]
    namespace: String,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let (mut manifest, image) = (Manifest::read(&args.file), Image::named(args.image));
    let mut objects = Vec::new();
    for document in &mut manifest.documents {
        match &mut document.object {
            Some(Object::Set(set)) => {
                set.metadata.namespace.get_or_insert(args.namespace.clone());
                document.findings = set.validate_for_cluster();
                objects.extend(render_set(set, &image));
            }
            Some(Object::Deploy(deploy)) => {
                deploy.metadata.namespace.get_or_insert(args.namespace.clone());
                document.findings = deploy.validate_for_cluster();
                objects.extend(render_deploy(deploy, &image));
            }
            Some(Object::Configuration(_)) | None => {}
        }
    }
    manifest.print_findings();
    Manifest::fail_on_faults([&manifest])?;
    ensure!(!objects.is_empty(), "{} has no AgentSet and no AgentDeploy", manifest.name);
    Ok(stdout().write_all(to_yaml(&objects)?.as_bytes())?)
}

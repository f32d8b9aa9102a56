//! `kynomesh controller`

use std::{
    env, fs,
    io::{Write, stdout},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use kynomesh_api::Manifest;
use kynomesh_api::{Configuration, Object};
use kynomesh_reconciler::Config;
use serde_json::json;

const ACCOUNT_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A YAML or JSON file with a Configuration; - is standard input [default: every default]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the configuration with its defaults as JSON, and exit
    #[arg(long)]
    print_config: bool,
    /// The image for brokers and daemons [default: that of the controller's own pod]
    #[arg(long, env = "KYNOMESH_IMAGE")]
    image: Option<String>,
    /// Look after one namespace only
    #[arg(long)]
    namespaced: bool,
    /// That namespace [default: the controller's own]
    #[arg(long, value_name = "NAMESPACE", requires = "namespaced")]
    managed_namespace: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let account = fs::read_to_string(ACCOUNT_NAMESPACE).ok().map(|it| it.trim().to_owned());
    let file = args.config.as_deref().map(read).transpose()?.unwrap_or_default();
    let file = file.complete(account.filter(|it| !it.is_empty()));
    if args.print_config {
        let mut printed = json!(file);
        printed["apiVersion"] = json!(Configuration::VERSIONS[0]);
        printed["kind"] = json!("Configuration");
        return Ok(writeln!(stdout(), "{printed:#}")?);
    }
    let managed_namespace =
        args.namespaced.then(|| args.managed_namespace.unwrap_or(file.namespace().to_owned()));
    let own_pod = env::var("POD_NAME").ok();
    Ok(kynomesh_reconciler::run(Config { file, image: args.image, own_pod, managed_namespace })
        .await?)
}

fn read(path: &Path) -> Result<Configuration> {
    let manifest = Manifest::read(path);
    manifest.print_findings();
    Manifest::fail_on_faults([&manifest])?;
    let found = manifest.documents.into_iter().filter_map(|document| match document.object {
        Some(Object::Configuration(configuration)) => Some(*configuration),
        _ => None,
    });
    let [only] = <[_; 1]>::try_from(found.collect::<Vec<_>>()).map_err(|found| {
        let (name, count, version) = (manifest.name, found.len(), Configuration::VERSIONS[0]);
        anyhow!("{name} has {count} Configurations; write one, with apiVersion: {version} and kind: Configuration")
    })?;
    Ok(only)
}

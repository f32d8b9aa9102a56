//! Reads a set, and the values for its variables, from the files on the command line.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use kynomesh_api::{AgentSet, Manifest, Object};
use kynomesh_os::file::read_text;

use crate::{check::check, values::ValueSources};

/// As for any manifest.
const MAX_KIB: u64 = 16 << 10;

/// The flags that name the files.
#[derive(clap::Args)]
pub struct SetFiles {
    /// YAML or JSON files with an AgentSet, and any Secrets and ConfigMaps; - is standard input
    #[arg(required = true)]
    file: Vec<PathBuf>,
    /// The set to run, when the files have several
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    /// A file of NAME=value lines, for the set's valueFrom and envFrom; repeatable
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
}

/// A set that can run on this machine.
pub struct LocalSet {
    pub(crate) set: AgentSet,
    pub(crate) values: ValueSources,
}

impl From<AgentSet> for LocalSet {
    fn from(set: AgentSet) -> Self {
        Self { set, values: ValueSources::default() }
    }
}

impl SetFiles {
    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.file.iter().chain(&self.env_file)
    }

    /// The Secrets and ConfigMaps of files that do not load. A file that cannot be read has none.
    pub(crate) fn salvage(&self, namespace: Option<&str>) -> ValueSources {
        let mut values = ValueSources::default();
        for path in &self.file {
            values.salvage(&read_text(path, MAX_KIB).unwrap_or_default(), namespace);
        }
        values
    }

    /// Prints each fault and each warning.
    pub fn load(&self) -> Result<LocalSet> {
        self.load_and_report(Manifest::print_findings)
    }

    pub(crate) fn load_and_report(&self, report: fn(&Manifest)) -> Result<LocalSet> {
        let (mut values, mut others) = (ValueSources::default(), Vec::new());
        let read = |path: &PathBuf| Manifest::read_with(path, |it| others.push((path.clone(), it)));
        let mut manifests: Vec<_> = self.file.iter().map(read).collect();
        let mut sets = Vec::new();
        for document in manifests.iter_mut().flat_map(|manifest| &mut manifest.documents) {
            match document.object.take() {
                Some(Object::Set(set)) if self.set.is_none() || self.set == set.metadata.name => {
                    sets.push((*set, &mut document.findings));
                }
                Some(Object::Deploy(_)) => {
                    document.findings.warn("", "is not run; list it in a set")
                }
                _ => {}
            }
        }
        let count = sets.len();
        let chosen = sets.pop().filter(|_| count == 1).map(|(set, findings)| {
            for path in &self.env_file {
                values.add_env_file(path).with_context(|| path.display().to_string())?;
            }
            for (path, object) in &others {
                let added = values.add_object(object, set.metadata.namespace.as_deref());
                added.with_context(|| path.display().to_string())?;
            }
            check(&set, &values, findings);
            anyhow::Ok(set)
        });
        manifests.iter().for_each(report);
        Manifest::fail_on_faults(&manifests)?;
        let names: Vec<_> = manifests.iter().map(|manifest| &*manifest.name).collect();
        let files =
            format!("{} {}", names.join(", "), if names.len() > 1 { "have" } else { "has" });
        match (chosen, &self.set) {
            (Some(set), _) => Ok(LocalSet { set: set?, values }),
            _ if count > 1 => bail!("{files} {count} AgentSets; choose one with --set"),
            (_, Some(name)) => bail!("{files} no AgentSet named {name:?}"),
            (_, None) => bail!("{files} no AgentSet"),
        }
    }
}

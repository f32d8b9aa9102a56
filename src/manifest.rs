//! A file that a user has named on the command line, and what is wrong with it.

use std::{
    fs::File,
    io::{Write, stderr, stdin},
    path::Path,
};

use anyhow::{Result, bail};
use kynomesh_api::{Document, Findings, read_manifest};

pub(crate) struct Manifest {
    pub(crate) name: String,
    pub(crate) documents: Vec<Document>,
}

impl Manifest {
    /// `-` is standard input. A file that cannot be opened has that as its fault.
    pub(crate) fn read(path: &Path) -> Self {
        if path == Path::new("-") {
            return Self { name: "standard input".to_owned(), documents: read_manifest(stdin()) };
        }
        let documents = File::open(path).map(read_manifest).unwrap_or_else(|error| {
            let mut findings = Findings::default();
            findings.fault("", format!("cannot be opened: {error}"));
            vec![Document { title: String::new(), object: None, findings }]
        });
        Self { name: path.display().to_string(), documents }
    }

    /// Prints each fault and each warning on a line of its own.
    pub(crate) fn print_findings(&self) {
        for Document { title, findings, .. } in &self.documents {
            let place = [&*self.name, title].join(": ");
            let place = place.trim_end_matches(": ");
            for (kind, findings) in [("", &findings.faults), ("warning: ", &findings.warnings)] {
                for finding in findings {
                    let _ = writeln!(stderr(), "{kind}{place}: {finding}");
                }
            }
        }
    }

    /// Fails, with the number of faults, if any of the manifests has one.
    pub(crate) fn fail_on_faults<'a>(all: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        let documents = all.into_iter().flat_map(|manifest| &manifest.documents);
        match documents.map(|document| document.findings.faults.len()).sum() {
            0 => Ok(()),
            1 => bail!("found 1 fault"),
            count @ 2usize.. => bail!("found {count} faults"),
        }
    }
}

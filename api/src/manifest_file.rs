//! A file that a user has named on the command line, and what is wrong with it.

use std::{
    fs::File,
    io::{Write, stdin},
    path::Path,
};

use serde_json::Value;

use kynomesh_os::stderr::Stderr;

use crate::{
    manifest::{Document, read_manifest_with},
    validate::Findings,
};

/// The most faults, and the most warnings, that are printed for one object.
const MAX_PRINTED: usize = 100;

/// The objects of one file.
pub struct Manifest {
    /// The file's name, for messages.
    pub name: String,
    /// Its objects, each with its faults and warnings.
    pub documents: Vec<Document>,
}

/// The number of faults that were found, which is not 0.
#[derive(Debug, thiserror::Error)]
#[error("found {0} {noun}", noun = if *.0 == 1 { "fault" } else { "faults" })]
pub struct FaultCount(usize);

impl Manifest {
    /// `-` is standard input. A file that cannot be opened has that as its fault.
    pub fn read(path: &Path) -> Self {
        Self::read_with(path, drop)
    }

    /// The same, and gives each object of another API to `on_other`.
    pub fn read_with(path: &Path, on_other: impl FnMut(Value)) -> Self {
        if path == Path::new("-") {
            let documents = read_manifest_with(stdin(), on_other);
            return Self { name: "standard input".to_owned(), documents };
        }
        let documents = File::open(path).map(|file| read_manifest_with(file, on_other));
        let documents = documents.unwrap_or_else(|error| {
            let mut findings = Findings::default();
            findings.fault("", format!("cannot be opened: {error}"));
            vec![Document { title: String::new(), object: None, findings }]
        });
        Self { name: path.display().to_string(), documents }
    }

    /// Prints each fault and each warning on a line of its own.
    pub fn print_findings(&self) {
        for Document { title, findings, .. } in &self.documents {
            let place = [&*self.name, title].join(": ");
            let place = place.trim_end_matches(": ");
            for (kind, findings) in [("", &findings.faults), ("warning: ", &findings.warnings)] {
                for finding in findings.iter().take(MAX_PRINTED) {
                    let _ = writeln!(Stderr, "{kind}{place}: {finding}");
                }
                if let more @ 1.. = findings.len().saturating_sub(MAX_PRINTED) {
                    let limit = format!("only the first {MAX_PRINTED} are listed");
                    let _ = writeln!(Stderr, "{kind}{place}: and {more} more; {limit}");
                }
            }
        }
    }

    /// Fails, with the number of faults, if any of the manifests has one.
    pub fn fail_on_faults<'a>(all: impl IntoIterator<Item = &'a Self>) -> Result<(), FaultCount> {
        let documents = all.into_iter().flat_map(|manifest| &manifest.documents);
        match documents.map(|document| document.findings.faults.len()).sum() {
            0 => Ok(()),
            count => Err(FaultCount(count)),
        }
    }
}

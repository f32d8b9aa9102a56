//! Tells another command whether `up` has acted on the latest edit of its watched files.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{self, Path, PathBuf},
    time::SystemTime,
};

use kynomesh_api::fingerprint;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// In the run directory: a list of [`SeenFiles`].
const SEEN_FILE: &str = "seen-files.json";
pub(crate) const MAX_FILES: usize = 10_000;
/// Folders that programs write, and people do not. Hidden files are skipped too.
const GENERATED: [&str; 4] = ["__pycache__", "node_modules", "target", "venv"];
/// The same for the ends of files' names. An agent that writes one would roll itself for ever.
const GENERATED_ENDINGS: [&str; 9] =
    ["~", ".log", ".pid", ".db", ".sqlite", ".sqlite3", "-journal", "-wal", "-shm"];

/// Each file's size, and the time of its last change.
pub(crate) type Snapshot = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

/// Paths that are watched together, as they once were.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(crate) struct SeenFiles {
    paths: Vec<PathBuf>,
    fingerprint: String,
}

impl SeenFiles {
    /// The other command may be in another folder, so no relative path is part of it.
    pub(crate) fn new(paths: &[PathBuf], snapshot: &Snapshot) -> Self {
        let mut files = Vec::from_iter(snapshot.values());
        files.sort();
        let paths = paths.iter().flat_map(path::absolute).collect();
        Self { paths, fingerprint: fingerprint(&files) }
    }

    pub(crate) fn publish(all: &[Self], run: &Path) -> io::Result<()> {
        kynomesh_os::file::replace(&run.join(SEEN_FILE), &serde_json::to_vec(all)?)
    }

    /// Whether a watched file is no longer as it was published.
    pub(crate) fn are_outdated(run: &Path) -> bool {
        let published = fs::read(run.join(SEEN_FILE)).unwrap_or_default();
        let all: Vec<Self> = serde_json::from_slice(&published).unwrap_or_default();
        all.iter().any(|it| *it != Self::new(&it.paths, &snapshot(&it.paths)))
    }
}

pub(crate) fn snapshot(paths: &[PathBuf]) -> Snapshot {
    let is_source = |name: &str| {
        !name.starts_with('.')
            && !GENERATED_ENDINGS.iter().any(|it| name.ends_with(it))
            && !GENERATED.contains(&name)
    };
    let entries = paths.iter().flat_map(|path| {
        let all = WalkDir::new(path).follow_links(true).into_iter();
        all.filter_entry(move |it| it.depth() == 0 || is_source(&it.file_name().to_string_lossy()))
    });
    let files = entries.filter_map(|entry| {
        let entry = entry.ok()?;
        let file = entry.metadata().ok().filter(|it| it.is_file())?;
        Some((entry.into_path(), (file.len(), file.modified().ok())))
    });
    files.take(MAX_FILES + 1).collect()
}

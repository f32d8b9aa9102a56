//! Watches a set's files and its agents' code, for `kynomesh up --watch`.
//!
//! It compares sizes and times, which also works where editors replace files and on shared folders.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    path::{Path, PathBuf},
    str::FromStr,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use tokio::{
    sync::mpsc,
    task,
    time::{sleep, timeout},
};
use tracing::{error, info};
use walkdir::WalkDir;

use crate::{
    files::{LocalSet, SetFiles},
    values::ValueSources,
};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// How often an edit that has failed is tried again.
pub(crate) const RETRY_PERIOD: Duration = Duration::from_secs(1);
const MAX_FILES: usize = 10_000;
/// Folders that programs write, and people do not. Hidden files are skipped too.
const GENERATED: [&str; 4] = ["__pycache__", "node_modules", "target", "venv"];
/// The same for the ends of files' names. An agent that writes one would roll itself for ever.
const GENERATED_ENDINGS: [&str; 9] =
    ["~", ".log", ".pid", ".db", ".sqlite", ".sqlite3", "-journal", "-wal", "-shm"];

/// A file or a folder whose change rolls one agent, or all.
#[derive(Clone)]
pub struct WatchedPath {
    agent: Option<String>,
    path: PathBuf,
}

impl FromStr for WatchedPath {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(match text.split_once('=').filter(|_| !Path::new(text).exists()) {
            Some((agent, path)) => Self { agent: Some(agent.to_owned()), path: path.into() },
            None => Self { agent: None, path: text.into() },
        })
    }
}

/// The changes of the watched files, in order.
pub struct Edits(pub(crate) mpsc::Receiver<Edit>);

/// A change of the watched files.
pub(crate) enum Edit {
    /// The set, or a value of its variables, has changed.
    Set(Box<LocalSet>),
    /// The same, but the files have a fault. Only the API keys that have gone from them count.
    Faulty(ValueSources),
    /// The code of this agent, or of all.
    Code(Option<String>),
}

/// Each file's size, and the time of its last change.
type Snapshot = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

/// Reads the set, and starts to send each later edit.
pub fn load_and_watch(files: SetFiles, code: Vec<WatchedPath>) -> Result<(LocalSet, Edits)> {
    let (edits, receiver) = mpsc::channel(16);
    ensure!(files.paths().all(|path| path != "-"), "standard input cannot be watched; name a file");
    let watched = PathWatcher::new(files.paths().cloned().collect());
    let local = files.load()?;
    for WatchedPath { agent, path } in code {
        let is_known = |name| local.set.spec.agents.iter().any(|agent| agent.name == name);
        let flag = format!("--watch-path {}", path.display());
        let name = agent.as_deref();
        ensure!(
            name.is_none_or(is_known),
            "{flag}: the set has no agent {:?}",
            name.unwrap_or_default()
        );
        ensure!(path.exists(), "{flag}: there is no such file or folder");
        let (mut watched, edits) = (PathWatcher::new(vec![path]), edits.clone());
        ensure!(
            watched.seen.len() <= MAX_FILES,
            "{flag}: it has over {MAX_FILES} files; name a smaller folder"
        );
        task::spawn_local(async move {
            loop {
                watched.changed().await;
                let _ = edits.send(Edit::Code(agent.clone())).await;
            }
        });
    }
    task::spawn_local(send_set_edits(files, watched, local.set.metadata.namespace.clone(), edits));
    Ok((local, Edits(receiver)))
}

/// Files that fail to load are loaded again until they do, since the cause may lie outside them,
/// such as a program that is not installed yet.
async fn send_set_edits(
    files: SetFiles,
    mut watched: PathWatcher,
    namespace: Option<String>,
    edits: mpsc::Sender<Edit>,
) {
    let mut has_failed = false;
    loop {
        let wait = if has_failed { RETRY_PERIOD } else { Duration::MAX };
        let loaded = match timeout(wait, watched.changed()).await {
            Ok(()) => files.load().inspect_err(|cause| {
                error!("the edit is not applied, and the set runs on: {cause:#}");
            }),
            Err(_) if snapshot(&watched.paths) == watched.seen => files.load_and_report(|_| ()),
            Err(_) => continue,
        };
        has_failed = loaded.is_err();
        let edit = match loaded {
            Ok(set) => Edit::Set(set.into()),
            Err(_) => Edit::Faulty(files.salvage(namespace.as_deref())),
        };
        let _ = edits.send(edit).await;
    }
}

struct PathWatcher {
    paths: Vec<PathBuf>,
    seen: Snapshot,
}

impl PathWatcher {
    fn new(paths: Vec<PathBuf>) -> Self {
        Self { seen: snapshot(&paths), paths }
    }

    /// Returns once the files have changed and then stayed the same for one period, so that a
    /// half-written file is not acted on.
    async fn changed(&mut self) {
        let mut previous = self.seen.clone();
        loop {
            sleep(POLL_PERIOD).await;
            let paths = self.paths.clone();
            let Ok(now) = task::spawn_blocking(move || snapshot(&paths)).await else { continue };
            let is_changed = |path: &&PathBuf| now.get(*path) != self.seen.get(*path);
            let changed = now.keys().chain(self.seen.keys()).find(is_changed);
            if let Some(path) = changed.filter(|_| now == previous) {
                info!(file = %path.display(), "has changed");
                self.seen = now;
                return;
            }
            previous = now;
        }
    }
}

fn snapshot(paths: &[PathBuf]) -> Snapshot {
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

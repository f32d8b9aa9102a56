//! Watches a set's files and its agents' code, for `kynomesh up --watch`.
//!
//! It compares sizes and times, which also works where editors replace files and on shared folders.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::{
    sync::mpsc,
    task,
    time::{sleep, timeout},
};
use tracing::{error, info};

use crate::{
    files::{LocalSet, SetFiles},
    seen_files::{MAX_FILES, SeenFiles, Snapshot, snapshot},
    values::ValueSources,
};

const POLL_PERIOD: Duration = Duration::from_millis(250);
/// How often an edit that has failed is tried again.
pub(crate) const RETRY_PERIOD: Duration = Duration::from_secs(1);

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
pub struct Edits {
    receiver: mpsc::Receiver<Sent>,
    /// For each watcher, as of the last edit that has been taken.
    seen: Vec<SeenFiles>,
    is_published: bool,
}

/// An edit, the index of its watcher, and the files that it has come from.
type Sent = (Edit, usize, SeenFiles);

impl Edits {
    pub(crate) fn take(&mut self) -> Option<Edit> {
        let (edit, watcher, seen) = self.receiver.try_recv().ok()?;
        (self.seen[watcher], self.is_published) = (seen, false);
        Some(edit)
    }

    /// Call it once the agents' statuses show the edits that have been taken.
    pub(crate) fn publish(&mut self, run: &Path) -> Result<()> {
        if !self.is_published {
            SeenFiles::publish(&self.seen, run).context("cannot note which edits are applied")?;
            self.is_published = true;
        }
        Ok(())
    }
}

/// A change of the watched files.
pub(crate) enum Edit {
    /// The set, or a value of its variables, has changed.
    Set(Box<LocalSet>),
    /// The same, but the files have a fault. Only the API keys that have gone from them count.
    Faulty(ValueSources),
    /// The code of this agent, or of all.
    Code(Option<String>),
}

/// Reads the set, and starts to send each later edit.
pub fn load_and_watch(files: SetFiles, code: Vec<WatchedPath>) -> Result<(LocalSet, Edits)> {
    let (edits, receiver) = mpsc::channel(16);
    ensure!(files.paths().all(|path| path != "-"), "standard input cannot be watched; name a file");
    let watched = PathWatcher::new(files.paths().cloned().collect());
    let (local, mut seen) = (files.load()?, vec![watched.seen_files()]);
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
        let index = seen.len();
        seen.push(watched.seen_files());
        task::spawn_local(async move {
            loop {
                watched.changed().await;
                let _ = edits.send((Edit::Code(agent.clone()), index, watched.seen_files())).await;
            }
        });
    }
    task::spawn_local(send_set_edits(files, watched, local.set.metadata.namespace.clone(), edits));
    Ok((local, Edits { receiver, seen, is_published: false }))
}

/// Files that fail to load are loaded again until they do, since the cause may lie outside them,
/// such as a program that is not installed yet.
async fn send_set_edits(
    files: SetFiles,
    mut watched: PathWatcher,
    namespace: Option<String>,
    edits: mpsc::Sender<Sent>,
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
        let _ = edits.send((edit, 0, watched.seen_files())).await;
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

    fn seen_files(&self) -> SeenFiles {
        SeenFiles::new(&self.paths, &self.seen)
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

//! The processes that serve a whole set: its daemon and its journal.

use std::{rc::Rc, time::Duration};

use anyhow::Result;
use tokio::task::{self, JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{journal::JournalSettings, process::Process, run_dir::RunDir};

/// How long each has to exit.
const GRACE: Duration = Duration::from_secs(5);

pub(crate) struct Services {
    run_dir: Rc<RunDir>,
    daemon: Singleton,
    journal: Singleton,
    /// Whether the daemon has been told of a journal. Absent before it is started.
    daemon_has_journal: Option<bool>,
    /// Those of the latest spec, unless that has no journal.
    settings: Option<JournalSettings>,
}

impl Services {
    pub(crate) fn new(run_dir: Rc<RunDir>) -> Self {
        let (daemon, journal) = Default::default();
        Self { run_dir, daemon, journal, daemon_has_journal: None, settings: None }
    }

    /// Starts the journal, or replaces it if its settings have changed. Only [`Self::sync`] stops it.
    pub(crate) fn set_journal(&mut self, settings: Option<JournalSettings>) -> Result<()> {
        if let Some(new) = settings.as_ref().filter(|_| settings != self.settings) {
            self.journal.replace(Some(new.process(&self.run_dir)?));
            if new.outlasts(&self.run_dir) {
                self.run_dir.tag_replica_names();
            }
        }
        self.settings = settings;
        Ok(())
    }

    /// Starts the daemon. A journal that has been turned off stops once no broker from before
    /// that edit is left.
    pub(crate) fn sync(&mut self, has_old_brokers: bool) {
        let has_journal =
            self.settings.is_some() || has_old_brokers && self.journal.latest.is_some();
        if !has_journal && self.journal.latest.is_some() {
            self.journal.replace(None);
        }
        if self.daemon_has_journal.replace(has_journal) != Some(has_journal) {
            self.daemon.replace(Some(self.run_dir.daemon_process(has_journal)));
        }
    }

    /// Call it after the drain, since a draining broker needs plans and writes its last batch.
    /// The daemon goes first, or it would miss the journal.
    pub(crate) async fn stop(&mut self) {
        self.daemon.stop().await;
        self.journal.stop().await;
    }
}

/// A process with a fixed port, so that a new one starts only when the old one has gone.
#[derive(Default)]
struct Singleton {
    /// Dropping it stops the latest process.
    latest: Option<DropGuard>,
    /// Ends when that and all earlier ones have gone.
    task: Option<JoinHandle<()>>,
}

impl Singleton {
    fn replace(&mut self, process: Option<Process>) {
        let stop = CancellationToken::new();
        self.latest = process.as_ref().map(|_| stop.clone().drop_guard());
        let Some(process) = process else { return };
        let earlier = self.task.take();
        self.task = Some(task::spawn_local(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            process.supervise(stop, GRACE, |_| ()).await;
        }));
    }

    async fn stop(&mut self) {
        self.latest = None;
        if let Some(task) = self.task.take() {
            let _ = task.await;
        }
    }
}

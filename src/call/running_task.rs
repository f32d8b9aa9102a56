//! Tells the user how to get back to a task that outlives the command.

use std::{
    io, process,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use kynomesh_client::Progress;
use reqwest::Url;
use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};

use super::printer::note;
use crate::terminal::quoted_for_shell;

/// As a shell gives it to a command that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

#[derive(Clone)]
pub(crate) struct RunningTask {
    /// The agent's, without a password or a query, which may hold a key.
    url: Url,
    id: Arc<Mutex<Option<String>>>,
}

impl RunningTask {
    /// Ctrl-C is taken on a thread of its own, since the main one blocks while the user types.
    pub(crate) fn watch_for_interrupt(mut url: Url) -> io::Result<Self> {
        let _ = (url.set_username(""), url.set_password(None), url.set_query(None));
        let (this, runtime) =
            (Self { url, id: Arc::default() }, Builder::new_current_thread().enable_io().build()?);
        let mut interrupt = {
            let _inside = runtime.enter();
            signal(SignalKind::interrupt())?
        };
        let task = this.clone();
        thread::Builder::new().spawn(move || {
            runtime.block_on(interrupt.recv());
            let _ = task.note_how_to_follow();
            process::exit(INTERRUPTED);
        })?;
        Ok(this)
    }

    pub(super) fn update(&self, Progress { task, outcome, .. }: &Progress) {
        *self.id.lock().unwrap_or_else(PoisonError::into_inner) =
            outcome.may_be_running().then(|| task.clone());
    }

    /// It says nothing if no task runs.
    pub(super) fn note_how_to_follow(&self) -> io::Result<()> {
        let Some(id) = self.id.lock().unwrap_or_else(PoisonError::into_inner).take() else {
            return Ok(());
        };
        let [url, id] = [self.url.as_str(), &id].map(quoted_for_shell);
        note(&format!("the task may still run; follow it with: kynomesh tasks watch -- {url} {id}"))
    }
}

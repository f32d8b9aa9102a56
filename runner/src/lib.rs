//! Runs an AgentSet as processes: the real brokers, daemon and journal, with no cluster.
//!
//! A [`relay`] takes the place of each agent's Service, and a [`pool`] that of its Deployment.

mod activator;
mod api_keys;
mod check;
pub mod cleanup;
mod env_file;
mod exits;
mod files;
mod journal;
mod output;
mod pool;
mod pools;
mod ports;
mod process;
mod program;
mod relay;
mod replica;
mod rollout;
mod run_dir;
mod running;
mod seen_files;
mod services;
mod values;
mod versions;
mod watch;

use std::{net::SocketAddr, path::PathBuf, rc::Rc};

use anyhow::{Context, Result};
use futures::{FutureExt, future::join_all};
use kynomesh_daemon::OperatorToken;
use kynomesh_os::net::raise_open_file_limit;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep},
};
use tracing::{error, info, warn};

pub use self::{
    files::{LocalSet, SetFiles},
    ports::Ports,
    run_dir::LogVariables,
    running::RunningUp,
    watch::{Edits, WatchedPath, load_and_watch},
};
use self::{
    pools::{POLL_PERIOD, Pools},
    relay::TcpRelay,
    run_dir::RunDir,
    watch::{Edit, RETRY_PERIOD},
};

/// A relay needs two for each connection, and a broker takes up to 65,536 connections.
const OPEN_FILES: u64 = 1 << 17;

/// A set whose ports are bound, and whose processes have yet to start.
pub struct Runner {
    run_dir: Rc<RunDir>,
    pools: Pools,
    edits: Option<Edits>,
    unapplied: Option<UnappliedEdit>,
    operator_token: OperatorToken,
    /// The entry agent's stable address.
    pub entry: SocketAddr,
}

/// The latest edit of the set, which has failed and will be tried again.
struct UnappliedEdit {
    set: Box<LocalSet>,
    /// The step that has failed.
    step: String,
    retry_at: Instant,
}

impl Runner {
    /// Binds the ports and makes the run directory. `state` keeps the journal, and what the
    /// autoscaler learns.
    pub async fn new(
        set: &LocalSet,
        ports: Ports,
        state: Option<PathBuf>,
        logging: LogVariables,
    ) -> Result<Self> {
        raise_open_file_limit(OPEN_FILES);
        let listener = ports.bind_entry().await?;
        let entry = listener.local_addr()?;
        let run_dir = Rc::new(RunDir::new(&set.set, ports.for_daemon()?, state, logging)?);
        let operator_token = OperatorToken::create(&run_dir.backend.run)
            .context("cannot make the token for the dashboard's link")?;
        let pools = Pools::new(set, listener, run_dir.clone()).await?;
        Ok(Self { run_dir, pools, edits: None, unapplied: None, operator_token, entry })
    }

    /// Applies these edits while it runs.
    pub fn with_edits(self, edits: Option<Edits>) -> Self {
        Self { edits, ..self }
    }

    /// The address of the daemon's pages.
    pub fn daemon(&self) -> SocketAddr {
        self.run_dir.daemon.address
    }

    /// The dashboard's link for the user who has started the set. It holds a secret.
    pub fn dashboard_link(&self) -> String {
        self.operator_token.link(&format!("http://{}", self.daemon()))
    }

    /// Runs until a signal, and then drains. `when_ready` starts once every agent is ready, and is
    /// dropped at the signal.
    pub async fn run(mut self, when_ready: impl Future<Output = ()>) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (mut terminate, mut hangup) =
            (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        self.pools.publish()?;

        let relays = self.pools.relays();
        let daemon_url = format!("http://{}", self.daemon());
        // It is printed now too, since an agent that crashes at its start is never ready.
        let link = self.dashboard_link();
        info!("starting; the dashboard is at {link}");
        let tasks_link = self.operator_token.tasks_link(&daemon_url);
        let once_ready = async {
            join_all(relays.iter().map(TcpRelay::ready)).await;
            info!("the set's tasks are at {tasks_link}");
            info!(daemon = daemon_url, "every agent is ready; the dashboard is at {link}");
            when_ready.then(|()| std::future::pending::<()>()).await;
        };
        tokio::select! {
            () = self.sync_replicas() => {}
            () = once_ready => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }

        info!("draining; press Ctrl-C again to stop at once");
        tokio::select! {
            () = self.pools.drain() => info!("stopped"),
            _ = interrupt.recv() => warn!("stopped without a drain"),
        }
        self.run_dir.cleanup.finish();
        Ok(())
    }

    async fn sync_replicas(&mut self) {
        let mut was_failing = false;
        loop {
            while let Some(edit) = self.edits.as_mut().and_then(Edits::take) {
                self.on_edit(edit).await;
            }
            if let Some(edit) = self.unapplied.take_if(|it| it.retry_at <= Instant::now()) {
                self.apply(edit.set, &edit.step).await;
            }
            let synced = self.pools.sync().and_then(|()| {
                self.edits.iter_mut().try_for_each(|it| it.publish(&self.run_dir.backend.run))
            });
            if let (Err(error), false) = (&synced, was_failing) {
                warn!("{error:#}; trying again");
            }
            was_failing = synced.is_err();
            sleep(POLL_PERIOD).await;
        }
    }

    async fn on_edit(&mut self, edit: Edit) {
        match edit {
            Edit::Code(agent) => self.pools.roll(agent.as_deref()),
            Edit::Set(set) => self.apply(set, "").await,
            Edit::Faulty(values) => {
                // The older edit may have keys that this one revokes.
                self.unapplied = None;
                if let Err(cause) = self.pools.revoke_keys(&values, None) {
                    error!("{cause:#}; trying again");
                }
            }
        }
    }

    /// A failure is logged unless it is of the step that failed before.
    async fn apply(&mut self, set: Box<LocalSet>, failed_step: &str) {
        self.unapplied = None;
        let Err(cause) = self.pools.apply(&set).await else {
            return info!("the edit is applied");
        };
        let step = cause.to_string();
        if step != failed_step {
            error!(
                "the edit is not applied, and the set runs on while it is tried again: {cause:#}"
            );
        }
        self.unapplied = Some(UnappliedEdit { set, step, retry_at: Instant::now() + RETRY_PERIOD });
    }
}

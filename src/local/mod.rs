//! Runs an AgentSet as processes: the real brokers and the real daemon, with no cluster.
//!
//! A [`relay`] takes the place of each agent's Service, and a [`pool`] that of its Deployment.

mod check;
pub(crate) mod cleanup;
mod pool;
mod ports;
mod process;
mod program;
mod relay;
mod replica;
mod run_dir;

use std::{net::SocketAddr, path::PathBuf, rc::Rc, time::Duration};

use anyhow::{Context, Result};
use futures::{FutureExt, future::join_all};
use kynomesh_api::AgentSet;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task,
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub(crate) use self::{check::check, ports::Ports};
use self::{pool::Pool, relay::TcpRelay, run_dir::RunDir};
use crate::logging;

/// How often the pools read the replica counts that the daemon wants.
const POLL_PERIOD: Duration = Duration::from_millis(100);
const DAEMON_GRACE: Duration = Duration::from_secs(5);

/// A set whose ports are bound, and whose processes have yet to start.
pub(crate) struct Runner {
    run_dir: Rc<RunDir>,
    pools: Vec<Pool>,
    /// The entry agent's stable address.
    pub(crate) entry: SocketAddr,
}

impl Runner {
    pub(crate) async fn new(
        set: &AgentSet,
        ports: Ports,
        state: Option<PathBuf>,
        logging: logging::Args,
    ) -> Result<Self> {
        let listener = ports.bind_entry().await?;
        let (entry, mut listener) = (listener.local_addr()?, Some(listener));
        let run_dir = Rc::new(RunDir::new(set, ports.for_daemon().await?, state, logging)?);

        let deploys = set.deploys();
        let mut relays = Vec::new();
        for name in deploys.iter().map(|deploy| &deploy.spec.agent.name) {
            let listener = match listener.take_if(|_| *name == set.spec.entry) {
                Some(listener) => listener,
                None => TcpListener::bind((ports::HOST, 0)).await?,
            };
            let relay = TcpRelay::start(listener)?;
            info!(agent = name, url = relay.url(), entry = *name == set.spec.entry, "listening");
            relays.push((name.clone(), relay));
        }
        let url_of = |peer: &str| {
            let relay = relays.iter().find(|(name, _)| name == peer);
            relay.map(|(_, relay)| relay.url()).unwrap_or_default()
        };
        let mut pools = Vec::new();
        for (mut deploy, (name, relay)) in deploys.into_iter().zip(&relays) {
            deploy.spec.topology = deploy.spec.topology.map(|it| it.resolved(url_of));
            run_dir
                .issue_broker_identity(name)
                .with_context(|| format!("cannot make a certificate for {name}"))?;
            pools.push(Pool::new(deploy, relay.clone(), run_dir.clone()));
        }
        Ok(Self { run_dir, pools, entry })
    }

    pub(crate) fn daemon(&self) -> SocketAddr {
        self.run_dir.daemon
    }

    /// Runs until a signal, and then drains. `when_ready` starts once every agent is ready, and is
    /// dropped at the signal.
    pub(crate) async fn run(mut self, when_ready: impl Future<Output = ()>) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (mut terminate, mut hangup) =
            (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        self.publish_agents()?;
        let stop_daemon = CancellationToken::new();
        let daemon =
            self.run_dir.daemon_process().supervise(stop_daemon.clone(), DAEMON_GRACE, || ());
        let daemon = task::spawn_local(daemon);

        let relays: Vec<_> = self.pools.iter().map(|pool| pool.relay.clone()).collect();
        let daemon_url = format!("http://{}", self.daemon());
        let once_ready = async {
            join_all(relays.iter().map(TcpRelay::ready)).await;
            info!(daemon = daemon_url, "every agent is ready; the dashboard is at {daemon_url}/");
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
        // The daemon stops last, because a draining broker still needs plans.
        let in_order = async {
            self.drain().await;
            stop_daemon.cancel();
            daemon.await
        };
        tokio::select! {
            _ = in_order => info!("stopped"),
            _ = interrupt.recv() => warn!("stopped without a drain"),
        }
        self.run_dir.cleanup.finish();
        Ok(())
    }

    async fn sync_replicas(&mut self) {
        let mut was_failing = false;
        loop {
            let changed = self.pools.iter_mut().map(Pool::sync_replicas).filter(|it| *it).count();
            if changed > 0 || was_failing {
                let listed = self.publish_agents();
                if let (Err(error), false) = (&listed, was_failing) {
                    warn!("{error:#}; trying again");
                }
                was_failing = listed.is_err();
            }
            sleep(POLL_PERIOD).await;
        }
    }

    fn publish_agents(&self) -> Result<()> {
        let deploys: Vec<_> = self.pools.iter().map(Pool::deploy).collect();
        self.run_dir.backend.list(&deploys).context("cannot tell the daemon of the agents")
    }

    /// Drains the agents one at a time: the entry first, and then the others in the set's order. A
    /// call in flight may still need a peer, so callers stop before the agents they call.
    async fn drain(&mut self) {
        self.pools.sort_by_key(|pool| !pool.is_entry());
        for pool in &mut self.pools {
            pool.drain().await;
        }
    }
}

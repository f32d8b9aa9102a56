//! Runs an AgentSet as processes: the real brokers and the real daemon, with no cluster.
//!
//! A [`front`] stands in for each agent's Service, and a [`pool`] for its Deployment.

mod check;
mod front;
pub(crate) mod janitor;
mod pool;
mod ports;
mod process;
mod program;
mod replica;
mod site;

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
use self::{front::Front, pool::Pool, site::Site};
use crate::logging;

/// How often the pools look at what the daemon wants.
const PERIOD: Duration = Duration::from_millis(100);
const DAEMON_GRACE: Duration = Duration::from_secs(5);

/// A set whose ports are bound, and whose processes have yet to start.
pub(crate) struct Runner {
    site: Rc<Site>,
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
        let site = Rc::new(Site::new(set, ports.for_daemon().await?, state, logging)?);

        let deploys = set.deploys();
        let mut fronts = Vec::new();
        for name in deploys.iter().map(|deploy| &deploy.spec.agent.name) {
            let listener = match listener.take_if(|_| *name == set.spec.entry) {
                Some(listener) => listener,
                None => TcpListener::bind((ports::HOST, 0)).await?,
            };
            let front = Front::start(listener)?;
            info!(agent = name, url = front.url(), entry = *name == set.spec.entry, "listening");
            fronts.push((name.clone(), front));
        }
        let url_of = |peer: &str| {
            let front = fronts.iter().find(|(name, _)| name == peer);
            front.map(|(_, front)| front.url()).unwrap_or_default()
        };
        let mut pools = Vec::new();
        for (mut deploy, (name, front)) in deploys.into_iter().zip(&fronts) {
            deploy.spec.topology = deploy.spec.topology.map(|it| it.resolved(url_of));
            site.admit(name).with_context(|| format!("cannot make a certificate for {name}"))?;
            pools.push(Pool::new(deploy, front.clone(), site.clone()));
        }
        Ok(Self { site, pools, entry })
    }

    pub(crate) fn daemon(&self) -> SocketAddr {
        self.site.daemon
    }

    /// Runs until a signal, and drains. `beside` runs from when every agent is ready until then.
    pub(crate) async fn run(mut self, beside: impl Future<Output = ()>) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (mut terminate, mut hangup) =
            (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        self.list()?;
        let stop_daemon = CancellationToken::new();
        let daemon =
            self.site.daemon_process().keep_running(stop_daemon.clone(), DAEMON_GRACE, || ());
        let daemon = task::spawn_local(daemon);

        let fronts: Vec<_> = self.pools.iter().map(|pool| pool.front.clone()).collect();
        let daemon_url = format!("http://{}", self.daemon());
        let once_ready = async {
            join_all(fronts.iter().map(Front::ready)).await;
            info!(daemon = daemon_url, "every agent is ready; the dashboard is at {daemon_url}/");
            beside.then(|()| std::future::pending::<()>()).await;
        };
        tokio::select! {
            () = self.follow_daemon() => {}
            () = once_ready => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }

        info!("draining; press Ctrl-C again to stop at once");
        // A draining broker still needs its plan.
        let in_order = async {
            self.drain().await;
            stop_daemon.cancel();
            daemon.await
        };
        tokio::select! {
            _ = in_order => info!("stopped"),
            _ = interrupt.recv() => warn!("stopped without a drain"),
        }
        self.site.janitor.dismiss();
        Ok(())
    }

    async fn follow_daemon(&mut self) {
        let mut was_failing = false;
        loop {
            let changed = self.pools.iter_mut().map(Pool::follow_daemon).filter(|it| *it).count();
            if changed > 0 || was_failing {
                let listed = self.list();
                if let (Err(error), false) = (&listed, was_failing) {
                    warn!("{error:#}; trying again");
                }
                was_failing = listed.is_err();
            }
            sleep(PERIOD).await;
        }
    }

    fn list(&self) -> Result<()> {
        let deploys: Vec<_> = self.pools.iter().map(Pool::deploy).collect();
        self.site.fleet.list(&deploys).context("cannot tell the daemon of the agents")
    }

    /// A call in flight may yet need any peer, so an agent stops only when those before it have:
    /// the entry first, and then the others in the order of the set.
    async fn drain(&mut self) {
        self.pools.sort_by_key(|pool| !pool.is_entry());
        for pool in &mut self.pools {
            pool.drain().await;
        }
    }
}

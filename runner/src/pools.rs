//! The pools of all of a set's agents, kept in step with the set's files and with the daemon.

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result, ensure};
use kynomesh_api::AgentDeploy;
use tokio::{net::TcpListener, time::sleep};
use tracing::info;

use crate::{
    activator::Activator, api_keys, files::LocalSet, journal::JournalSettings, pool::Pool, ports,
    relay::TcpRelay, run_dir::RunDir, services::Services, values::ValueSources,
};

/// How often the pools read the replica counts that the daemon wants.
pub(crate) const POLL_PERIOD: Duration = Duration::from_millis(100);

pub(crate) struct Pools {
    /// A removed agent keeps its pool, and so has the same address if it comes back.
    all: Vec<Pool>,
    run_dir: Rc<RunDir>,
    activator: Activator,
    services: Services,
    /// The set's name, namespace and entry, which no edit may change.
    identity: [Option<String>; 3],
    /// The Secret from which the API keys were last written. Old replicas use those keys even
    /// when the set no longer names it.
    keys_secret: Option<String>,
    /// What the daemon was last told.
    listed: Vec<AgentDeploy>,
}

fn identity_of(LocalSet { set, .. }: &LocalSet) -> [Option<String>; 3] {
    [set.metadata.name.clone(), set.metadata.namespace.clone(), Some(set.spec.entry.clone())]
}

impl Pools {
    pub(crate) async fn new(
        set: &LocalSet,
        entry: TcpListener,
        run_dir: Rc<RunDir>,
    ) -> Result<Self> {
        let mut pools = Self {
            all: Vec::new(),
            services: Services::new(run_dir.clone()),
            run_dir,
            activator: Activator::default(),
            identity: identity_of(set),
            keys_secret: None,
            listed: Vec::new(),
        };
        pools.add(&set.set.spec.entry, entry, true)?;
        pools.apply(set).await?;
        pools.all.iter_mut().for_each(|pool| pool.is_new_and_unready = false);
        Ok(pools)
    }

    pub(crate) fn relays(&self) -> Vec<TcpRelay> {
        self.all.iter().map(|pool| pool.relay.clone()).collect()
    }

    /// Revokes the API keys that the Secret no longer has. `renamed` is its name after the edit.
    pub(crate) fn revoke_keys(&self, values: &ValueSources, renamed: Option<&str>) -> Result<()> {
        let Some(secret) = &self.keys_secret else { return Ok(()) };
        let is_kept =
            |caller: &str, key: &str| values.has_api_key(renamed.unwrap_or(secret), caller, key);
        api_keys::revoke(&self.run_dir.api_keys_dir(), is_kept).context("cannot revoke API keys")
    }

    /// Gives each agent its spec from `set`. After an error, call it again to do the rest.
    pub(crate) async fn apply(&mut self, set: &LocalSet) -> Result<()> {
        let secret = set.set.spec.security.as_ref().and_then(|it| it.api_keys_secret());
        self.revoke_keys(&set.values, secret)?;
        ensure!(
            identity_of(set) == self.identity,
            "a new name, namespace or entry needs a new `up`"
        );
        self.services.set_journal(JournalSettings::of(&set.set, &set.values))?;
        let deploys = set.set.deploys();
        let names: Vec<_> = deploys.iter().map(|deploy| deploy.spec.agent.name.clone()).collect();
        for name in &names {
            if self.all.iter().all(|pool| pool.name() != name) {
                self.add(name, TcpListener::bind((ports::HOST, 0)).await?, false)?;
            }
        }
        if let Some(keys) = secret.and_then(|name| set.values.secret(name)) {
            api_keys::write(&self.run_dir.api_keys_dir(), keys)
                .context("cannot write the API keys")?;
            self.keys_secret = secret.map(str::to_owned);
        }
        if let Some(security) = &set.set.spec.security {
            let written = self.run_dir.write_authorities(security, &set.values);
            written.context("cannot write an issuer's authority")?;
        }
        self.all.sort_by_key(|pool| names.iter().position(|name| name == pool.name()));
        for pool in &mut self.all {
            pool.is_new_and_unready |= pool.is_removed;
            pool.is_removed = true;
        }
        for mut deploy in deploys {
            let url_of = |peer: &str| {
                let pool = self.all.iter().find(|pool| pool.name() == peer);
                pool.map(|pool| pool.relay.url()).unwrap_or_default()
            };
            deploy.spec.topology = deploy.spec.topology.map(|it| it.resolved(url_of));
            if let Some(pool) =
                self.all.iter_mut().find(|pool| pool.name() == deploy.spec.agent.name)
            {
                pool.set_spec(deploy, &set.values);
            }
        }
        let sleepers: Vec<_> = self.all.iter().filter_map(Pool::as_sleeper).collect();
        self.activator.sync(&sleepers, &self.run_dir).context("cannot start the activator")?;
        if !self.listed.is_empty() {
            for pool in self.all.iter().filter(|it| it.is_new_and_unready && !it.is_removed) {
                info!(
                    agent = pool.name(),
                    "is new, and its callers are rolled only once it is ready"
                );
            }
        }
        Ok(())
    }

    /// Replaces the replicas of one agent, or of all.
    pub(crate) fn roll(&mut self, agent: Option<&str>) {
        let chosen =
            self.all.iter_mut().filter(|pool| agent.is_none_or(|name| name == pool.name()));
        chosen.filter(|pool| !pool.is_removed).for_each(Pool::begin_rollout);
    }

    /// Starts and stops replicas, and tells the daemon of any change.
    ///
    /// No call may miss a peer: an agent is rolled only when its new peers are ready, and a removed
    /// agent stops only when no old replica of another is left.
    pub(crate) fn sync(&mut self) -> Result<()> {
        let present = self.all.iter().filter(|pool| !pool.is_removed);
        let awaited: Vec<_> =
            present.filter(|it| it.is_new_and_unready).map(|it| it.name().to_owned()).collect();
        let mut has_old_callers = false;
        for pool in self.all.iter_mut().filter(|pool| !pool.is_removed) {
            pool.sync_replicas(awaited.iter().any(|peer| pool.has_peer(peer)));
            has_old_callers |= pool.may_call_old_peers();
        }
        if !has_old_callers {
            self.all.iter_mut().filter(|pool| pool.is_removed).for_each(Pool::stop_replicas);
        }
        self.services.sync(self.all.iter().any(Pool::has_old_processes));
        self.publish()
    }

    pub(crate) fn publish(&mut self) -> Result<()> {
        let deploys: Vec<_> = self.all.iter().filter_map(Pool::deploy).collect();
        let specs_and_statuses = |all: &[AgentDeploy]| -> Vec<_> {
            all.iter().map(|it| (it.spec.clone(), it.status.clone())).collect()
        };
        if specs_and_statuses(&deploys) != specs_and_statuses(&self.listed) {
            self.run_dir.backend.list(&deploys).context("cannot tell the daemon of the agents")?;
            self.listed = deploys;
        }
        let mut pools = self.all.iter_mut();
        pools.try_for_each(Pool::publish_names).context("cannot tell the daemon of the replicas")
    }

    /// Drains the agents one at a time: the entry first, and then the others in the set's order. A
    /// call in flight may still need a peer, so callers stop before the agents they call, and a
    /// peer that sleeps can still be woken. The daemon and the journal stop last.
    pub(crate) async fn drain(&mut self) {
        self.all.sort_by_key(|pool| (!pool.is_entry(), pool.is_removed));
        let mut rest = &mut self.all[..];
        while let Some((pool, later)) = rest.split_first_mut() {
            let wake_peers = async {
                loop {
                    sleep(POLL_PERIOD).await;
                    let sleepers =
                        later.iter_mut().filter(|it| !it.is_removed && it.as_sleeper().is_some());
                    for sleeper in sleepers {
                        sleeper.sync_replicas(true);
                        let _ = sleeper.publish_names();
                    }
                }
            };
            tokio::select! {
                () = pool.drain() => {}
                () = wake_peers => {}
            }
            rest = later;
        }
        self.activator.stop().await;
        self.services.stop().await;
    }

    fn add(&mut self, name: &str, listener: TcpListener, is_entry: bool) -> Result<()> {
        let issued = self.run_dir.issue_broker_identity(name);
        issued.with_context(|| format!("cannot make a certificate for {name}"))?;
        let relay = TcpRelay::start(listener)?;
        info!(agent = name, url = relay.url(), entry = is_entry, "listening");
        self.all.push(Pool::new(relay, self.run_dir.clone(), name));
        Ok(())
    }
}

//! One agent's replicas, kept at the count that the daemon asks for, and on the latest version.

use std::{cmp::Reverse, io, rc::Rc, time::Duration};

use kynomesh_api::{AgentDeploy, AgentDeployStatus, ProcessExit};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use crate::{
    relay::TcpRelay,
    replica::{Replica, ReplicaSpec},
    rollout::Rollout,
    run_dir::RunDir,
    values::ValueSources,
};

pub(crate) struct Pool {
    pub(crate) relay: TcpRelay,
    /// As written. The daemon gets this, which has no Secret's value.
    deploy: AgentDeploy,
    spec: ReplicaSpec,
    run_dir: Rc<RunDir>,
    /// The replicas that have not been told to go.
    replicas: Vec<Replica>,
    /// The tasks of all replicas, including those that retire or drain.
    running: TaskTracker,
    /// Drains them all, the retiring ones too.
    stop: CancellationToken,
    started: usize,
    /// The name of each replica that has a process, with a token that is cancelled once it has none.
    names: Vec<(String, CancellationToken)>,
    /// What the daemon was last told of those.
    listed_names: Option<Vec<String>>,
    has_start_failed: bool,
    /// Whether an edit has taken it out of the set.
    pub(crate) is_removed: bool,
    /// Whether an edit has added it, and it has not been ready since.
    pub(crate) is_new_and_unready: bool,
}

impl Pool {
    /// It runs nothing until [`Self::set_spec`].
    pub(crate) fn new(relay: TcpRelay, run_dir: Rc<RunDir>, name: &str) -> Self {
        let mut deploy = AgentDeploy::new(name, Default::default());
        deploy.spec.agent.name = name.to_owned();
        Self {
            relay,
            spec: ReplicaSpec { deploy: deploy.clone(), version: 0 },
            deploy,
            run_dir,
            replicas: Vec::new(),
            running: TaskTracker::new(),
            stop: CancellationToken::new(),
            started: 0,
            names: Vec::new(),
            listed_names: None,
            has_start_failed: false,
            is_removed: true,
            is_new_and_unready: false,
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.deploy.spec.agent.name
    }

    /// Its spec with the values of its variables, if it may sleep.
    pub(crate) fn as_sleeper(&self) -> Option<(&AgentDeploy, &TcpRelay)> {
        self.deploy.spec.agent.may_sleep().then_some((&self.spec.deploy, &self.relay))
    }

    pub(crate) fn is_entry(&self) -> bool {
        self.deploy.spec.topology.as_ref().is_some_and(|topology| topology.is_entry)
    }

    pub(crate) fn has_peer(&self, name: &str) -> bool {
        self.deploy.spec.topology.iter().flat_map(|it| &it.peers).any(|peer| peer.name == name)
    }

    /// Whether any process runs that is not of the latest version, or has been told to go.
    pub(crate) fn has_old_processes(&self) -> bool {
        self.running.len()
            > self.replicas.iter().filter(|it| it.version == self.spec.version).count()
    }

    /// Takes a new spec, and begins a rollout if its replicas would be started differently.
    pub(crate) fn set_spec(&mut self, mut deploy: AgentDeploy, values: &ValueSources) {
        let scale = deploy.spec.agent.scale.unwrap_or_default();
        // After a lowered `min`, it is for the daemon to remove replicas.
        let count = scale.min().max(self.deploy.spec.replicas());
        deploy.spec.replicas = scale.is_enabled().then_some(count);
        if !scale.may_sleep() {
            self.relay.set_activator(None);
        }
        let resolved = values.resolve(deploy.clone());
        if !self.spec.starts_like(&resolved) {
            self.begin_rollout();
        }
        (self.deploy, self.spec.deploy, self.is_removed) = (deploy, resolved, false);
    }

    pub(crate) fn begin_rollout(&mut self) {
        self.spec.version += 1;
        if !self.replicas.is_empty() {
            info!(agent = self.name(), version = self.spec.version, "rolling out");
        }
    }

    /// The agent as the daemon should see it, unless it has left the set and stopped.
    pub(crate) fn deploy(&self) -> Option<AgentDeploy> {
        let status = Some(AgentDeployStatus {
            ready_replicas: self.relay.ready_count().try_into().ok(),
            update_hash: Some(self.spec.version.to_string()),
            last_exit: ProcessExit::worst(self.replicas.iter().flat_map(Replica::exits)),
            ..AgentDeployStatus::default()
        });
        (!self.is_removed || !self.running.is_empty())
            .then(|| AgentDeploy { status, ..self.deploy.clone() })
    }

    /// Tells the daemon which replicas exist, if that has changed.
    pub(crate) fn publish_names(&mut self) -> io::Result<()> {
        self.names.retain(|(_, gone)| !gone.is_cancelled());
        let names: Vec<_> = self.names.iter().map(|(name, _)| name.clone()).collect();
        if self.listed_names.as_ref() != Some(&names) {
            self.run_dir.backend.list_replicas(&self.deploy, &names)?;
            self.listed_names = Some(names);
        }
        Ok(())
    }

    /// Starts or stops replicas to match the daemon's count and the latest version. A rollout waits
    /// while `waits_for_peer`.
    pub(crate) fn sync_replicas(&mut self, waits_for_peer: bool) {
        self.is_new_and_unready &= self.relay.ready_count() == 0;
        // If the daemon's count cannot be read, the replicas stay as they are.
        let Ok(decided) = self.run_dir.backend.with_decisions(self.deploy.clone()) else { return };
        let (version, halt) = (self.spec.version, self.deploy.spec.agent.halt());
        self.replicas
            .extract_if(.., |it| it.version != version && !it.has_been_ready())
            .for_each(Replica::stop);
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            self.replicas.drain(..).partition(|it| it.version == version);

        let observe = Duration::from_secs(halt.map_or(0, |it| it.observe_seconds()).into());
        let wanted = decided.spec.replicas() as usize;
        let (old_target, new_target) = Rollout {
            wanted,
            old: old.len(),
            new: new.len(),
            proven: new.iter().filter(|it| it.endpoint.ready_for() >= Some(observe)).count(),
            surge: if halt.is_some() { 1 } else { wanted },
            is_paused: waits_for_peer || decided.halt_of(&version.to_string()).is_some(),
        }
        .targets();
        self.retire_down_to(&mut old, old_target, &decided);
        self.retire_down_to(&mut new, new_target, &decided);
        while new.len() < new_target
            && let Some(replica) = self.start_one()
        {
            new.push(replica);
        }
        self.replicas.extend(old.into_iter().chain(new));
    }

    /// Has its replicas drain, with no wait for their conversations.
    pub(crate) fn stop_replicas(&mut self) {
        self.replicas.drain(..).for_each(Replica::stop);
    }

    pub(crate) async fn drain(&mut self) {
        self.relay.close();
        self.stop.cancel();
        self.replicas.clear();
        self.running.close();
        self.running.wait().await;
    }

    /// Those that the daemon has emptied go first, then those that serve nothing, then those of a later
    /// version, which may never have been judged, and then the cheapest to remove.
    fn retire_down_to(&self, replicas: &mut Vec<Replica>, count: usize, decided: &AgentDeploy) {
        if replicas.len() > count {
            let status = self.run_dir.backend.status(&self.deploy);
            replicas.sort_by_key(|it| {
                let serves =
                    it.endpoint.is_ready() && decided.halt_of(&it.version.to_string()).is_none();
                Reverse((
                    !status.is_empty(&it.name),
                    serves,
                    Reverse(it.version),
                    status.cost_of(&it.name),
                    it.endpoint.connections(),
                ))
            });
            replicas.truncate(count);
        }
    }

    fn start_one(&mut self) -> Option<Replica> {
        let name = self.run_dir.replica_name(self.name(), self.started + 1);
        let started = Replica::start(
            &name,
            &self.spec,
            &self.relay,
            &self.run_dir,
            &self.running,
            &self.stop,
        );
        if let (Err(error), false) = (&started, self.has_start_failed) {
            warn!(replica = name, "cannot start it, and will try again: {error:#}");
        }
        self.has_start_failed = started.is_err();
        self.started += usize::from(started.is_ok());
        started.inspect(|it| self.names.push((name, it.gone.clone()))).ok()
    }
}

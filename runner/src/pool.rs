//! One agent's replicas, kept at the count that the daemon asks for, and on the latest version.

use std::{cmp::Reverse, io, rc::Rc, time::Duration};

use kynomesh_api::{AgentDeploy, AgentDeployStatus, Candidate, ProcessExit, RolloutPhase};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{info, warn};

use crate::{
    relay::TcpRelay,
    replica::{Replica, ReplicaSpec},
    rollout::{Course, Rollout},
    run_dir::RunDir,
    values::ValueSources,
    versions::{Standing, Versions},
};

/// A trial that the daemon has not taken up within this time gets no replica until it does. With no
/// plan, that replica would serve every connection that came to it.
const DAEMON_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Pool {
    pub(crate) relay: TcpRelay,
    /// As written. The daemon gets this, which has no Secret's value.
    deploy: AgentDeploy,
    versions: Versions,
    /// The version that is being rolled out or restored.
    version: u32,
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
            versions: Versions::new(deploy.clone()),
            version: 0,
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
        self.deploy.spec.agent.may_sleep().then_some((&self.versions.wanted.deploy, &self.relay))
    }

    pub(crate) fn is_entry(&self) -> bool {
        self.deploy.spec.topology.as_ref().is_some_and(|topology| topology.is_entry)
    }

    pub(crate) fn has_peer(&self, name: &str) -> bool {
        self.deploy.spec.topology.iter().flat_map(|it| &it.peers).any(|peer| peer.name == name)
    }

    /// Whether any process runs that is not of the latest version, or has been told to go.
    pub(crate) fn has_old_processes(&self) -> bool {
        self.running.len() > self.updated_replicas()
    }

    /// Whether a replica may have been started with other peers than its spec now has.
    pub(crate) fn may_call_old_peers(&self) -> bool {
        self.has_old_processes() || self.versions.has_lost_code_of(self.version)
    }

    fn updated_replicas(&self) -> usize {
        self.replicas.iter().filter(|it| it.version == self.version).count()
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
        self.versions.set_spec(values.resolve(deploy.clone()));
        (self.deploy, self.is_removed) = (deploy, false);
    }

    /// Begins a rollout of code that has changed.
    pub(crate) fn begin_rollout(&mut self) {
        self.versions.note_new_code();
    }

    /// The agent as the daemon should see it, unless it has left the set and stopped.
    pub(crate) fn deploy(&self) -> Option<AgentDeploy> {
        let status = Some(AgentDeployStatus {
            ready_replicas: self.relay.ready_count().try_into().ok(),
            replicas: self.replicas.len().try_into().ok(),
            updated_replicas: self.updated_replicas().try_into().ok(),
            update_hash: Some(self.version.to_string()),
            candidate: self.versions.candidate().filter(|_| !self.is_removed),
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
        let (spec, course) = self.follow_trial(&decided);
        let course = if waits_for_peer { Course::Paused } else { course };
        self.remove_abandoned(course);
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            self.replicas.drain(..).partition(|it| it.version == spec.version);
        let (old_target, mut new_target) = Rollout {
            wanted: decided.spec.replicas() as usize,
            old: old.len(),
            new: new.len(),
            ready: new.iter().filter(|it| it.endpoint.is_ready()).count(),
            course,
        }
        .targets();
        if self.versions.has_lost_code_of(spec.version) {
            new_target = new_target.min(new.len().max(1));
        }
        self.retire_down_to(&mut old, old_target, &decided);
        self.retire_down_to(&mut new, new_target, &decided);
        if old.len() < old_target
            && let Some(old_spec) = self.versions.old_spec()
        {
            self.start_up_to(&mut old, old_target, &old_spec);
        }
        self.start_up_to(&mut new, new_target, &spec);
        for replica in &mut new {
            replica.is_on_trial = matches!(course, Course::Trial(_));
        }
        if old.is_empty() && course == Course::Full && new.iter().any(|it| it.endpoint.is_ready()) {
            self.versions.note_rolled_out(&spec);
        }
        self.replicas.extend(old.into_iter().chain(new));
    }

    /// The version to run and how to roll it out, by the daemon's word on the candidate.
    fn follow_trial(&mut self, decided: &AgentDeploy) -> (ReplicaSpec, Course) {
        let candidate = self.versions.candidate();
        let progress = candidate.as_ref().map(|it| decided.progress_of(it));
        let is_ready =
            |it: &Replica| it.version == self.versions.wanted.version && it.endpoint.is_ready();
        self.versions.standing = match progress.map(|(phase, _)| phase) {
            Some(RolloutPhase::RolledBack) => Standing::RolledBack,
            Some(RolloutPhase::Halted) => Standing::Halted,
            Some(phase) if phase.goes_on() && self.replicas.iter().any(is_ready) => {
                Standing::Serving
            }
            _ => Standing::Undecided,
        };
        let restores =
            self.versions.standing == Standing::RolledBack || self.versions.is_in_first_part();
        let spec = if restores { self.versions.roll_back() } else { self.versions.wanted.clone() };
        if spec.version != self.version {
            self.version = spec.version;
            if self.has_old_processes() {
                info!(agent = self.name(), version = spec.version, "rolling out");
            }
        }
        let is_unheard = |it: Candidate| {
            decided.rollout_of(&it.revision).is_none()
                && self.versions.revised_at.elapsed() > DAEMON_TIME
        };
        let course =
            match progress.filter(|(it, _)| !it.goes_on() && *it != RolloutPhase::RolledBack) {
                None => Course::Full,
                Some(_) if candidate.is_some_and(is_unheard) => Course::Trial(0),
                Some((_, step)) => {
                    let strategy = decided.spec.agent.strategy();
                    Course::Trial(strategy.trial_replicas(decided.spec.replicas(), step) as usize)
                }
            };
        (spec, course)
    }

    /// Removes the replicas of other versions that have never been ready, unless a trial has started
    /// them for a scale-up. Those of a trial that is over go too, if a proven one serves.
    fn remove_abandoned(&mut self, course: Course) {
        let is_old = |it: &Replica| it.version != self.version;
        let has_proven = self.replicas.iter().any(|it| !it.is_on_trial && it.endpoint.is_ready());
        let is_needed = |it: &Replica| {
            matches!(course, Course::Trial(_)) && self.versions.is_proven(it.version)
        };
        let unstarted = |it: &mut Replica| is_old(it) && !it.has_been_ready() && !is_needed(it);
        self.replicas.extract_if(.., unstarted).for_each(Replica::stop);
        self.replicas.retain(|it| !(is_old(it) && it.is_on_trial && has_proven));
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
            let halted = decided.status.as_ref().and_then(|it| Some(&it.halted.as_ref()?.version));
            replicas.sort_by_key(|it| {
                let serves = it.endpoint.is_ready() && halted != Some(&it.version.to_string());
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

    fn start_up_to(&mut self, replicas: &mut Vec<Replica>, count: usize, spec: &ReplicaSpec) {
        while replicas.len() < count
            && let Some(replica) = self.start_one(spec)
        {
            replicas.push(replica);
        }
    }

    fn start_one(&mut self, spec: &ReplicaSpec) -> Option<Replica> {
        let name = self.run_dir.replica_name(self.name(), self.started + 1);
        let started =
            Replica::start(&name, spec, &self.relay, &self.run_dir, &self.running, &self.stop);
        if let (Err(error), false) = (&started, self.has_start_failed) {
            warn!(replica = name, "cannot start it, and will try again: {error:#}");
        }
        self.has_start_failed = started.is_err();
        self.started += usize::from(started.is_ok());
        started.inspect(|it| self.names.push((name, it.gone.clone()))).ok()
    }
}

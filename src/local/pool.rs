//! One agent's replicas, kept at the count that the daemon asks for.

use std::{cmp::Reverse, rc::Rc};

use kynomesh_api::{AgentDeploy, AgentDeployStatus};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::warn;

use super::{relay::TcpRelay, replica::Replica, run_dir::RunDir};

pub(super) struct Pool {
    pub(super) relay: TcpRelay,
    deploy: AgentDeploy,
    run_dir: Rc<RunDir>,
    /// The replicas that have not been told to go.
    replicas: Vec<Replica>,
    /// The tasks of all replicas, including those that retire or drain.
    running: TaskTracker,
    /// Drains them all, the retiring ones too.
    stop: CancellationToken,
    started: usize,
    listed_ready: usize,
    is_failing: bool,
}

impl Pool {
    pub(super) fn new(mut deploy: AgentDeploy, relay: TcpRelay, run_dir: Rc<RunDir>) -> Self {
        let scale = deploy.spec.agent.scale.unwrap_or_default();
        deploy.spec.replicas = scale.is_enabled().then(|| scale.min());
        let (replicas, running, stop) = Default::default();
        Self {
            relay,
            deploy,
            run_dir,
            replicas,
            running,
            stop,
            started: 0,
            listed_ready: 0,
            is_failing: false,
        }
    }

    pub(super) fn is_entry(&self) -> bool {
        self.deploy.spec.topology.as_ref().is_some_and(|topology| topology.is_entry)
    }

    /// The agent as the daemon should see it.
    pub(super) fn deploy(&self) -> AgentDeploy {
        let ready_replicas = self.listed_ready.try_into().ok();
        let status = Some(AgentDeployStatus { ready_replicas, ..AgentDeployStatus::default() });
        AgentDeploy { status, ..self.deploy.clone() }
    }

    /// Starts or stops replicas to match the daemon's count. Returns whether [`Self::deploy`] has
    /// changed.
    pub(super) fn sync_replicas(&mut self) -> bool {
        let wanted = self.run_dir.backend.replicas(&self.deploy) as usize;
        if wanted < self.replicas.len() {
            // Unready replicas are stopped first, and then the cheapest to remove.
            let status = self.run_dir.backend.status(&self.deploy);
            self.replicas.sort_by_key(|it| {
                Reverse((
                    it.endpoint.is_ready(),
                    status.cost_of(&it.name),
                    it.endpoint.connections(),
                ))
            });
            self.replicas.truncate(wanted);
        }
        while self.replicas.len() < wanted && self.start_one() {}
        let ready = self.relay.ready_count();
        std::mem::replace(&mut self.listed_ready, ready) != ready
    }

    pub(super) async fn drain(&mut self) {
        self.relay.close();
        self.stop.cancel();
        self.replicas.clear();
        self.running.close();
        self.running.wait().await;
    }

    fn start_one(&mut self) -> bool {
        let name = format!("{}-{}", self.deploy.spec.agent.name, self.started + 1);
        let started = Replica::start(
            &name,
            &self.deploy,
            &self.relay,
            &self.run_dir,
            &self.running,
            &self.stop,
        );
        if let (Err(error), false) = (&started, self.is_failing) {
            warn!(replica = name, "cannot start it, and will try again: {error:#}");
        }
        self.is_failing = started.is_err();
        self.started += usize::from(started.is_ok());
        self.replicas.extend(started);
        !self.is_failing
    }
}

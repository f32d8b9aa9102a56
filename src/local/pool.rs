//! One agent's replicas, kept at the count that the daemon asks for.

use std::{cmp::Reverse, rc::Rc};

use kynomesh_api::{AgentDeploy, AgentDeployStatus};
use tokio_util::task::TaskTracker;
use tracing::warn;

use super::{front::Front, replica::Replica, site::Site};

pub(super) struct Pool {
    pub(super) front: Front,
    deploy: AgentDeploy,
    site: Rc<Site>,
    /// Those that have not been told to stop.
    replicas: Vec<Replica>,
    /// Those too that still drain.
    running: TaskTracker,
    started: usize,
    listed_ready: usize,
    is_failing: bool,
}

impl Pool {
    pub(super) fn new(mut deploy: AgentDeploy, front: Front, site: Rc<Site>) -> Self {
        let scale = deploy.spec.agent.scale.unwrap_or_default();
        deploy.spec.replicas = scale.is_enabled().then(|| scale.min());
        let (replicas, running) = Default::default();
        Self {
            front,
            deploy,
            site,
            replicas,
            running,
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

    /// Starts or stops replicas, and says whether [`Self::deploy`] has changed.
    pub(super) fn follow_daemon(&mut self) -> bool {
        let wanted = self.site.fleet.replicas(&self.deploy) as usize;
        if wanted < self.replicas.len() {
            // The unready go first, and then the idlest.
            let status = self.site.fleet.status(&self.deploy);
            self.replicas.sort_by_key(|it| {
                Reverse((it.backend.is_ready(), status.cost_of(&it.name), it.backend.connections()))
            });
            self.replicas.truncate(wanted);
        }
        while self.replicas.len() < wanted && self.start_one() {}
        let ready = self.front.ready_count();
        std::mem::replace(&mut self.listed_ready, ready) != ready
    }

    pub(super) async fn drain(&mut self) {
        self.front.close();
        self.replicas.clear();
        self.running.close();
        self.running.wait().await;
    }

    fn start_one(&mut self) -> bool {
        let name = format!("{}-{}", self.deploy.spec.agent.name, self.started + 1);
        let started = Replica::start(&name, &self.deploy, &self.front, &self.site, &self.running);
        if let (Err(error), false) = (&started, self.is_failing) {
            warn!(replica = name, "cannot start it, and will try again: {error:#}");
        }
        self.is_failing = started.is_err();
        self.started += usize::from(started.is_ok());
        self.replicas.extend(started);
        !self.is_failing
    }
}

//! All that the daemon knows, shared by its loop and its ports.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use kynomesh_api::{AgentDeploy, CardStatus, Scale, Topology, fingerprint};
use kynomesh_proto::daemon::LoadReport;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use crate::{
    Assessment, Autoscaler, Change, Counts, Decision,
    crew::{Crew, Plans},
    drift::Drift,
    history::{History, Moment},
    state::{Memory, State},
    windows::Windows,
};

#[derive(Clone)]
pub(crate) struct Agents {
    by_name: Arc<Mutex<BTreeMap<String, Tracked>>>,
    /// The wall clock is read once, so that setting it disturbs no window.
    started: (Instant, Duration),
}

#[derive(Default)]
pub(crate) struct Tracked {
    pub(crate) autoscaler: Autoscaler,
    pub(crate) windows: Windows,
    pub(crate) history: History,
    pub(crate) topology: Topology,
    pub(crate) scale: Scale,
    crew: Crew,
    container: String,
    pub(crate) latest: Option<(Counts, Assessment)>,
    pub(crate) samples: u64,
    pub(crate) scale_ups: u64,
    pub(crate) scale_downs: u64,
    pub(crate) cut_drains: u64,
}

impl Agents {
    pub(crate) fn new() -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { by_name: Arc::default(), started: (Instant::now(), since_1970) }
    }

    pub(crate) fn now(&self) -> Duration {
        self.started.1 + self.started.0.elapsed()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Tracked>> {
        self.by_name.lock()
    }

    /// A report is dropped unless the fleet has listed its agent, since the answer holds its cap.
    pub(crate) fn hear(&self, report: LoadReport, plans: &Plans) {
        if let Some(agent) = self.lock().get_mut(&report.agent).filter(|it| it.latest.is_some()) {
            agent.samples += 1;
            agent.cut_drains += u64::from(agent.autoscaler.replicas.tells_of_a_cut(&report));
            agent.crew.hear(&report, plans, self.now());
            for (transport, new) in agent.autoscaler.hear(report, self.now()) {
                agent.windows.add(&transport, &new);
            }
        }
    }

    /// Brings the list up to date with the fleet's, and assesses each of `deploys`.
    pub(crate) fn assess(&self, deploys: &[AgentDeploy]) -> Vec<Assessment> {
        let (mut agents, now) = (self.lock(), self.now());
        agents.retain(|name, _| deploys.iter().any(|deploy| deploy.spec.agent.name == *name));
        let assess = |deploy: &AgentDeploy| {
            agents.entry(deploy.spec.agent.name.clone()).or_default().assess(deploy, now)
        };
        deploys.iter().map(assess).collect()
    }

    /// For each of `deploys`, what is new of its card and its peers'.
    pub(crate) fn follow_cards(
        &self,
        deploys: &[AgentDeploy],
        drift: &mut Drift,
    ) -> Vec<Option<CardStatus>> {
        let (agents, now) = (self.lock(), self.now());
        let reports =
            |name| agents.get(name).into_iter().flat_map(|it| it.autoscaler.replicas.reports(now));
        let seen: Vec<_> =
            deploys.iter().map(|it| (it, reports(&it.spec.agent.name).collect())).collect();
        drift.follow(&seen, now)
    }

    pub(crate) fn scaled(&self, deploy: &AgentDeploy, Decision { replicas, reason }: Decision) {
        if let Some(agent) = self.lock().get_mut(&deploy.spec.agent.name) {
            agent.autoscaler.scaled(self.now());
            let (at, from) = (self.now().as_secs(), deploy.spec.replicas());
            agent.history.change(Change { at, from, to: replicas, reason });
            match replicas > from {
                true => agent.scale_ups += 1,
                false => agent.scale_downs += 1,
            }
        }
    }

    pub(crate) fn restore(&self, state: State) {
        let mut agents = self.lock();
        for (name, memory) in state {
            let agent = agents.entry(name).or_default();
            agent.autoscaler.decider.last_scaled =
                memory.last_scaled().map(|at| at.min(self.now()));
            agent.autoscaler.learner.doubts = memory.doubts;
            agent.container = memory.container;
        }
    }

    pub(crate) fn state(&self) -> State {
        let memory = |Tracked { autoscaler, container, .. }: &Tracked| Memory {
            container: container.clone(),
            doubts: autoscaler.learner.doubts.clone(),
            last_scaled_millis: autoscaler
                .decider
                .last_scaled
                .map(|at| at.as_micros().div_ceil(1000) as u64),
        };
        self.lock().iter().map(|(name, agent)| (name.clone(), memory(agent))).collect()
    }
}

impl Tracked {
    fn assess(&mut self, deploy: &AgentDeploy, now: Duration) -> Assessment {
        let container = fingerprint(&deploy.spec.agent.container);
        if container != self.container {
            (self.container, self.autoscaler.learner) = (container, Default::default());
            self.autoscaler.recent = Default::default();
        }
        self.topology = deploy.spec.topology.clone().unwrap_or_default();
        self.scale = deploy.spec.agent.scale.unwrap_or_default();
        let ready = deploy.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
        (self.crew.limit, self.crew.ready) =
            (deploy.spec.agent.rate_limit.unwrap_or_default(), ready);
        let counts = Counts { desired: deploy.spec.replicas(), ready };
        let assessment = self.autoscaler.assess(&deploy.spec.agent, counts, now);
        let reports = self.autoscaler.replicas.reports(now);
        self.windows.close(now, reports.flat_map(|report| &report.transports));
        self.history.pass(Moment {
            at: now.as_millis() as f64 / 1e3,
            inflight: assessment.load.inflight as f32,
            refused_per_second: assessment.load.refused_per_second as f32,
            ready_replicas: ready,
            desired_replicas: assessment.decision.replicas,
        });
        self.latest = Some((counts, assessment.clone()));
        assessment
    }
}

#[cfg(test)]
mod tests {
    use kynomesh_api::{AgentDeploySpec, Scale};

    use super::*;
    use crate::Basis;

    #[test]
    fn no_plan_is_sent_from_stored_state_alone() {
        let mut stored: serde_json::Value =
            serde_json::from_str(include_str!("../testdata/state-v1.json")).unwrap();
        let agents = Agents::new();
        agents.restore(serde_json::from_value(stored["agents"].take()).unwrap());
        let (plans, plan) = tokio::sync::watch::channel(Default::default());
        agents.hear(LoadReport { agent: "worker".into(), ..LoadReport::default() }, &plans);
        assert!(!plan.has_changed().unwrap());
    }

    #[test]
    fn what_was_learned_is_dropped_only_when_the_agents_own_container_changes() {
        let mut deploy = AgentDeploy::new("set-worker", AgentDeploySpec::default());
        deploy.spec.agent.name = "worker".into();
        let mut stored: serde_json::Value =
            serde_json::from_str(include_str!("../testdata/state-v1.json")).unwrap();
        stored["agents"]["worker"]["container"] = fingerprint(&deploy.spec.agent.container).into();
        let agents = Agents::new();
        agents.restore(serde_json::from_value(stored["agents"].take()).unwrap());

        deploy.spec.agent.scale = Some(Scale { max: Some(3), ..Scale::default() });
        assert_eq!(agents.assess(&[deploy.clone()])[0].knee.basis, Basis::Learned);
        deploy.spec.agent.container.image = Some("newer".into());
        assert_eq!(agents.assess(&[deploy])[0].knee.basis, Basis::AtLeast(1.0));
    }
}

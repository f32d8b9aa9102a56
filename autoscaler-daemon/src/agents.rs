//! The daemon's state for each agent, shared by the control loop and the API.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use kynomesh_api::{AgentDeploy, CardStatus};
use kynomesh_proto::daemon::{HeldCalls, LoadReport, OwnerHints, OwnerQuery};
use parking_lot::{Mutex, MutexGuard};
use tokio::{sync::Notify, time::Instant};

use crate::{
    activators::ActivatorSender,
    agent_state::AgentState,
    autoscaler::{agent::Assessment, decide::Decision, drift::DriftDetector, history::ScaleEvent},
    backend::{
        saved_cards::SavedCards,
        saved_state::{SavedAgent, SavedState},
    },
    health::{loops::find_loop, monitor::Health, troubled_peer::name_troubled_peers},
    journal::tracker::JournalTracker,
    planner::PlanSender,
    rollout::judge::RolloutDecision,
    team::TeamNews,
};

/// A shared handle to every agent's state, by the agent's short name.
#[derive(Clone)]
pub(crate) struct AgentTable {
    by_name: Arc<Mutex<BTreeMap<String, AgentState>>>,
    journal: Arc<Mutex<JournalTracker>>,
    /// The start time on the monotonic clock, and since 1970. The wall clock is read only once, so
    /// that a later change to it cannot disturb any time window.
    started: (Instant, Duration),
    /// Notified when a sleeping agent is called or a rollout begins, so that it need not wait for the next pass.
    pub(crate) wake_up: Arc<Notify>,
    /// As in [`crate::Backend::IDLE_WINDOW`].
    idle_window: Duration,
}

impl AgentTable {
    pub(crate) fn new(idle_window: Duration) -> Self {
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            by_name: Arc::default(),
            journal: Arc::default(),
            started: (Instant::now(), since_1970),
            wake_up: Arc::default(),
            idle_window,
        }
    }

    /// The time since 1970.
    pub(crate) fn now(&self) -> Duration {
        self.started.1 + self.started.0.elapsed()
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeMap<String, AgentState>> {
        self.by_name.lock()
    }

    /// Never call [`Self::lock`] while this is held.
    pub(crate) fn journal(&self) -> MutexGuard<'_, JournalTracker> {
        self.journal.lock()
    }

    /// Records a broker's report, and replies with a plan. A report is ignored until the backend
    /// has listed its agent, because the plan must carry the cap from the agent's spec.
    pub(crate) fn on_report(&self, report: LoadReport, plans: &PlanSender) {
        if let Some(agent) = self.lock().get_mut(&report.agent).filter(|it| it.latest.is_some()) {
            self.journal().on_report(&report, self.now());
            if agent.on_report(report, plans, self.now()) {
                self.wake_up.notify_one();
            }
        }
    }

    /// Says who may own the ids, and records the asker's claims.
    pub(crate) fn find_owners(&self, query: &OwnerQuery) -> OwnerHints {
        let mut agents = self.lock();
        let Some(agent) = agents.get_mut(&query.agent) else { return OwnerHints::default() };
        let brokers = agent.directory.likely_owners(&query.ids);
        OwnerHints { brokers, ..agent.planner.arbiter.answer(query, self.now()) }
    }

    /// Records an activator's report, and replies with a plan. Returns false if the backend has not
    /// listed the agent.
    pub(crate) fn on_held_calls(&self, report: &HeldCalls, plans: &ActivatorSender) -> bool {
        let mut agents = self.lock();
        let Some(agent) = agents.get_mut(&report.agent).filter(|it| it.latest.is_some()) else {
            return false;
        };
        if let Some(before) = agent.activators.on_report(plans, report.clone()) {
            agent.callers.add(&before.callers, &report.callers);
            agent.monitor.on_activator_report(&before, report, self.now());
        }
        agent.tell_activators(self.now());
        if report.calls > 0 {
            agent.sleep.note_activity(self.now());
            if agent.latest.as_ref().is_some_and(|(_, it)| it.decision.replicas == 0) {
                self.wake_up.notify_one();
            }
        }
        true
    }

    /// Drops the agents that are not in `deploys`, adds new ones, and assesses each.
    pub(crate) fn assess(&self, deploys: &[AgentDeploy]) -> Vec<Assessment> {
        let (mut agents, now) = (self.lock(), self.now());
        agents.retain(|name, _| deploys.iter().any(|deploy| deploy.spec.agent.name == *name));
        self.journal().expire(now);
        let loops = find_loops(deploys, &mut agents, now);
        let entry =
            deploys.iter().find(|it| it.spec.topology.as_ref().is_some_and(|it| it.is_entry));
        let assess = |(deploy, looping): (&AgentDeploy, _)| {
            let news = TeamNews::gather(deploy, entry, &agents);
            let agent = agents.entry(deploy.spec.agent.name.clone()).or_default();
            news.tell(agent, now);
            agent.rollouts.set_idle_window(self.idle_window);
            agent.monitor.looping = looping;
            agent.assess(deploy, now)
        };
        let assessments = deploys.iter().zip(loops).map(assess).collect();
        let judged = agents.iter_mut().filter_map(|(name, agent)| {
            Some((name.as_str(), (agent.health.as_mut()?, &agent.topology.peers[..])))
        });
        name_troubled_peers(judged.collect());
        assessments
    }

    /// The agent's health and its rollout, as of its last assessment.
    pub(crate) fn judgement(&self, deploy: &AgentDeploy) -> Option<(Health, RolloutDecision)> {
        let agents = self.lock();
        let agent = agents.get(&deploy.spec.agent.name)?;
        Some((agent.health.clone()?, agent.rollouts.decision.clone()))
    }

    /// For each of `deploys`, its new card status, or `None` if that has not changed.
    pub(crate) fn update_cards(
        &self,
        deploys: &[AgentDeploy],
        drift: &mut DriftDetector,
    ) -> Vec<Option<CardStatus>> {
        let (agents, now) = (self.lock(), self.now());
        let reports =
            |name| agents.get(name).into_iter().flat_map(|it| it.autoscaler.replicas.reports(now));
        let reported: Vec<_> =
            deploys.iter().map(|it| (it, reports(&it.spec.agent.name).collect())).collect();
        drift.update(&reported, now)
    }

    /// Records a change of the replica count that the backend has accepted.
    pub(crate) fn on_scaled(&self, deploy: &AgentDeploy, Decision { replicas, reason }: Decision) {
        if let Some(agent) = self.lock().get_mut(&deploy.spec.agent.name) {
            agent.autoscaler.on_scaled(self.now());
            let (at, from) = (self.now().as_secs(), deploy.spec.replicas());
            agent.history.add_event(ScaleEvent { at, from, to: replicas, reason });
            match replicas > from {
                true => agent.scale_ups += 1,
                false => agent.scale_downs += 1,
            }
        }
    }

    pub(crate) fn restore(&self, state: SavedState) {
        let mut agents = self.lock();
        for (name, saved) in state {
            let agent = agents.entry(name).or_default();
            agent.autoscaler.decider.last_scaled = saved.last_scaled().map(|at| at.min(self.now()));
            agent.autoscaler.learner.penalties = saved.penalties;
            agent.autoscaler.returns = saved.returns;
            agent.autoscaler.cordons.saved = saved.cordons;
            agent.container = saved.container;
        }
    }

    pub(crate) fn restore_cards(&self, cards: SavedCards) {
        let mut agents = self.lock();
        for (name, card) in cards {
            agents.entry(name).or_default().sleep.last_card.get_or_insert(card);
        }
    }

    pub(crate) fn saved_cards(&self) -> SavedCards {
        let agents = self.lock();
        let sleepers = agents.iter().filter(|(_, agent)| agent.scale.may_sleep());
        sleepers
            .filter_map(|(name, it)| Some((name.clone(), it.sleep.last_card.clone()?)))
            .collect()
    }

    pub(crate) fn saved_state(&self) -> SavedState {
        let saved = |AgentState { autoscaler, container, .. }: &AgentState| SavedAgent {
            container: container.clone(),
            penalties: autoscaler.learner.penalties_to_save(),
            returns: autoscaler.returns,
            cordons: autoscaler.cordons.saved.clone(),
            last_scaled_millis: autoscaler
                .decider
                .last_scaled
                .map(|at| at.as_micros().div_ceil(1000) as u64),
        };
        self.lock().iter().map(|(name, agent)| (name.clone(), saved(agent))).collect()
    }
}

/// For each of `deploys`, why it is looping, if it is.
fn find_loops(
    deploys: &[AgentDeploy],
    agents: &mut BTreeMap<String, AgentState>,
    now: Duration,
) -> Vec<Option<String>> {
    let sends =
        agents.iter_mut().map(|(name, agent)| (name.as_str(), agent.sends.recent(now))).collect();
    deploys.iter().map(|it| find_loop(&it.spec.agent.name, &sends, it.spec.max_hops()?)).collect()
}

#[cfg(test)]
mod tests {
    use kynomesh_api::{AgentDeploySpec, Scale, fingerprint};

    use super::*;
    use crate::KneeBasis;

    #[test]
    fn no_plan_is_sent_from_stored_state_alone() {
        let mut stored: serde_json::Value =
            serde_json::from_str(include_str!("../testdata/state-v1.json")).unwrap();
        let agents = AgentTable::new(Duration::ZERO);
        agents.restore(serde_json::from_value(stored["agents"].take()).unwrap());
        let (plans, plan) = tokio::sync::watch::channel(Default::default());
        agents.on_report(LoadReport { agent: "worker".into(), ..LoadReport::default() }, &plans);
        assert!(!plan.has_changed().unwrap());
    }

    #[test]
    fn what_was_learned_is_dropped_only_when_the_agents_own_container_changes() {
        let mut deploy = AgentDeploy::new("set-worker", AgentDeploySpec::default());
        deploy.spec.agent.name = "worker".into();
        let mut stored: serde_json::Value =
            serde_json::from_str(include_str!("../testdata/state-v1.json")).unwrap();
        stored["agents"]["worker"]["container"] = fingerprint(&deploy.spec.agent.container).into();
        let agents = AgentTable::new(Duration::ZERO);
        agents.restore(serde_json::from_value(stored["agents"].take()).unwrap());

        deploy.spec.agent.scale = Some(Scale { max: Some(3), ..Scale::default() });
        assert_eq!(agents.assess(&[deploy.clone()])[0].knee.basis, KneeBasis::Learned);
        deploy.spec.agent.container.image = Some("newer".into());
        assert_eq!(agents.assess(&[deploy])[0].knee.basis, KneeBasis::AtLeast(1.0));
    }

    #[test]
    fn a_caller_is_told_of_a_slow_peer_unless_all_agents_call_each_other() {
        for (pattern, is_told) in [("Supervisor", true), ("Sequential", true), ("Handoff", false)] {
            let deploy = |name: &str, peers: &[&str]| {
                let peers: Vec<_> =
                    peers.iter().map(|name| serde_json::json!({"name": name})).collect();
                let spec = serde_json::json!({"name": name, "container": {}, "topology": {"pattern": pattern, "peers": peers}});
                AgentDeploy::new(name, serde_json::from_value(spec).unwrap())
            };
            let (deploys, agents) = (
                [deploy("a", &["b"]), deploy("b", &["c"]), deploy("c", &[])],
                AgentTable::new(Duration::ZERO),
            );
            let has_slow_peer = || {
                (0..3).for_each(|_| drop(agents.assess(&deploys)));
                agents.lock().values().map(|it| it.autoscaler.has_slow_peer).collect::<Vec<_>>()
            };
            assert_eq!(has_slow_peer(), [false; 3]);
            let work = Some(kynomesh_proto::daemon::Work { inflight: 9, ..Default::default() });
            agents.on_report(
                LoadReport { agent: "c".into(), work, ..LoadReport::default() },
                &PlanSender::default(),
            );
            assert_eq!(has_slow_peer(), [is_told, is_told, false]);
        }
    }
}

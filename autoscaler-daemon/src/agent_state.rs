//! All that the daemon tracks for one agent, and its assessment.

use std::{collections::BTreeSet, time::Duration};

use kynomesh_api::{AgentDeploy, RolloutStatus, Scale, Topology, fingerprint};
use kynomesh_proto::daemon::LoadReport;
use tracing::{info, warn};

use crate::{
    activators::Activators,
    autoscaler::{
        agent::{Assessment, Autoscaler, ReplicaCounts},
        decide::Decision,
        history::{History, HistoryPoint},
        knee::KneeBasis,
        sleep::{SleepDecider, SleepInput},
        windows::TrafficWindows,
    },
    callers::CallerTracker,
    directory::OwnerDirectory,
    health::{
        loops::SendLog,
        monitor::{Health, HealthMonitor},
    },
    losses::ConversationLosses,
    planner::{BrokerPlanner, PlanSender},
    rollout::judge::RolloutJudge,
};

/// Everything that the daemon tracks for one agent.
#[derive(Default)]
pub(crate) struct AgentState {
    pub(crate) autoscaler: Autoscaler,
    pub(crate) windows: TrafficWindows,
    pub(crate) history: History,
    pub(crate) topology: Topology,
    pub(crate) scale: Scale,
    pub(crate) planner: BrokerPlanner,
    pub(crate) sleep: SleepDecider,
    pub(crate) activators: Activators,
    pub(crate) directory: OwnerDirectory,
    /// The fingerprint of the agent's container. When it changes, the learned knee is dropped.
    pub(crate) container: String,
    /// The last assessment. Absent until the backend has listed the agent.
    pub(crate) latest: Option<(ReplicaCounts, Assessment)>,
    pub(crate) rollouts: RolloutJudge,
    pub(crate) monitor: HealthMonitor,
    /// The last result of `monitor`.
    pub(crate) health: Option<Health>,
    pub(crate) samples: u64,
    pub(crate) scale_ups: u64,
    pub(crate) scale_downs: u64,
    pub(crate) cut_drains: u64,
    pub(crate) losses: ConversationLosses,
    pub(crate) callers: CallerTracker,
    pub(crate) sends: SendLog,
}

impl AgentState {
    /// Whether an idle context keeps its replica.
    pub(crate) fn holds_idle(&self) -> bool {
        self.planner.holds_idle
    }

    /// The autoscaler's own rate has only the refusals at the cap, which more replicas could serve.
    pub(crate) fn refused_per_second(&self, assessment: &Assessment) -> f64 {
        let of_any_kind = self.health.as_ref().map_or(0.0, |it| it.service.refused_per_second);
        of_any_kind.max(assessment.load.refused_per_second)
    }

    /// Returns whether the agent should be assessed at once.
    pub(crate) fn on_report(
        &mut self,
        mut report: LoadReport,
        plans: &PlanSender,
        now: Duration,
    ) -> bool {
        self.samples += 1;
        self.directory.add(report.id, std::mem::take(&mut report.new_ids));
        self.cut_drains +=
            u64::from(self.autoscaler.replicas.is_first_report_of_cut_drain(&report));
        self.losses.on_report(&report, now);
        self.callers.on_report(&report, now);
        self.sends.on_report(&report, now);
        self.monitor.on_report(&report, now);
        let is_urgent = self.rollouts.on_report(&report, now);
        let has_planned = self.planner.on_report(&report, plans, now);
        self.sleep.on_report(&report, now);
        // Its filter may be large, and the autoscaler keeps reports.
        report.promise = None;
        for (transport, new) in self.autoscaler.on_report(report, now) {
            self.sleep.on_traffic(&transport, &new, now);
            self.windows.add(&transport, &new);
        }
        if has_planned {
            self.tell_activators(now);
        }
        is_urgent
    }

    pub(crate) fn assess(&mut self, deploy: &AgentDeploy, now: Duration) -> Assessment {
        let container = fingerprint(&deploy.spec.agent.container);
        if container != self.container {
            (self.container, self.autoscaler.learner) = (container, Default::default());
            (self.autoscaler.recent, self.autoscaler.shedding) = Default::default();
        }
        self.topology = deploy.spec.topology.clone().unwrap_or_default();
        self.scale = deploy.spec.agent.scale.unwrap_or_default();
        let ready = deploy.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0);
        (self.planner.limit, self.planner.desired, self.planner.ready) =
            (deploy.spec.agent.rate_limit.unwrap_or_default(), deploy.spec.replicas(), ready);
        self.planner.hold_idle = deploy.spec.agent.hold_idle();
        self.planner.holds_idle = self.autoscaler.returns.holds_idle(self.planner.hold_idle);
        self.losses.count_missing(now);
        self.callers.assess(&deploy.spec, now);
        let counts = ReplicaCounts { desired: deploy.spec.replicas(), ready };
        self.autoscaler.held_calls = self.activators.held_calls().unwrap_or(0);
        self.autoscaler.status = deploy.status.clone().unwrap_or_default();
        let mut assessment = self.autoscaler.assess(&deploy.spec.agent, counts, now);
        let cordoned: BTreeSet<_> = assessment.cordoned.iter().map(|it| it.name.clone()).collect();
        for replica in cordoned.difference(self.planner.cordoned()) {
            info!(
                agent = deploy.spec.agent.name,
                replica, "is cordoned, and goes once it is empty"
            );
        }
        self.planner.set_cordoned(cordoned, now);
        self.planner.capacity_test = assessment.capacity_test.clone();
        self.assess_sleep(deploy, counts, &mut assessment, now);
        self.assess_rollout(deploy, &mut assessment, now);
        self.assess_health(deploy, counts, &assessment, now);
        let reports = self.autoscaler.replicas.reports(now);
        self.windows.close(now, reports.flat_map(|report| &report.transports));
        let point = HistoryPoint {
            at: now.as_millis() as f64 / 1e3,
            is_load_known: ready == 0 || assessment.load.reporting > 0,
            inflight: assessment.load.inflight as f32,
            waiting: assessment.load.waiting,
            refused_per_second: self.refused_per_second(&assessment) as f32,
            ready_replicas: ready,
            desired_replicas: assessment.decision.replicas,
        };
        self.history.add_point(deploy.metadata.uid.as_deref(), point);
        self.latest = Some((counts, assessment.clone()));
        assessment
    }

    fn assess_sleep(
        &mut self,
        deploy: &AgentDeploy,
        ReplicaCounts { desired, ready }: ReplicaCounts,
        assessment: &mut Assessment,
        now: Duration,
    ) {
        let input = SleepInput {
            now,
            scale: self.scale,
            replicas: desired,
            is_observed: ready > 0 && assessment.load.serving >= ready && assessment.is_complete,
            held_calls: self.activators.held_calls(),
            version: deploy.status.as_ref().and_then(|it| it.update_hash.as_deref()),
        };
        if let Some(sleep) = self.sleep.decide(input) {
            assessment.decision = sleep;
            if desired == 0 && ready == 0 && assessment.load.reporting == 0 {
                self.planner.note_asleep();
            }
        }
        self.planner.wants_card = self.sleep.wants_card;
        self.tell_activators(now);
    }

    pub(crate) fn tell_activators(&self, now: Duration) {
        let card = self.sleep.last_card.as_ref().map(|it| &it.card);
        self.activators.send(|| self.planner.ready_brokers(now), card);
    }

    fn assess_health(
        &mut self,
        deploy: &AgentDeploy,
        counts: ReplicaCounts,
        assessment: &Assessment,
        now: Duration,
    ) {
        // A knee that is only assumed is no evidence of saturation.
        let is_saturated = !matches!(assessment.knee.basis, KneeBasis::AtLeast(_))
            && self.scale.is_enabled()
            && counts.desired >= self.scale.max()
            && assessment.load.inflight > assessment.knee.calls * f64::from(counts.desired);
        let health = self.monitor.assess(deploy, is_saturated, now);
        log_change(&deploy.spec.agent.name, self.health.as_ref(), &health);
        self.health = Some(health);
    }

    fn assess_rollout(&mut self, deploy: &AgentDeploy, assessment: &mut Assessment, now: Duration) {
        let before = self.rollouts.decision.status.as_ref().map(RolloutStatus::stage);
        self.rollouts.assess(deploy, assessment.knee.calls, now);
        let decision = &self.rollouts.decision;
        if let Some(status) = decision.status.as_ref().filter(|it| Some(it.stage()) != before) {
            info!(agent = deploy.spec.agent.name, "{}", status.describe());
        }
        self.planner.set_rollout(decision.clone(), now);
        let least = deploy.spec.replicas().min(self.scale.max());
        if decision.holds_replicas() && assessment.decision.replicas < least {
            let reason = "it is not scaled down during a rollout".to_owned();
            assessment.decision = Decision { replicas: least, reason };
        }
    }
}

fn log_change(agent: &str, old: Option<&Health>, new: &Health) {
    let trouble = |it: &Health| Some(it.verdict.state).filter(|state| state.is_trouble());
    match (old.and_then(trouble), trouble(new)) {
        (before, after) if before == after => {}
        (_, Some(state)) => warn!(agent, "is {}: {}", state.label(), new.verdict.cause),
        (_, None) => info!(agent, "is no longer in trouble"),
    }
}

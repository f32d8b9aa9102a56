//! Follows an agent's candidates: begins a trial for each, and says what its brokers are to do.

use std::time::Duration;

use kynomesh_api::{
    AgentDeploy, AgentDeployStatus, Candidate, HaltedRollout, RolloutPhase, RolloutStatus,
    VersionFigures,
};
use kynomesh_proto::daemon::{LoadReport, RolloutRole, Split};

use super::{
    activity::Activity,
    evidence::{Evidence, Side},
    replicas::Replicas,
    trial::{Facts, Trial},
};

/// How long brokers may take to find a new daemon.
const RECONNECT_TIME: Duration = Duration::from_secs(30);
/// How long an agent may have no old replica, while one that was evicted is replaced.
const GAP_TIME: Duration = Duration::from_secs(5);
/// For this long after a trial's start each report is assessed at once, so that an idle agent need not wait.
const URGENT_TIME: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct RolloutJudge {
    replicas: Replicas,
    activity: Activity,
    /// The latest, with the time of its start.
    trial: Option<(Trial, Duration)>,
    /// When the trial's candidate was last seen beside an old replica.
    had_old_at: Option<Duration>,
    first_assessed_at: Option<Duration>,
    pub(crate) decision: RolloutDecision,
}

/// The result of one assessment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RolloutDecision {
    /// How the latest rollout stands.
    pub status: Option<RolloutStatus>,
    /// The version whose replicas get no new conversation.
    pub halted: Option<HaltedRollout>,
    pub(crate) split: Option<Split>,
}

impl RolloutDecision {
    pub(crate) fn role_of(&self, version: &str) -> RolloutRole {
        if self.halted.as_ref().is_some_and(|it| it.version == version) {
            return RolloutRole::Halted;
        }
        match self.status.as_ref().filter(|_| self.split.is_some()) {
            Some(status) if status.new.version == version => RolloutRole::OnTrial,
            _ => RolloutRole::None,
        }
    }

    /// Whether a version has failed so many calls that its idle conversations are better ended. Their
    /// callers would otherwise come back to it, and keep it running.
    pub(crate) fn is_broken(&self, version: &str) -> bool {
        self.halted
            .as_ref()
            .is_some_and(|it| it.version == version && it.failed_calls > it.calls / 2)
    }

    /// Whether two versions stay side by side, so that a lower count might remove the good one.
    pub(crate) fn holds_replicas(&self) -> bool {
        let phase = self.status.as_ref().map(|it| it.phase);
        matches!(phase, Some(RolloutPhase::Observing | RolloutPhase::Halted))
    }

    fn side_of(&self, version: &str) -> Option<Side> {
        match self.role_of(version) {
            RolloutRole::OnTrial => Some(Side::New),
            RolloutRole::None => self.split.as_ref().map(|_| Side::Old),
            RolloutRole::Halted => None,
        }
    }
}

impl RolloutJudge {
    /// An agent that has had only a few calls within this time is idle.
    pub(crate) fn set_idle_window(&mut self, window: Duration) {
        self.activity.window = window;
    }

    /// Returns whether the agent should be assessed at once.
    pub(crate) fn on_report(&mut self, report: &LoadReport, now: Duration) -> bool {
        let is_new_version = !self.replicas.has(&report.version);
        let before = self.replicas.add(report, now);
        self.activity.add(before.as_ref(), report, now);
        let Some((trial, began)) = self.trial.as_mut().filter(|(it, _)| it.is_open()) else {
            return is_new_version;
        };
        if let Some(side) = self.decision.side_of(&report.version) {
            trial.evidence.add_ended(side, report, now);
        }
        is_new_version || now < *began + URGENT_TIME
    }

    /// Call it about once a second. `knee` is the calls that one replica carries.
    pub(crate) fn assess(&mut self, deploy: &AgentDeploy, knee: f64, now: Duration) {
        let status = deploy.status.clone().unwrap_or_default();
        if self.first_assessed_at.is_none() {
            self.trial = status.rollout.clone().map(|saved| (Trial::resume(saved, now), now));
            (self.decision.halted, self.had_old_at) = (status.halted.clone(), Some(now));
        }
        let is_daemon_new = now < *self.first_assessed_at.get_or_insert(now) + RECONNECT_TIME;
        self.replicas.expire(now);
        self.decision.halted.take_if(|it| !self.replicas.has(&it.version) && !is_daemon_new);
        match &status.candidate {
            Some(candidate) => self.assess_candidate(candidate, deploy, &status, knee, now),
            None => {
                // One that was not let through has been withdrawn.
                self.trial.take_if(|(trial, _)| !trial.status.phase.goes_on());
                self.decision.split = None;
                self.decision.halted.take_if(|it| status.update_hash.as_ref() == Some(&it.version));
            }
        }
        self.decision.status = self.trial.as_ref().map(|(trial, _)| trial.status.clone());
    }

    fn assess_candidate(
        &mut self,
        candidate: &Candidate,
        deploy: &AgentDeploy,
        status: &AgentDeployStatus,
        knee: f64,
        now: Duration,
    ) {
        let Candidate { revision, version, .. } = candidate;
        // A verdict holds for its revision, even if a new certificate makes another version of it.
        self.trial.take_if(|(it, _)| {
            it.status.revision != *revision || it.is_open() && it.status.new.version != *version
        });
        let (trial, began) = self.trial.get_or_insert_with(|| {
            let new = VersionFigures { version: version.clone(), ..VersionFigures::default() };
            let status = RolloutStatus { revision: revision.clone(), new, ..Default::default() };
            self.had_old_at = None;
            (Trial::resume(status, now), now)
        });
        trial.status.new.version.clone_from(version);
        if status.replicas > status.updated_replicas {
            self.had_old_at = Some(now);
        }
        let halted = self.decision.halted.as_ref().map(|it| it.version.as_str());
        let new = self.replicas.sum(|it| it == version);
        let old = self.replicas.sum(|it| it != version && Some(it) != halted);
        // Calls may have begun to come since a broker's last report.
        let has_all_reports = Some(self.replicas.ready_since(*began)) >= status.ready_replicas;
        let inflight = new.inflight.saturating_add(old.inflight);
        let facts = Facts {
            candidate,
            strategy: deploy.spec.agent.strategy(),
            order: deploy.order_for(revision),
            desired: deploy.spec.replicas(),
            knee,
            has_old_replicas: self.had_old_at.is_some_and(|at| now < at + GAP_TIME),
            is_idle: has_all_reports && self.activity.is_idle(inflight, now),
            follows_halt: halted.is_some(),
            new,
            old,
        };
        let evidence = with_running(&trial.evidence, &self.replicas, &self.decision);
        trial.update(&facts, &evidence, now);
        self.decision.split = trial.split(&facts);
        let VersionFigures { version, calls, failed_calls, .. } = trial.status.new.clone();
        match trial.status.phase.is_stopped() {
            true => self.decision.halted = Some(HaltedRollout { version, calls, failed_calls }),
            false => _ = self.decision.halted.take_if(|it| it.version == candidate.version),
        }
    }
}

fn with_running(ended: &Evidence, replicas: &Replicas, decision: &RolloutDecision) -> Evidence {
    let mut evidence = ended.clone();
    for (report, at) in replicas.reports() {
        if let Some(side) = decision.side_of(&report.version) {
            evidence.add_running(side, report, at);
        }
    }
    evidence
}

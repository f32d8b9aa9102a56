//! What an AgentDeploy's conditions and events say of its rollout.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kynomesh_api::{AgentDeploy, AgentDeployStatus, Candidate, RolloutPhase, RolloutStatus};

use super::{Cause, ConditionState};

/// The condition that repeats the daemon's `status.rollout`.
pub(super) const ROLLOUT_CONDITION: &str = "RolledOut";

/// The candidate's rollout, or with none the last that went on.
pub(crate) fn current_rollout(
    deploy: &AgentDeploy,
    candidate: Option<&Candidate>,
) -> Option<RolloutStatus> {
    let Some(candidate) = candidate else {
        return deploy.status.as_ref()?.rollout.clone().filter(|it| it.phase.goes_on());
    };
    let mut rollout = deploy.rollout_of(&candidate.revision).cloned().unwrap_or_else(|| {
        RolloutStatus { reason: "it waits for the daemon".to_owned(), ..RolloutStatus::default() }
    });
    (rollout.phase, _) = deploy.progress_of(candidate);
    rollout.new.version.clone_from(&candidate.version);
    Some(rollout)
}

pub(super) fn rollout_state(rollout: &RolloutStatus) -> ConditionState {
    let cause = Cause::new(&format!("{:?}", rollout.phase), rollout.describe());
    if rollout.phase.goes_on() {
        ConditionState::Met(cause)
    } else {
        ConditionState::Pending(cause)
    }
}

/// The event for a rollout that has reached another step, or goes on. One that is stopped is a failure,
/// and has its warning as such.
pub(crate) fn rollout_event(old: &AgentDeployStatus, new: &AgentDeployStatus) -> Option<Cause> {
    let condition = |status: &AgentDeployStatus| {
        status.conditions.iter().flatten().find(|it| it.type_ == ROLLOUT_CONDITION).cloned()
    };
    // The part before the colon has the version, the phase and the step.
    let stage = |it: &Condition| it.message.split(':').next().map(str::to_owned);
    let is_observing = |it: &Condition| it.reason == format!("{:?}", RolloutPhase::Observing);
    let now = condition(new).filter(|it| it.status == "True" || is_observing(it))?;
    (condition(old).as_ref().and_then(stage) != stage(&now))
        .then(|| Cause::new(&format!("Rollout{}", now.reason), &now.message))
}

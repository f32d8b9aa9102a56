//! An AgentDeploy's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kynomesh_api::{
    AgentDeployPhase, AgentDeployStatus, Candidate, ProcessExit, RolloutPhase, RolloutStatus,
    Verdict, VerdictState,
};

use super::{
    Cause, ConditionState, ConditionStates, NO_DAEMON, ObservedPod, VERDICT_CONDITION,
    rollout::{ROLLOUT_CONDITION, rollout_state},
};
use crate::render::{
    cordon::{CORDON, EMPTY},
    meta::HASH,
};

#[derive(Debug, Default)]
pub(crate) struct ObservedDeploy {
    pub(crate) generation: Option<i64>,
    pub(crate) is_in_set: bool,
    /// Why its objects do not match the spec, if they do not.
    pub(crate) deploy_problem: Option<ConditionState>,
    pub(crate) desired: u32,
    /// Why the start-up gate holds its set, if it does.
    pub(crate) held: Option<Cause>,
    pub(crate) selector: Option<String>,
    /// The hash of the Deployment's pod template.
    pub(crate) hash: Option<String>,
    pub(crate) pods: Vec<ObservedPod>,
    /// Of the pods that are being deleted too.
    pub(crate) replica_names: Vec<String>,
    pub(crate) pod_failure: Option<Cause>,
    pub(crate) candidate: Option<Candidate>,
    pub(crate) rollout: Option<RolloutStatus>,
    /// What the daemon has last written, and whether it is still there to keep that up to date.
    pub(crate) verdict: Option<Verdict>,
    pub(crate) has_daemon: bool,
}

/// The new status, without the daemon's fields, and the failure that it reports, if any.
pub(crate) fn deploy_status(
    old: &AgentDeployStatus,
    observed: ObservedDeploy,
    now: &Time,
) -> (AgentDeployStatus, Option<Cause>) {
    let ObservedDeploy { generation, desired, hash, pods, .. } = observed;
    let count =
        |test: &dyn Fn(&ObservedPod) -> bool| pods.iter().filter(|pod| test(pod)).count() as u32;
    let is_updated =
        |pod: &ObservedPod| hash.as_ref().is_some_and(|hash| pod.annotations[HASH] == *hash);
    let (replicas, ready, updated) =
        (count(&|_| true), count(&ObservedPod::is_ready), count(&is_updated));
    let updated_ready = count(&|pod| is_updated(pod) && pod.is_ready());
    let is_settled =
        hash.is_some() && observed.held.is_none() && [replicas, updated_ready] == [desired; 2];

    let deployed = observed.deploy_problem.unwrap_or_else(|| match observed.is_in_set {
        true => ConditionState::met("Deployed"),
        false => ConditionState::Met(Cause::new(
            "NotAutoscaled",
            "no AgentSet owns it, so nothing autoscales it",
        )),
    });
    let stopped_as = |phase| {
        let stopped = observed.rollout.as_ref().filter(|it| it.phase == phase);
        stopped.map(|it| Cause::new("RolloutHalted", it.describe()))
    };
    // After a rollback, a pod that fails is one that should serve.
    let pod_failure = stopped_as(RolloutPhase::Halted)
        .or(observed.pod_failure)
        .or(stopped_as(RolloutPhase::RolledBack));
    let healthy = match (observed.held, pod_failure) {
        (Some(cause), _) => ConditionState::Pending(Cause::new("NotAdmitted", cause.message)),
        (_, Some(pod_failure)) => ConditionState::Failed(pod_failure),
        _ if is_settled => ConditionState::met("PodsReady"),
        _ if updated < replicas => ConditionState::Pending(Cause::new(
            "Updating",
            format!("{updated_ready} of {desired} pods are updated and ready"),
        )),
        _ => ConditionState::Pending(Cause::new(
            "Progressing",
            format!("{ready} pods are ready, and {desired} are wanted"),
        )),
    };
    let states = ConditionStates([("Deployed", deployed), ("PodsHealthy", healthy)]);
    let mut conditions = states.conditions(&old.conditions, generation, now);
    conditions.extend(states.overall_conditions(&old.conditions, generation, now));
    let (failure, mut summary) = (states.failure(), states.summary());
    if let Some(verdict) = observed.verdict {
        let state = verdict_state(&verdict, observed.has_daemon);
        if failure.is_none() && observed.has_daemon && verdict.state.is_trouble() {
            summary = Some(state.cause().clone());
        }
        let states = ConditionStates([(VERDICT_CONDITION, state)]);
        conditions.extend(states.conditions(&old.conditions, generation, now));
    }
    if let Some(rollout) = &observed.rollout {
        let states = ConditionStates([(ROLLOUT_CONDITION, rollout_state(rollout))]);
        conditions.extend(states.conditions(&old.conditions, generation, now));
    }
    let has_scaled = old.desired_replicas.is_some_and(|before| before != desired);
    let status = AgentDeployStatus {
        conditions: Some(conditions),
        phase: Some(if failure.is_some() {
            AgentDeployPhase::Failed
        } else {
            AgentDeployPhase::Running
        }),
        replicas: Some(replicas),
        replica_names: Some(observed.replica_names),
        next_to_go: Some(next_to_go(&pods)),
        desired_replicas: Some(desired),
        selector: observed.selector,
        reason: summary.as_ref().map(|it| it.reason.clone()),
        message: summary.map(|it| it.message),
        last_scaled_at: if has_scaled { Some(now.clone()) } else { old.last_scaled_at.clone() },
        observed_generation: generation,
        ready_replicas: Some(ready),
        updated_replicas: Some(updated),
        updated_ready_replicas: Some(updated_ready),
        current_hash: if is_settled { hash.clone() } else { old.current_hash.clone() },
        update_hash: hash,
        candidate: observed.candidate,
        last_exit: ProcessExit::worst(pods.iter().flat_map(ObservedPod::exits)),
        ..AgentDeployStatus::default()
    };
    (status, failure)
}

/// Kubernetes removes unready pods before it looks at deletion costs, and compares those only within
/// one ReplicaSet.
fn next_to_go(pods: &[ObservedPod]) -> Vec<String> {
    let has_one_owner = pods.iter().all(|pod| pod.replica_set == pods[0].replica_set);
    let next = pods.iter().filter(|pod| !pod.is_ready() || pod.annotations[CORDON] == EMPTY);
    next.filter(|_| has_one_owner).map(|pod| pod.name.clone()).collect()
}

/// A verdict never fails the phase: that is for what keeps the pods from running.
fn verdict_state(Verdict { state, cause }: &Verdict, has_daemon: bool) -> ConditionState {
    let cause = Cause::new(&format!("{state:?}"), cause);
    match state {
        _ if !has_daemon => {
            ConditionState::Pending(Cause::new(NO_DAEMON, "the set's daemon is not running"))
        }
        VerdictState::Healthy => ConditionState::Met(cause),
        _ => ConditionState::Pending(cause),
    }
}

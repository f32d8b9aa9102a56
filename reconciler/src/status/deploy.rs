//! An AgentDeploy's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kynomesh_api::{AgentDeployPhase, AgentDeployStatus};

use super::{Cause, ConditionState, ConditionStates, ObservedPod};
use crate::render::meta::HASH;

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
    pub(crate) pod_failure: Option<Cause>,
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
    let healthy = match (observed.held, observed.pod_failure) {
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
    let (failure, summary) = (states.failure(), states.summary());
    let has_scaled = old.desired_replicas.is_some_and(|before| before != desired);
    let status = AgentDeployStatus {
        conditions: Some(states.conditions(&old.conditions, generation, now)),
        phase: Some(if failure.is_some() {
            AgentDeployPhase::Failed
        } else {
            AgentDeployPhase::Running
        }),
        replicas: Some(replicas),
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
        autoscaler: None,
        card: None,
    };
    (status, failure)
}

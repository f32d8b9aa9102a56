//! An AgentDeploy's status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kynomesh_api::{AgentDeployPhase, AgentDeployStatus};

use super::{Cause, PodFacts, Verdict, Verdicts};
use crate::render::meta::HASH;

#[derive(Debug, Default)]
pub(crate) struct DeployFacts {
    pub(crate) generation: Option<i64>,
    pub(crate) is_in_set: bool,
    /// Why its objects are not as the spec says, if they are not.
    pub(crate) undeployed: Option<Verdict>,
    pub(crate) desired: u32,
    /// Why the start-up gate lets its set have no pods, if it does not.
    pub(crate) held: Option<Cause>,
    pub(crate) selector: Option<String>,
    /// That of the Deployment's template.
    pub(crate) hash: Option<String>,
    pub(crate) pods: Vec<PodFacts>,
    pub(crate) trouble: Option<Cause>,
}

/// The status, but for the daemon's part, and the failure in it.
pub(crate) fn deploy_status(
    old: &AgentDeployStatus,
    facts: DeployFacts,
    now: &Time,
) -> (AgentDeployStatus, Option<Cause>) {
    let DeployFacts { generation, desired, hash, pods, .. } = facts;
    let count =
        |test: &dyn Fn(&PodFacts) -> bool| pods.iter().filter(|pod| test(pod)).count() as u32;
    let is_updated =
        |pod: &PodFacts| hash.as_ref().is_some_and(|hash| pod.annotations[HASH] == *hash);
    let (replicas, ready, updated) =
        (count(&|_| true), count(&PodFacts::is_ready), count(&is_updated));
    let updated_ready = count(&|pod| is_updated(pod) && pod.is_ready());
    let is_settled =
        hash.is_some() && facts.held.is_none() && [replicas, updated_ready] == [desired; 2];

    let deployed = facts.undeployed.unwrap_or_else(|| match facts.is_in_set {
        true => Verdict::holds("Deployed"),
        false => Verdict::Holds(Cause::new(
            "NotAutoscaled",
            "no AgentSet owns it, so nothing autoscales it",
        )),
    });
    let healthy = match (facts.held, facts.trouble) {
        (Some(cause), _) => Verdict::Awaited(Cause::new("NotAdmitted", cause.message)),
        (_, Some(trouble)) => Verdict::Fails(trouble),
        _ if is_settled => Verdict::holds("PodsReady"),
        _ if updated < replicas => Verdict::Awaited(Cause::new(
            "Updating",
            format!("{updated_ready} of {desired} pods are updated and ready"),
        )),
        _ => Verdict::Awaited(Cause::new(
            "Progressing",
            format!("{ready} pods are ready, and {desired} are wanted"),
        )),
    };
    let verdicts = Verdicts([("Deployed", deployed), ("PodsHealthy", healthy)]);
    let (failure, headline) = (verdicts.failure(), verdicts.headline());
    let has_scaled = old.desired_replicas.is_some_and(|before| before != desired);
    let status = AgentDeployStatus {
        conditions: Some(verdicts.conditions(&old.conditions, generation, now)),
        phase: Some(if failure.is_some() {
            AgentDeployPhase::Failed
        } else {
            AgentDeployPhase::Running
        }),
        replicas: Some(replicas),
        desired_replicas: Some(desired),
        selector: facts.selector,
        reason: headline.as_ref().map(|it| it.reason.clone()),
        message: headline.map(|it| it.message),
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

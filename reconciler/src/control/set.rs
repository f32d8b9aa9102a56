//! Reconciles one AgentSet.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::ResourceExt;
use kynomesh_api::{AgentSet, AgentSetSpec, AgentSetStatus, Finding, names};
use serde_json::json;

use super::{
    apply::Owner,
    cache::{CachedObject, spec_of, status_of},
    outcome::{Error, Outcome},
};
use crate::{
    gate::{GateDecision, GateStatus},
    render::{
        self, credentials,
        meta::{self, Kind, Scope},
    },
    status::{Cause, ConditionState, ObservedSet, find_failure, set_status},
};

pub(super) async fn reconcile(owner: &Owner<'_>) -> Result<Outcome, Error> {
    let (name, now) = (owner.object.name_any(), Timestamp::now());
    let labelled =
        owner.context.cache.labelled(Kind::AgentDeploy, &owner.namespace, (meta::SET, &name));
    let mut deploys: Vec<_> = labelled.into_iter().filter(|deploy| owner.owns(deploy)).collect();
    let held = match owner.context.gate_decision(owner.object) {
        GateDecision::Undecided if owner.object.metadata.deletion_timestamp.is_none() => {
            return Ok(Outcome::Settled);
        }
        GateDecision::Held(cause) => Some(cause),
        _ => None,
    };
    let is_held = held.is_some();
    let mut observed = ObservedSet {
        held,
        generation: owner.object.metadata.generation,
        is_deleting: owner.object.metadata.deletion_timestamp.is_some(),
        ..ObservedSet::default()
    };
    let mut outcome = Ok(());
    match spec_of::<AgentSetSpec>(owner.object) {
        Err(error) => observed.faults.push(format!("spec: {error}")),
        Ok(spec) => {
            (observed.agent_count, observed.external_agent_count) =
                (spec.agents.len(), spec.external_agents.iter().flatten().count());
            let mut set = AgentSet::new(&name, spec);
            set.metadata.namespace = owner.object.namespace();
            let findings = set.validate_for_cluster();
            let lines = |findings: &[Finding]| findings.iter().map(ToString::to_string).collect();
            (observed.faults, observed.warnings) =
                (lines(&findings.faults), lines(&findings.warnings));
            if observed.faults.is_empty() && !observed.is_deleting {
                outcome = apply_objects(owner, &set, is_held, &mut deploys).await;
                let problem = outcome.as_ref().err().map(Error::condition_state);
                observed.deploy_problem = problem.or_else(|| daemon_state(owner, &set, now));
            }
        }
    }
    if is_held && !observed.faults.is_empty() {
        let daemon = owner.cached(Kind::Deployment, &names::child_name(&name, names::DAEMON));
        outcome = owner.scale_only(daemon.as_ref(), 0).await;
    }
    observed.agents =
        deploys.iter().map(|it| (it.name_any(), it.metadata.generation, status_of(it))).collect();
    let mut old: AgentSetStatus = status_of(owner.object);
    GateStatus::take(&mut old);
    let (status, failure) = set_status(&old, observed, &Time(now));
    owner.update_status(json!(old), json!(status), failure).await?;
    outcome.map(|()| Outcome::Settled)
}

/// Applies the set's objects. An error for one does not stop the others. Afterwards, `deploys`
/// holds the set's current AgentDeploys.
async fn apply_objects(
    owner: &Owner<'_>,
    set: &AgentSet,
    is_held: bool,
    deploys: &mut Vec<CachedObject>,
) -> Result<(), Error> {
    let scope = Scope::of_set(set);
    let authority = owner.ensure_authority(&scope).await?;
    let daemon = async {
        owner.ensure_certificate(&credentials::daemon_identity(&scope), &authority).await?;
        for object in render::daemon(set, &owner.context.image, (!is_held).into()) {
            owner.apply(object).await?;
        }
        Ok(())
    };
    let mut outcome = owner.apply(render::ingress(&scope)).await.map(drop);
    for (name, policy) in render::set_policies(set) {
        outcome = outcome.and(owner.apply_or_delete(Kind::NetworkPolicy, &name, policy).await);
    }

    let wanted = set.deploys();
    for old in std::mem::take(deploys) {
        if wanted.iter().all(|deploy| deploy.metadata.name != old.metadata.name) {
            outcome = outcome.and(owner.delete(Kind::AgentDeploy, &old).await);
        }
    }
    for deploy in &wanted {
        let applied = owner.apply(render::agent_deploy(&scope, deploy)).await;
        outcome = outcome.and(applied.map(|applied| deploys.push(applied)));
    }
    outcome.and(daemon.await).and(owner.ensure_activator(set, &wanted, is_held).await)
}

/// Why the daemon is not running, or `None` if it is.
fn daemon_state(owner: &Owner, set: &AgentSet, now: Timestamp) -> Option<ConditionState> {
    if !set.daemon_has_token() {
        let message = "the daemon cannot scale agents with no service account token; remove \
                       spec.templates.daemon.automountServiceAccountToken";
        return Some(ConditionState::Failed(Cause::new("DaemonHasNoToken", message)));
    }
    let name = Scope::of_set(set).name(names::DAEMON);
    let status = owner.cached(Kind::Deployment, &name).map(|it| status_of(&it)).unwrap_or_default();
    match find_failure(&status, &owner.pods(&name, names::DAEMON), i64::MAX, now) {
        Some(Cause { reason, message }) => {
            Some(ConditionState::Failed(Cause::new(&reason, format!("the daemon: {message}"))))
        }
        None if status.ready_replicas > Some(0) => None,
        None => Some(ConditionState::Pending(Cause::new("Progressing", "the daemon is starting"))),
    }
}

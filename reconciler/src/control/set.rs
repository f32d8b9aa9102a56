//! Reconciles one AgentSet.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::ResourceExt;
use kynomesh_api::{AgentSet, AgentSetStatus, Finding, names};
use kynomesh_trust::Credential;
use serde_json::json;

use super::{
    apply::Owner,
    cached_object::{CachedObject, set_of, status_of},
    outcome::{Error, Outcome},
};
use crate::{
    gate::{GateDecision, GateStatus},
    render::{
        self, JournalRenderer, credentials,
        meta::{self, Kind, Scope},
    },
    status::{ObservedSet, set_status},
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
    let mut outcome = Ok(Outcome::Settled);
    match set_of(owner.object) {
        Err(error) => observed.faults.push(format!("spec: {error}")),
        Ok(set) => {
            let spec = &set.spec;
            (observed.agent_count, observed.external_agent_count) =
                (spec.agents.len(), spec.external_agents.iter().flatten().count());
            let findings = set.validate_for_cluster();
            let lines = |findings: &[Finding]| findings.iter().map(ToString::to_string).collect();
            (observed.faults, observed.warnings) =
                (lines(&findings.faults), lines(&findings.warnings));
            if observed.faults.is_empty() && !observed.is_deleting {
                outcome = deploy(owner, &set, &mut deploys, &mut observed).await;
            }
        }
    }
    if is_held && !observed.faults.is_empty() {
        for workload in [names::child_name(&name, names::DAEMON), names::journal_name(&name)] {
            let deployment = owner.cached(Kind::Deployment, &workload);
            outcome = owner.scale_only(deployment.as_ref(), 0).await.and(outcome);
        }
    }
    observed.agents =
        deploys.iter().map(|it| (it.name_any(), it.metadata.generation, status_of(it))).collect();
    let mut old: AgentSetStatus = status_of(owner.object);
    GateStatus::take(&mut old);
    let (status, failure) = set_status(&old, observed, &Time(now));
    owner.update_status(json!(old), json!(status), failure).await?;
    outcome
}

/// Applies all that a valid set asks for, and notes how that stands. The journal comes last and has
/// its own conditions, since nothing waits for it.
async fn deploy(
    owner: &Owner<'_>,
    set: &AgentSet,
    deploys: &mut Vec<CachedObject>,
    observed: &mut ObservedSet,
) -> Result<Outcome, Error> {
    let authority = owner.ensure_authority(&Scope::of_set(set)).await;
    let authority =
        authority.inspect_err(|error| observed.deploy_problem = Some(error.condition_state()))?;
    let applied = apply_objects(owner, set, &authority, observed.held.is_some(), deploys).await;
    let problem = applied.as_ref().err().map(Error::condition_state);
    observed.deploy_problem = problem.or_else(|| owner.daemon_problem(set, Timestamp::now()));

    let journal = JournalRenderer::new(set);
    let (journal, outcome) =
        owner.ensure_journal(&journal, &authority, observed.held.as_ref()).await;
    observed.journal = journal;
    applied.and(outcome)
}

/// Applies all but the journal. An error for one object does not stop the others. Afterwards,
/// `deploys` holds the set's current AgentDeploys.
async fn apply_objects(
    owner: &Owner<'_>,
    set: &AgentSet,
    authority: &Credential,
    is_held: bool,
    deploys: &mut Vec<CachedObject>,
) -> Result<(), Error> {
    let scope = Scope::of_set(set);
    let daemon = async {
        owner.ensure_certificate(&credentials::daemon_identity(&scope), authority).await?;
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

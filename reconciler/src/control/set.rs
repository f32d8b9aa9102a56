//! Reconciles one AgentSet.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::ResourceExt;
use kynomesh_api::{AgentSet, AgentSetSpec, AgentSetStatus, Finding, names};
use serde_json::json;

use super::{
    Error, Outcome,
    apply::Owner,
    cache::{Seen, spec_of, status_of},
};
use crate::{
    gate::{Passage, Standing},
    render::{
        self, credentials,
        meta::{self, Kind, Scope},
    },
    status::{Cause, SetFacts, Verdict, set_status, trouble},
};

pub(super) async fn reconcile(owner: &Owner<'_>) -> Result<Outcome, Error> {
    let (name, now) = (owner.object.name_any(), Timestamp::now());
    let labelled =
        owner.context.cache.labelled(Kind::AgentDeploy, &owner.namespace, &[(meta::SET, &name)]);
    let mut deploys: Vec<_> = labelled.into_iter().filter(|deploy| owner.owns(deploy)).collect();
    let held = match owner.context.passage(owner.object) {
        Passage::Undecided if owner.object.metadata.deletion_timestamp.is_none() => {
            return Ok(Outcome::Settled);
        }
        Passage::Held(cause) => Some(cause),
        _ => None,
    };
    let is_held = held.is_some();
    let mut facts = SetFacts {
        held,
        generation: owner.object.metadata.generation,
        is_deleting: owner.object.metadata.deletion_timestamp.is_some(),
        ..SetFacts::default()
    };
    let mut outcome = Ok(());
    match spec_of::<AgentSetSpec>(owner.object) {
        Err(error) => facts.faults.push(format!("spec: {error}")),
        Ok(spec) => {
            (facts.agent_count, facts.external_agent_count) =
                (spec.agents.len(), spec.external_agents.iter().flatten().count());
            let mut set = AgentSet::new(&name, spec);
            set.metadata.namespace = owner.object.namespace();
            let findings = set.validate_for_cluster();
            let lines = |findings: &[Finding]| findings.iter().map(ToString::to_string).collect();
            (facts.faults, facts.warnings) = (lines(&findings.faults), lines(&findings.warnings));
            if facts.faults.is_empty() && !facts.is_deleting {
                outcome = keep(owner, &set, is_held, &mut deploys).await;
                facts.undeployed = outcome
                    .as_ref()
                    .err()
                    .map(Error::verdict)
                    .or_else(|| daemon_verdict(owner, &set, now));
            }
        }
    }
    if is_held && !facts.faults.is_empty() {
        let daemon = owner.cached(Kind::Deployment, &names::within(&name, names::DAEMON));
        outcome = owner.scale_only(daemon.as_ref(), 0).await;
    }
    facts.agents =
        deploys.iter().map(|it| (it.name_any(), it.metadata.generation, status_of(it))).collect();
    let mut old: AgentSetStatus = status_of(owner.object);
    Standing::take(&mut old);
    let (status, failure) = set_status(&old, facts, &Time(now));
    owner.report(json!(old), json!(status), failure).await?;
    outcome.map(|()| Outcome::Settled)
}

/// One part's trouble holds up no other. `deploys` become those that the set has afterwards.
async fn keep(
    owner: &Owner<'_>,
    set: &AgentSet,
    is_held: bool,
    deploys: &mut Vec<Seen>,
) -> Result<(), Error> {
    let scope = Scope::of_set(set);
    let authority = owner.keep_authority(&scope).await?;
    let daemon = async {
        owner.keep_certificate(&credentials::daemon_identity(&scope), &authority).await?;
        for object in render::daemon(set, &owner.context.image, (!is_held).into()) {
            owner.apply(object).await?;
        }
        Ok(())
    };
    let mut outcome = owner.apply(render::ingress(&scope)).await.map(drop);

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
    outcome.and(daemon.await)
}

/// Why the daemon is not at work, if it is not.
fn daemon_verdict(owner: &Owner, set: &AgentSet, now: Timestamp) -> Option<Verdict> {
    if !set.daemon_has_token() {
        let message = "the daemon cannot scale agents with no service account token; remove \
                       spec.templates.daemon.automountServiceAccountToken";
        return Some(Verdict::Fails(Cause::new("DaemonHasNoToken", message)));
    }
    let name = Scope::of_set(set).name(names::DAEMON);
    let status = owner.cached(Kind::Deployment, &name).map(|it| status_of(&it)).unwrap_or_default();
    match trouble(&status, &owner.pods(&name, names::DAEMON), i64::MAX, now) {
        Some(Cause { reason, message }) => {
            Some(Verdict::Fails(Cause::new(&reason, format!("the daemon: {message}"))))
        }
        None if status.ready_replicas > Some(0) => None,
        None => Some(Verdict::Awaited(Cause::new("Progressing", "the daemon is starting"))),
    }
}

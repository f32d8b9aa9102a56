//! Reconciles one AgentDeploy.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::EventType,
};
use kynomesh_api::{AgentDeploy, AgentDeployStatus, fingerprint};
use kynomesh_proto::trust::{self, Credential};
use serde_json::{Value, json};
use tracing::warn;

use super::{
    Error, Outcome,
    apply::{Owner, controller_of},
    cache::{Seen, spec_of, status_of},
};
use crate::{
    gate::Passage,
    render::{Member, Rollout, credentials, meta::Kind},
    status::{Cause, DeployFacts, PodFacts, deploy_status, patience_seconds, trouble},
};

pub(super) async fn reconcile(owner: &Owner<'_>) -> Result<Outcome, Error> {
    if owner.object.metadata.deletion_timestamp.is_some() {
        return Ok(Outcome::Settled);
    }
    let (name, now) = (owner.object.name_any(), Timestamp::now());
    let is_in_set =
        controller_of(owner.object).is_some_and(|it| Kind::named(&it.kind) == Some(Kind::AgentSet));
    let spec = spec_of(owner.object).map_err(|error| vec![format!("spec: {error}")]);
    let mut deploy = AgentDeploy::new(&name, spec.clone().unwrap_or_default());
    deploy.metadata.namespace = owner.object.namespace();
    deploy.status = Some(status_of(owner.object));
    let member = Member { deploy: &deploy, is_in_set };
    let faults = spec.err().unwrap_or_else(|| {
        deploy.validate_for_cluster().faults.iter().map(ToString::to_string).collect()
    });

    let set = controller_of(owner.object).filter(|_| is_in_set);
    let set = set.map(|set| owner.context.cache.get(Kind::AgentSet, &owner.namespace, &set.name));
    let held = match set.map(|set| set.map(|set| owner.context.passage(&set))) {
        Some(None) if owner.context.config.has_gate() => return Ok(Outcome::Settled),
        Some(Some(Passage::Undecided)) => return Ok(Outcome::Settled),
        Some(Some(Passage::Held(cause))) => Some(cause),
        _ => None,
    };
    let replicas = if held.is_some() { 0 } else { member.replicas() };
    let running = owner.cached(Kind::Deployment, &name);
    let pods = running.as_ref().map(|_| owner.pods(&name, "agent")).unwrap_or_default();
    if replicas > 0
        && running
            .as_ref()
            .is_some_and(|it| it.data["kept"]["replicas"].as_u64() > Some(replicas.into()))
    {
        price_pods(owner, &pods).await;
    }
    let applied = match faults.is_empty() {
        true => keep_deployment(owner, &member, &pods, replicas).await,
        false => Err(Error::Invalid(faults.join("; "))),
    };
    let deployment = applied.as_ref().ok().cloned().or(running);
    let patience = patience_seconds(&deploy.spec.agent.container);
    let trouble = deployment.as_ref().and_then(|it| trouble(&status_of(it), &pods, patience, now));

    let mut outcome = applied.map(drop);
    if faults.is_empty() {
        for object in
            member.services().into_iter().chain([member.disruption_budget(trouble.is_some())])
        {
            outcome = outcome.and(owner.apply(object).await.map(drop));
        }
    }
    // The pods that run go on following the load, though the spec's own could not be applied.
    if outcome.is_err() && (faults.is_empty() || held.is_some()) {
        outcome = outcome.and(owner.scale_only(deployment.as_ref(), replicas).await);
    }

    let selector = member.selector();
    let selector = selector.as_object().into_iter().flatten();
    let selector: Vec<_> =
        selector.filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    let kept = deployment.as_ref().map_or(&Value::Null, |it| &it.data["kept"]);
    let running = kept["replicas"].as_u64().and_then(|count| count.try_into().ok());
    let facts = DeployFacts {
        generation: owner.object.metadata.generation,
        is_in_set,
        undeployed: outcome.as_ref().err().map(Error::verdict),
        desired: running.filter(|_| !faults.is_empty()).unwrap_or(replicas),
        held,
        selector: Some(selector.join(",")),
        hash: kept["hash"].as_str().map(str::to_owned),
        pods,
        trouble,
    };
    let old = AgentDeployStatus { autoscaler: None, card: None, ..status_of(owner.object) };
    let (status, failure) = deploy_status(&old, facts, &Time(now));
    let may_fail_with_time = failure.is_none() && status.ready_replicas < status.replicas;
    owner.report(json!(old), json!(status), failure).await?;
    outcome?;
    Ok(if may_fail_with_time { Outcome::Unready } else { Outcome::Settled })
}

async fn keep_deployment(
    owner: &Owner<'_>,
    member: &Member<'_>,
    pods: &[PodFacts],
    replicas: u32,
) -> Result<Seen, Error> {
    let authority = match member.is_in_set {
        true => authority_of_set(owner, member)?,
        false => owner.keep_authority(&member.scope()).await?,
    };
    owner.keep_certificate(&credentials::broker_identity(member), &authority).await?;
    let serving = owner.keep_certificate(&credentials::serving(member), &authority).await?;

    let (cache, name) = (&owner.context.cache, member.deploy.name_any());
    let annotations = |deployment: &String| {
        json!(
            cache
                .get(Kind::Deployment, &owner.namespace, deployment)
                .as_deref()
                .map(ResourceExt::annotations)
        )
    };
    let pods: Vec<_> = pods.iter().map(|pod| pod.annotations.clone()).collect();
    let peers: Vec<_> = member.peers().iter().map(annotations).collect();
    let rollout = Rollout::new(fingerprint(&serving.cert), &annotations(&name), &pods, &peers);
    let mut deployment = member.deployment(&owner.context.image, &rollout);
    deployment["spec"]["replicas"] = json!(replicas);
    let (before, drifted) =
        (owner.cached(Kind::Deployment, &name), member.drifted_peers(&annotations(&name)));
    let applied = owner.apply(deployment).await?;
    if before.is_some() && !drifted.is_empty() {
        let message = format!(
            "restarting its pods, since the card of {} has changed",
            drifted.join(" and of ")
        );
        owner.tell(EventType::Normal, Cause::new("PeerCardChanged", message)).await?;
    }
    Ok(applied)
}

/// Tells Kubernetes which pods should go. If that fails, it chooses by itself.
async fn price_pods(owner: &Owner<'_>, pods: &[PodFacts]) {
    let autoscaler = status_of::<AgentDeployStatus>(owner.object).autoscaler.unwrap_or_default();
    let api = owner.context.api(Kind::Pod, &owner.namespace);
    for PodFacts { name, .. } in pods {
        let cost = autoscaler.cost_of(name).to_string();
        let patch = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}});
        if let Err(error) = api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            warn!(namespace = owner.namespace, pod = name, %error, "cannot set a deletion cost");
        }
    }
}

fn authority_of_set(owner: &Owner, member: &Member) -> Result<Credential, Error> {
    let name = credentials::authority_name(&member.scope());
    let set = controller_of(owner.object).map(|set| &set.uid);
    let secret = owner.context.cache.get(Kind::Secret, &owner.namespace, &name);
    let secret = secret.filter(|secret| controller_of(secret).map(|it| &it.uid) == set);
    let authority = secret.and_then(|secret| credentials::stored(&secret.data["kept"]));
    authority.filter(trust::is_authority).ok_or(Error::Waiting(format!("the set's Secret {name}")))
}

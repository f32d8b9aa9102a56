//! Reconciles one AgentDeploy.

use k8s_openapi::{
    api::apps::v1::DeploymentStatus, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use kube::{ResourceExt, runtime::events::EventType};
use kynomesh_api::{AgentDeploy, AgentDeployStatus, Candidate, fingerprint, names};
use kynomesh_trust::Credential;
use serde_json::{Value, json};

use super::{
    apply::{Owner, controller_of},
    cached_object::{CachedObject, spec_of, status_of},
    outcome::{Error, Outcome},
};
use crate::{
    gate::GateDecision,
    render::{
        AgentRenderer, CertificateRollout, Rollout, credentials,
        meta::{HASH, Kind, hash_of},
    },
    status::{
        Cause, ObservedDeploy, ObservedPod, current_rollout, deploy_status, find_failure,
        ready_timeout_seconds, rollout_event,
    },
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
    let renderer = AgentRenderer { deploy: &deploy, is_in_set };
    let faults = spec.err().unwrap_or_else(|| {
        deploy.validate_for_cluster().faults.iter().map(ToString::to_string).collect()
    });

    let set = controller_of(owner.object).filter(|_| is_in_set);
    let set = set.map(|set| owner.context.cache.get(Kind::AgentSet, &owner.namespace, &set.name));
    let held = match set.map(|set| set.map(|set| owner.context.gate_decision(&set))) {
        Some(None) if owner.context.config.has_gate() => return Ok(Outcome::Settled),
        Some(Some(GateDecision::Undecided)) => return Ok(Outcome::Settled),
        Some(Some(GateDecision::Held(cause))) => Some(cause),
        _ => None,
    };
    let running = owner.cached(Kind::Deployment, &name);
    let pods = running.as_ref().map(|_| owner.pods(&name, "agent")).unwrap_or_default();
    let is_at_zero = running.as_ref().is_some_and(|it| it.data["kept"]["replicas"] == 0);
    let sleep = owner.route_to_activator(&renderer, &pods, is_at_zero, now).await;
    let replicas = match &sleep {
        _ if held.is_some() => 0,
        Ok(sleep) if sleep.is_asleep => 0,
        _ => renderer.replicas().max(renderer.may_sleep().into()),
    };
    let autoscaler =
        deploy.status.as_ref().and_then(|it| it.autoscaler.clone()).unwrap_or_default();
    let are_marked = owner.mark_cordons(&renderer, &autoscaler, &pods).await;
    if replicas > 0
        && running
            .as_ref()
            .is_some_and(|it| it.data["kept"]["replicas"].as_u64() > Some(replicas.into()))
    {
        owner.set_deletion_costs(&autoscaler, &pods).await;
    }
    let stored = deploy.status.clone().unwrap_or_default();
    let mut candidate = stored.candidate.clone();
    let applied = match faults.is_empty() {
        true => ensure_deployment(owner, &renderer, &pods, replicas).await.map(|(applied, new)| {
            candidate = new;
            applied
        }),
        false => Err(Error::Invalid(faults.join("; "))),
    };
    let deployment = applied.as_ref().ok().cloned().or(running);
    let ready_timeout = ready_timeout_seconds(&deploy.spec.agent.container);
    let pod_failure =
        deployment.as_ref().and_then(|it| find_failure(&status_of(it), &pods, ready_timeout, now));
    let may_time_out = pod_failure.is_none() && pods.iter().any(ObservedPod::may_time_out);

    let is_sleep_changing = sleep.as_ref().is_ok_and(|it| it.is_changing);
    let mut outcome = applied.map(drop).and(sleep.map(drop));
    if faults.is_empty() {
        for object in renderer
            .services()
            .into_iter()
            .chain([renderer.disruption_budget(pod_failure.is_some())])
        {
            outcome = outcome.and(owner.apply(object).await.map(drop));
        }
        let policy = renderer.network_policy();
        outcome = outcome.and(owner.apply_or_delete(Kind::NetworkPolicy, &name, policy).await);
    }
    // Even if the new spec cannot be applied, the pods that are running must still be scaled.
    if outcome.is_err() && (faults.is_empty() || held.is_some()) {
        outcome = outcome.and(owner.scale_only(deployment.as_ref(), replicas).await);
    }

    let selector: Vec<_> =
        renderer.selector().iter().map(|(key, value)| format!("{key}={value}")).collect();
    let kept = deployment.as_ref().map_or(&Value::Null, |it| &it.data["kept"]);
    let running = kept["replicas"].as_u64().and_then(|count| count.try_into().ok());
    let observed = ObservedDeploy {
        generation: owner.object.metadata.generation,
        is_in_set,
        deploy_problem: outcome.as_ref().err().map(Error::condition_state),
        desired: running.filter(|_| !faults.is_empty()).unwrap_or(replicas),
        held,
        selector: Some(selector.join(",")),
        hash: kept["hash"].as_str().map(str::to_owned),
        pods,
        replica_names: owner.replica_names(&name),
        pod_failure,
        rollout: current_rollout(&deploy, candidate.as_ref()),
        candidate,
        verdict: stored.verdict.clone(),
        has_daemon: has_ready_daemon(owner, &renderer),
    };
    // The daemon writes these fields.
    let old = AgentDeployStatus {
        autoscaler: None,
        card: None,
        verdict: None,
        rollout: None,
        halted: None,
        ..stored
    };
    let (status, failure) = deploy_status(&old, observed, &Time(now));
    if owner.update_status(json!(old), json!(status), failure).await?
        && let Some(cause) = rollout_event(&old, &status)
    {
        owner.publish_event(EventType::Normal, cause).await?;
    }
    outcome?;
    Ok(if may_time_out || is_sleep_changing || !are_marked {
        Outcome::Unready
    } else {
        Outcome::Settled
    })
}

fn has_ready_daemon(owner: &Owner, renderer: &AgentRenderer) -> bool {
    let name = renderer.scope().name(names::DAEMON);
    let daemon = owner.context.cache.get(Kind::Deployment, &owner.namespace, &name);
    daemon.is_some_and(|it| status_of::<DeploymentStatus>(&it).ready_replicas > Some(0))
}

async fn ensure_deployment(
    owner: &Owner<'_>,
    renderer: &AgentRenderer<'_>,
    pods: &[ObservedPod],
    replicas: u32,
) -> Result<(CachedObject, Option<Candidate>), Error> {
    let authority = match renderer.is_in_set {
        true => authority_of_set(owner, renderer)?,
        false => owner.ensure_authority(&renderer.scope()).await?,
    };
    owner.ensure_certificate(&credentials::broker_identity(renderer), &authority).await?;
    let serving = owner.ensure_certificate(&credentials::serving(renderer), &authority).await?;

    let (cache, name) = (&owner.context.cache, renderer.deploy.name_any());
    let annotations = |deployment: &String| {
        json!(
            cache
                .get(Kind::Deployment, &owner.namespace, deployment)
                .as_deref()
                .map(ResourceExt::annotations)
        )
    };
    let versions: Vec<_> = pods
        .iter()
        .map(|pod| (pod.annotations[HASH].as_str().unwrap_or_default(), pod.is_ready()))
        .collect();
    let pods: Vec<_> = pods.iter().map(|pod| pod.annotations.clone()).collect();
    let peers: Vec<_> = renderer.peers().iter().map(annotations).collect();
    let own = annotations(&name);
    let certificates = CertificateRollout::new(fingerprint(&serving.cert), &own, &pods, &peers);
    let Rollout { deployment, candidate } =
        renderer.rollout(&owner.context.image, &certificates, replicas, &own, &versions);
    let (before, drifted) = (owner.cached(Kind::Deployment, &name), renderer.drifted_peers(&own));
    // New brokers learn of the retiring ones, which have the conversations, only from the daemon.
    let rolls = before.as_ref().is_some_and(|it| it.data["kept"]["hash"] != *hash_of(&deployment));
    // And with no plan, a version on trial would serve every connection that came to it.
    let is_unheard =
        candidate.as_ref().is_some_and(|it| renderer.deploy.rollout_of(&it.revision).is_none());
    let needs_daemon =
        || owner.is_daemon_starting() || is_unheard && !has_ready_daemon(owner, renderer);
    if rolls && !pods.is_empty() && needs_daemon() {
        return Err(Error::Waiting("the set's daemon, before its pods are replaced".to_owned()));
    }
    let applied = owner.apply(deployment).await?;
    if before.is_some() && !drifted.is_empty() {
        let message = format!(
            "restarting its pods, since the card of {} has changed",
            drifted.join(" and of ")
        );
        owner.publish_event(EventType::Normal, Cause::new("PeerCardChanged", message)).await?;
    }
    Ok((applied, candidate))
}

fn authority_of_set(owner: &Owner, renderer: &AgentRenderer) -> Result<Credential, Error> {
    let name = credentials::authority_name(&renderer.scope());
    let set = controller_of(owner.object).map(|set| &set.uid);
    let secret = owner.context.cache.get(Kind::Secret, &owner.namespace, &name);
    let secret = secret.filter(|secret| controller_of(secret).map(|it| &it.uid) == set);
    let authority = secret.and_then(|secret| credentials::read_credential(&secret.data["kept"]));
    let authority = authority.filter(|it| owner.context.credential_checks.is_authority(it));
    authority.ok_or(Error::Waiting(format!("the set's Secret {name}")))
}

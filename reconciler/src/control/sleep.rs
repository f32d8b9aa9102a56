//! Keeps a set's activator, and leads the Services of its sleeping agents to it.

use std::cmp::Reverse;

use k8s_openapi::{api::apps::v1::DeploymentStatus, jiff::Timestamp};
use kube::ResourceExt;
use kynomesh_api::{AgentDeploy, AgentSet, fingerprint, names};

use super::{apply::Owner, cached_object::status_of, outcome::Error};
use crate::{
    render::{
        self, ActivatorEndpoint, AgentRenderer, credentials,
        meta::{self, Kind, Scope},
    },
    sleep::{self, Availability, SleepFacts, Slices},
    status::ObservedPod,
};

/// What [`Owner::route_to_activator`] has found.
pub(super) struct SleepState {
    pub(super) is_asleep: bool,
    /// Whether that may change with time alone.
    pub(super) is_changing: bool,
}

impl Owner<'_> {
    /// For a set. An agent that may no longer sleep keeps its port for as long as calls are led there.
    pub(super) async fn ensure_activator(
        &self,
        set: &AgentSet,
        deploys: &[AgentDeploy],
        is_held: bool,
    ) -> Result<(), Error> {
        let cached = |kind, name: &str| self.context.cache.get(kind, &self.namespace, name);
        let renderers = deploys.iter().map(|deploy| AgentRenderer { deploy, is_in_set: true });
        let has_slice =
            |it: &AgentRenderer| cached(Kind::EndpointSlice, &it.slice_names()[0]).is_some();
        let mut sleepers: Vec<_> =
            renderers.filter(|it| !is_held && (it.may_sleep() || has_slice(it))).collect();
        sleepers.sort_by_key(|it| &it.deploy.spec.agent.name);
        if sleepers.is_empty() {
            let name = Scope::of_set(set).name(names::ACTIVATOR);
            return self.delete_if_present(Kind::Deployment, &name).await;
        }
        let certificate = |it: &AgentRenderer| {
            let secret = cached(Kind::Secret, &credentials::serving(it).empty_secret.name_any())?;
            Some(credentials::read_credential(&secret.data["kept"])?.cert)
        };
        // An agent's status changes once it has its certificate, and that reconciles the set again.
        let (sleepers, certificates): (Vec<_>, Vec<_>) =
            sleepers.iter().filter_map(|it| Some((it.deploy, certificate(it)?))).unzip();
        if !sleepers.is_empty() {
            let certificates = fingerprint(&certificates);
            self.apply(render::activator(set, &sleepers, Some(&certificates), &self.context.image))
                .await?;
        }
        Ok(())
    }

    /// For an agent. Call it before the Deployment is scaled, so that the activator takes calls
    /// before the last pod stops taking them.
    pub(super) async fn route_to_activator(
        &self,
        renderer: &AgentRenderer<'_>,
        pods: &[ObservedPod],
        is_asleep: bool,
        now: Timestamp,
    ) -> Result<SleepState, Error> {
        let scope = renderer.scope();
        let label = (meta::SET, scope.set.as_deref().unwrap_or_default());
        let mut own_slices =
            self.context.cache.labelled(Kind::EndpointSlice, &self.namespace, label);
        own_slices.retain(|slice| self.owns(slice));
        let has_slices = !own_slices.is_empty();
        let wants_sleep = renderer.may_sleep() && renderer.replicas() == 0;
        if !wants_sleep && !has_slices {
            return Ok(SleepState { is_asleep: false, is_changing: false });
        }
        let endpoint = self.activator_endpoint(renderer, now);
        let [activator, daemon] =
            [names::ACTIVATOR, names::DAEMON].map(|it| self.availability(&scope.name(it), now));
        let (is_asleep, slices) = sleep::decide(SleepFacts {
            wants_sleep,
            is_asleep,
            ready_for: pods.iter().filter_map(|pod| pod.ready_for(now)).max(),
            has_slices,
            has_activator: endpoint.is_some(),
            wakers: activator.min(daemon),
        });
        let wanted = endpoint
            .filter(|_| slices == Slices::Apply)
            .map(|endpoint| renderer.activator_slices(&endpoint));
        let wanted = Vec::from_iter(wanted.into_iter().flatten().flatten());
        own_slices.retain(|own| wanted.iter().all(|it| it["metadata"]["name"] != own.name_any()));
        for slice in wanted {
            self.apply(slice).await?;
        }
        for unwanted in own_slices.iter().filter(|_| slices != Slices::Keep) {
            self.delete(Kind::EndpointSlice, unwanted).await?;
        }
        let is_settled = is_asleep && matches!(activator.min(daemon), Availability::Up(_));
        Ok(SleepState { is_asleep, is_changing: !is_settled })
    }

    /// That of the newest ready pod which has a port for this agent.
    fn activator_endpoint(
        &self,
        renderer: &AgentRenderer,
        now: Timestamp,
    ) -> Option<ActivatorEndpoint> {
        let pods = self.pods(&renderer.scope().name(names::ACTIVATOR), names::ACTIVATOR);
        let endpoint = |pod: &ObservedPod| {
            let endpoint = ActivatorEndpoint {
                ip: pod.status.pod_ip.as_ref()?.parse().ok()?,
                port: renderer.activator_port(&pod.annotations)?,
                pod: pod.name.clone(),
                uid: pod.uid.clone(),
                node: pod.node.clone(),
            };
            Some((pod.ready_for(now)?, endpoint))
        };
        let endpoints = pods.iter().filter_map(endpoint);
        endpoints.min_by_key(|(ready_for, it)| (*ready_for, it.ip)).map(|(_, endpoint)| endpoint)
    }

    fn availability(&self, deployment: &str, now: Timestamp) -> Availability {
        let deployment = self.context.cache.get(Kind::Deployment, &self.namespace, deployment);
        let status: DeploymentStatus = deployment.map(|it| status_of(&it)).unwrap_or_default();
        let condition = status.conditions.into_iter().flatten().find(|it| it.type_ == "Available");
        let since = condition.as_ref().and_then(|it| it.last_transition_time.as_ref());
        let seconds = since.map_or(i64::MAX, |it| now.as_second() - it.0.as_second());
        match condition {
            Some(it) if it.status == "True" => Availability::Up(seconds),
            _ => Availability::Down(Reverse(seconds)),
        }
    }
}

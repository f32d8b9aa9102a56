//! The full list of objects for a set or an AgentDeploy, and the set's ingress and AgentDeploys.

use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::ResourceExt;
use kynomesh_api::{AgentDeploy, AgentSet, names};
use serde_json::{Value, json};

use super::{
    activator::activator,
    agent::{self, AgentRenderer},
    build::build,
    container::Image,
    credentials,
    daemon::daemon,
    deployment::{CertificateRollout, DeploymentPlan},
    journal::JournalRenderer,
    meta::{self, Scope},
    network_policy::set_policies,
};

/// Everything that a set becomes. Secrets are empty.
pub fn render_set(set: &AgentSet, image: &Image) -> Vec<Value> {
    let scope = Scope::of_set(set);
    let mut objects = empty_authority_objects(&scope);
    objects.extend([ingress(&scope), json!(credentials::daemon_identity(&scope).empty_secret)]);
    objects.extend(daemon(set, image, 1));
    if set.spec.journal().is_enabled() {
        objects.extend(JournalRenderer::new(set).objects(image));
    }
    objects.extend(set_policies(set).into_iter().filter_map(|(_, policy)| policy));
    let deploys = set.deploys();
    let sleepers: Vec<_> = deploys.iter().filter(|it| it.spec.agent.may_sleep()).collect();
    objects.extend((!sleepers.is_empty()).then(|| activator(set, &sleepers, None, image)));
    for deploy in &deploys {
        objects.push(agent_deploy(&scope, deploy));
        objects.extend(agent_objects(&AgentRenderer { deploy, is_in_set: true }, image));
    }
    objects
}

/// Everything that an AgentDeploy with no set becomes. Secrets are empty.
pub fn render_deploy(deploy: &AgentDeploy, image: &Image) -> Vec<Value> {
    let renderer = AgentRenderer { deploy, is_in_set: false };
    [empty_authority_objects(&renderer.scope()), agent_objects(&renderer, image)].concat()
}

fn empty_authority_objects(scope: &Scope) -> Vec<Value> {
    vec![json!(credentials::empty_authority_secret(scope)), credentials::ca_config_map(scope, None)]
}

fn agent_objects(renderer: &AgentRenderer, image: &Image) -> Vec<Value> {
    let secrets = [credentials::serving(renderer), credentials::broker_identity(renderer)];
    let plan = DeploymentPlan { replicas: renderer.replicas(), ..DeploymentPlan::default() };
    let certificates = CertificateRollout::default();
    let (template, _) = renderer.pod_template(image, &certificates);
    let rest =
        [renderer.deployment(template, &certificates, plan), renderer.disruption_budget(false)];
    [secrets.map(|it| json!(it.empty_secret)), renderer.services(), rest]
        .into_iter()
        .flatten()
        .chain(renderer.network_policy())
        .collect()
}

/// `spec.replicas` is left out, since it belongs to the daemon, an HPA or the user.
pub(crate) fn agent_deploy(scope: &Scope, deploy: &AgentDeploy) -> Value {
    let labels = scope.labels(&[(meta::AGENT, &deploy.spec.agent.name)]);
    scope.object(&deploy.name_any(), labels, deploy.clone())
}

pub(crate) fn ingress(scope: &Scope) -> Value {
    let selector = scope.labels(&[(meta::COMPONENT, "agent"), (meta::ENTRY, "true")]);
    let spec = build!(ServiceSpec { selector, ports: vec![agent::traffic_port()] });
    let labels = scope.labels(&[(meta::MANAGED_BY, meta::SET_CONTROLLER)]);
    scope.object(&scope.name(names::INGRESS), labels, build!(Service { spec }))
}

//! A set's daemon, with a Role that covers its own AgentDeploys and its own state.

use k8s_openapi::api::{apps::v1::*, core::v1::*, rbac::v1::*};
use kube::{ResourceExt, api::ObjectMeta};
use kynomesh_api::{AgentSet, names};
use kynomesh_proto::ports;
use serde_json::Value;

use super::{
    agent::service_port,
    build::build,
    container::{
        Image, ProbeTiming, http_probe, mount, pod_name, port, system_container, variable,
    },
    credentials,
    meta::{self, Scope},
    pod::{self, IDENTITY, LIVENESS},
};

const READINESS: ProbeTiming = ProbeTiming { delay: 0, period: 5, timeout: 2, failures: 3 };
/// The daemon has nothing to drain, so it needs only a short grace period.
const GRACE_SECONDS: u32 = 30;

/// The daemon's objects, in the order in which to apply them. The last is the Deployment.
pub(crate) fn daemon(set: &AgentSet, image: &Image, replicas: u32) -> Vec<Value> {
    let scope = Scope::of_set(set);
    let name = &*scope.name(names::DAEMON);
    let labels = scope.labels(&[
        (meta::NAME, name),
        (meta::COMPONENT, names::DAEMON),
        (meta::MANAGED_BY, meta::SET_CONTROLLER),
    ]);
    let account = set.daemon_account().map_or(name, String::as_str);

    let deploys: Vec<_> = set.deploys().iter().map(ResourceExt::name_any).collect();
    let rules = vec![
        rule(names::GROUP, &["agentdeploys"], &deploys, &["get", "list", "watch"]),
        rule(names::GROUP, &["agentdeploys/scale", "agentdeploys/status"], &deploys, &["patch"]),
        rule("", &["configmaps"], &[name.to_owned()], &["get", "patch"]),
    ];
    let role_ref = build!(RoleRef { api_group: "rbac.authorization.k8s.io", kind: "Role", name });
    let subjects = vec![build!(Subject {
        kind: "ServiceAccount",
        name: account,
        namespace: &*scope.namespace
    })];

    let ports = [("api", ports::DAEMON), ("metrics", ports::DAEMON_METRICS)];
    let mut agents: Vec<_> = set.spec.agents.iter().map(|agent| agent.name.as_str()).collect();
    agents.sort_unstable();
    let variables = [("NAMESPACE", &scope.namespace), ("KYNOMESH_AGENTSET_NAME", &scope.prefix)];
    let mut args = vec![
        "daemon".to_owned(),
        format!("--agents={}", agents.join(",")),
        format!("--listen=:{}", ports::DAEMON),
        format!("--metrics-listen=:{}", ports::DAEMON_METRICS),
        format!("--identity-dir={}", IDENTITY.1),
    ];
    if set.spec.journal().is_enabled() {
        args.push(format!("--journal={}", scope.journal_address()));
    }
    let ours = build!(Container {
        name: names::DAEMON,
        args,
        env: [&variables.map(variable)[..], &[pod_name()]].concat(),
        ports: ports.map(port).to_vec(),
        volume_mounts: vec![mount(IDENTITY)],
        readiness_probe: http_probe("/healthz", ports::DAEMON, READINESS),
        liveness_probe: http_probe("/healthz", ports::DAEMON, LIVENESS),
    });
    let mut template = set.spec.templates.clone().and_then(|it| it.daemon).unwrap_or_default();
    template.pod.service_account_name = Some(account.to_owned());
    template.pod.automount_service_account_token.get_or_insert(true);
    let grace = template.pod.termination_grace_period_seconds.unwrap_or(GRACE_SECONDS);
    let pod = build!(PodSpec {
        containers: vec![system_container(ours, template.container.as_ref(), image, &template.pod)],
        volumes: vec![credentials::daemon_identity(&scope).volume(IDENTITY.0)],
        termination_grace_period_seconds: grace,
    });
    let deployment = build!(DeploymentSpec {
        replicas,
        selector: meta::matching(labels.clone()),
        // Two daemons at once would each get reports from only some of the brokers.
        strategy: build!(DeploymentStrategy { type_: "Recreate" }),
        template: pod::template(template.pod, build!(ObjectMeta { labels: labels.clone() }), pod).0,
    });
    let service =
        build!(ServiceSpec { selector: labels.clone(), ports: ports.map(service_port).to_vec() });
    vec![
        // For the saved state. The daemon writes the data.
        scope.object(name, labels.clone(), ConfigMap::default()),
        scope.object(name, labels.clone(), ServiceAccount::default()),
        scope.object(name, labels.clone(), build!(Role { rules })),
        scope.object(name, labels.clone(), build!(RoleBinding { role_ref, subjects })),
        scope.object(name, labels.clone(), build!(Service { spec: service })),
        scope.object(name, labels, build!(Deployment { spec: deployment })),
    ]
}

fn rule(group: &str, resources: &[&str], names: &[String], verbs: &[&str]) -> PolicyRule {
    let owned = |texts: &[&str]| Vec::from_iter(texts.iter().map(|&text| text.to_owned()));
    build!(PolicyRule {
        api_groups: owned(&[group]),
        resources: owned(resources),
        resource_names: names.to_vec(),
        verbs: owned(verbs),
    })
}

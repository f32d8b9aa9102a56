//! A set's daemon, with a Role that covers its own AgentDeploys and its own state.

use kube::ResourceExt;
use kynomesh_api::{AgentSet, names};
use kynomesh_proto::ports;
use serde_json::{Value, json};

use super::{
    container::{Image, ProbeTiming, SystemContainer, http_probe, mount, pod_name, variable},
    credentials,
    meta::{self, Kind, Scope},
    pod::{self, IDENTITY, LIVENESS},
};

const READINESS: ProbeTiming = ProbeTiming { delay: 0, period: 5, timeout: 2, failures: 3 };
/// The daemon has nothing to drain, so it needs only a short grace period.
const GRACE_SECONDS: u32 = 30;

/// The daemon's objects, in the order in which to apply them. The last is the Deployment.
pub(crate) fn daemon(set: &AgentSet, image: &Image, replicas: u32) -> Vec<Value> {
    let scope = Scope::of_set(set);
    let name = scope.name(names::DAEMON);
    let labels = scope.labels(json!({
        meta::NAME: name, meta::COMPONENT: names::DAEMON, meta::MANAGED_BY: meta::SET_CONTROLLER,
    }));
    let object = |kind, rest| scope.object(kind, &name, labels.clone(), rest);
    let template = set.spec.templates.clone().and_then(|it| it.daemon).unwrap_or_default();
    let account = set.daemon_account().unwrap_or(&name);

    let deploys: Vec<_> = set.deploys().iter().map(ResourceExt::name_any).collect();
    let rule = |group, resources: &[&str], names: &[String], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": verbs});
    let rules = [
        rule(names::GROUP, &["agentdeploys"], &deploys, &["get", "list", "watch"]),
        rule(names::GROUP, &["agentdeploys/scale", "agentdeploys/status"], &deploys, &["patch"]),
        rule("", &["configmaps"], std::slice::from_ref(&name), &["get", "patch"]),
    ];
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": scope.namespace}],
    });

    let ports = [("api", ports::DAEMON), ("metrics", ports::DAEMON_METRICS)];
    let mut agents: Vec<_> = set.spec.agents.iter().map(|agent| agent.name.as_str()).collect();
    agents.sort_unstable();
    let container = SystemContainer {
        name: names::DAEMON,
        args: vec![
            "daemon".to_owned(),
            format!("--agents={}", agents.join(",")),
            format!("--listen=:{}", ports::DAEMON),
            format!("--metrics-listen=:{}", ports::DAEMON_METRICS),
            format!("--identity-dir={}", IDENTITY.1),
        ],
        template: template.container.as_ref(),
        rest: json!({
            "ports": ports.map(|(name, port)| json!({"name": name, "containerPort": port})),
            "volumeMounts": [mount(IDENTITY.0, IDENTITY.1)],
            "readinessProbe": http_probe("/healthz", ports::DAEMON, READINESS),
            "livenessProbe": http_probe("/healthz", ports::DAEMON, LIVENESS),
        }),
    };
    let variables = [("NAMESPACE", &scope.namespace), ("KYNOMESH_AGENTSET_NAME", &scope.prefix)];
    let variables = [&variables.map(variable)[..], &[pod_name()]].concat();
    let pod = json!({
        "containers": [container.render(image, &template.pod, &variables)],
        "volumes": [credentials::daemon_identity(&scope).volume(IDENTITY.0)],
        "serviceAccountName": account,
        "automountServiceAccountToken": template.pod.automount_service_account_token.unwrap_or(true),
        "terminationGracePeriodSeconds": template.pod.termination_grace_period_seconds.unwrap_or(GRACE_SECONDS),
    });
    let deployment = json!({
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        // Two daemons at once would each get reports from only some of the brokers.
        "strategy": {"type": "Recreate"},
        "template": pod::template(&template.pod, json!({"labels": labels}), pod),
    });
    let ports = ports.map(|(name, port)| json!({"name": name, "port": port, "targetPort": name}));
    vec![
        // For the saved state. The daemon writes the data.
        object(Kind::ConfigMap, json!({})),
        object(Kind::ServiceAccount, json!({})),
        object(Kind::Role, json!({"rules": rules})),
        object(Kind::RoleBinding, binding),
        object(Kind::Service, json!({"spec": {"selector": labels, "ports": ports}})),
        object(Kind::Deployment, json!({"spec": deployment})),
    ]
}

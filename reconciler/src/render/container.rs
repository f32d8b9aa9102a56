//! Parts of container specs, and the containers that kynomesh adds to a pod.

use k8s_openapi::api::core::v1::EnvVar;
use kynomesh_api::{ContainerTemplate, PodTemplate};
use serde_json::{Value, json};

use super::json::overlay;

pub(super) const BINARY: &str = "/bin/kynomesh";
/// The user and group ID, unless the pod sets its own.
const NON_ROOT_ID: i64 = 65532;

/// The image of the containers that kynomesh adds. It has the binary at `/bin/kynomesh`.
#[derive(Clone, Debug)]
pub struct Image {
    /// Its reference.
    pub name: String,
    /// The default for those containers' `imagePullPolicy`.
    pub pull_policy: Option<String>,
}

/// A container that runs kynomesh itself: the broker, the daemon or `init-peers`.
pub(super) struct SystemContainer<'a> {
    pub(super) name: &'a str,
    pub(super) args: Vec<String>,
    pub(super) template: Option<&'a ContainerTemplate>,
    /// Its other fields.
    pub(super) rest: Value,
}

impl SystemContainer<'_> {
    /// The result meets the `restricted` Pod Security Standard, unless the template overrides that.
    pub(super) fn render(self, image: &Image, pod: &PodTemplate, variables: &[Value]) -> Value {
        let template = self.template.cloned().unwrap_or_default();
        let pod_security = pod.security_context.clone().unwrap_or_default();
        let own_user = template.security_context.as_ref().and_then(|it| it.run_as_user);
        let own = json!(template.security_context);
        let mut added = own["capabilities"]["add"].as_array().into_iter().flatten();
        // The API server refuses these settings together with `allowPrivilegeEscalation: false`.
        let escalates = own["privileged"] == true || added.any(|it| it == "CAP_SYS_ADMIN");
        let security = json!({
            "runAsNonRoot": own_user != Some(0),
            "runAsUser": pod_security.run_as_user.filter(|user| *user != 0).unwrap_or(NON_ROOT_ID),
            "runAsGroup": pod_security.run_as_group.unwrap_or(NON_ROOT_ID),
            "allowPrivilegeEscalation": escalates,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": pod_security.seccomp_profile.is_none().then(|| json!({"type": "RuntimeDefault"})),
        });
        // Request nothing that the user has limited. A request above the limit would be refused,
        // and Kubernetes uses a lone limit as the request.
        let limits =
            template.resources.as_ref().and_then(|it| it.limits.clone()).unwrap_or_default();
        let requests = [("cpu", "10m"), ("memory", "32Mi")].into_iter();
        let requests: Value = requests.filter(|(name, _)| !limits.contains_key(*name)).collect();
        let defaults = json!({
            "name": self.name,
            "image": image.name,
            "imagePullPolicy": image.pull_policy,
            "command": [BINARY],
            "args": self.args,
            "securityContext": security,
            "resources": {"requests": requests},
            // This puts the cause of a failed start in the pod's status.
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let env = json!({"env": environment(variables, &template.env)});
        [self.rest, json!(template), env].into_iter().fold(defaults, overlay)
    }
}

/// Merges our variables with the user's. Ours come first, so that the user's can refer to them.
/// Server-side apply allows no duplicate names, so ours win, and among the user's the last wins.
pub(super) fn environment(ours: &[Value], user_variables: &Option<Vec<EnvVar>>) -> Vec<Value> {
    let user_variables = user_variables.as_deref().unwrap_or_default();
    let is_kept = |(at, variable): &(usize, &EnvVar)| {
        ours.iter().all(|own| own["name"] != *variable.name)
            && user_variables[at + 1..].iter().all(|later| later.name != variable.name)
    };
    let user_variables =
        user_variables.iter().enumerate().filter(is_kept).map(|(_, variable)| json!(variable));
    ours.iter().cloned().chain(user_variables).collect()
}

pub(super) fn variable((name, value): (impl AsRef<str>, impl AsRef<str>)) -> Value {
    json!({"name": name.as_ref(), "value": escape_expansion(value.as_ref())})
}

pub(super) fn pod_name() -> Value {
    field_variable("POD_NAME", "metadata.name")
}

pub(super) fn field_variable(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

/// Keeps the kubelet from expanding `$(NAME)` in an argument or a value.
pub(super) fn escape_expansion(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path})
}

/// A probe's times, in seconds, and the failures that it allows.
#[derive(Clone, Copy)]
pub(crate) struct ProbeTiming {
    pub(crate) delay: i32,
    pub(crate) period: i32,
    pub(super) timeout: i32,
    pub(super) failures: i32,
}

/// The probe uses TLS, which the port accepts whether or not it refuses plaintext.
pub(super) fn http_probe(
    path: &str,
    port: u16,
    ProbeTiming { delay, period, timeout, failures }: ProbeTiming,
) -> Value {
    json!({
        "httpGet": {"path": path, "port": port, "scheme": "HTTPS"},
        "initialDelaySeconds": delay,
        "periodSeconds": period,
        "timeoutSeconds": timeout,
        "failureThreshold": failures,
    })
}

//! What containers have in common, and the runtime's own.

use k8s_openapi::api::core::v1::EnvVar;
use kynomesh_api::{ContainerTemplate, PodTemplate};
use serde_json::{Value, json};

use super::{Image, overlay};

pub(super) const BINARY: &str = "/bin/kynomesh";
/// The user and the group, unless the pod names its own.
const NOBODY: i64 = 65532;

/// One of the runtime's own containers.
pub(super) struct Own<'a> {
    pub(super) name: &'a str,
    pub(super) args: Vec<String>,
    pub(super) template: Option<&'a ContainerTemplate>,
    /// Its other fields.
    pub(super) rest: Value,
}

impl Own<'_> {
    /// It passes the `restricted` Pod Security Standard, unless its template says otherwise.
    pub(super) fn render(self, image: &Image, pod: &PodTemplate, variables: &[Value]) -> Value {
        let template = self.template.cloned().unwrap_or_default();
        let of_pod = pod.security_context.clone().unwrap_or_default();
        let own_user = template.security_context.as_ref().and_then(|it| it.run_as_user);
        let own = json!(template.security_context);
        let mut added = own["capabilities"]["add"].as_array().into_iter().flatten();
        // The API server refuses these together with the ban.
        let escalates = own["privileged"] == true || added.any(|it| it == "CAP_SYS_ADMIN");
        let security = json!({
            "runAsNonRoot": own_user != Some(0),
            "runAsUser": of_pod.run_as_user.filter(|user| *user != 0).unwrap_or(NOBODY),
            "runAsGroup": of_pod.run_as_group.unwrap_or(NOBODY),
            "allowPrivilegeEscalation": escalates,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": of_pod.seccomp_profile.is_none().then(|| json!({"type": "RuntimeDefault"})),
        });
        // A request above the user's limit would be refused, and a limit alone is the request too.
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
            // So that the cause of a failed start shows in the status.
            "terminationMessagePolicy": "FallbackToLogsOnError",
        });
        let env = json!({"env": environment(variables, &template.env)});
        [self.rest, json!(template), env].into_iter().fold(defaults, overlay)
    }
}

/// `ours` come first, so that the user's can refer to them. Applying allows no name twice, so ours
/// win, and otherwise the last does.
pub(super) fn environment(ours: &[Value], users: &Option<Vec<EnvVar>>) -> Vec<Value> {
    let users = users.as_deref().unwrap_or_default();
    let is_kept = |(at, variable): &(usize, &EnvVar)| {
        ours.iter().all(|own| own["name"] != *variable.name)
            && users[at + 1..].iter().all(|later| later.name != variable.name)
    };
    let users = users.iter().enumerate().filter(is_kept).map(|(_, variable)| json!(variable));
    ours.iter().cloned().chain(users).collect()
}

pub(super) fn variable((name, value): (impl AsRef<str>, impl AsRef<str>)) -> Value {
    json!({"name": name.as_ref(), "value": literal(value.as_ref())})
}

pub(super) fn pod_name() -> Value {
    of_pod("POD_NAME", "metadata.name")
}

pub(super) fn of_pod(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

/// Keeps the kubelet from expanding `$(NAME)` in an argument or a value.
pub(super) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn mount(volume: &str, path: &str) -> Value {
    json!({"name": volume, "mountPath": path})
}

/// Over TLS, which the port takes whether or not it is told to refuse plaintext.
/// A probe's times, in seconds, and the failures that it allows.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) delay: i32,
    pub(crate) period: i32,
    pub(super) timeout: i32,
    pub(super) failures: i32,
}

pub(super) fn http_probe(
    path: &str,
    port: u16,
    Pace { delay, period, timeout, failures }: Pace,
) -> Value {
    json!({
        "httpGet": {"path": path, "port": port, "scheme": "HTTPS"},
        "initialDelaySeconds": delay,
        "periodSeconds": period,
        "timeoutSeconds": timeout,
        "failureThreshold": failures,
    })
}

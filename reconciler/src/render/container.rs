//! Parts of container specs, and the containers that kynomesh adds to a pod.

use k8s_openapi::{
    DeepMerge,
    api::core::v1::*,
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use kynomesh_api::{ContainerTemplate, PodTemplate};

use super::build::build;

pub(super) const BINARY: &str = "/bin/kynomesh";
/// The image's user and group.
const NON_ROOT_ID: i64 = 65532;

/// The image of the containers that kynomesh adds. It has the binary at `/bin/kynomesh`.
#[derive(Clone, Debug)]
pub struct Image {
    /// Its reference.
    pub name: String,
    /// The default for those containers' `imagePullPolicy`.
    pub pull_policy: Option<String>,
    /// The group that owns the journal's volume. Absent on OpenShift, which refuses all but its own.
    pub volume_group: Option<i64>,
}

impl Image {
    /// With Kubernetes' own pull policy, for a cluster that assigns no groups.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), pull_policy: None, volume_group: Some(NON_ROOT_ID) }
    }
}

/// Completes a container that runs kynomesh itself, such as the broker. The result meets the
/// `restricted` Pod Security Standard, unless the template overrides that.
pub(super) fn system_container(
    ours: Container,
    template: Option<&ContainerTemplate>,
    image: &Image,
    pod: &PodTemplate,
) -> Container {
    let template = template.cloned().unwrap_or_default();
    // Request nothing that the user has limited. A request above the limit would be refused,
    // and Kubernetes uses a lone limit as the request.
    let mut resources = template.resources.unwrap_or_default();
    let requests = resources.requests.get_or_insert_default();
    for (name, amount) in [("cpu", "10m"), ("memory", "32Mi")] {
        if resources.limits.as_ref().is_none_or(|limits| !limits.contains_key(name)) {
            requests.entry(name.into()).or_insert(Quantity(amount.into()));
        }
    }
    build!(Container {
        image: image.name.clone(),
        image_pull_policy: template.image_pull_policy.or(image.pull_policy.clone()),
        command: vec![BINARY.to_owned()],
        env: environment(ours.env.as_deref().unwrap_or_default(), &template.env),
        env_from: template.env_from,
        resources,
        security_context: restricted(template.security_context.unwrap_or_default(), pod),
        // This puts the cause of a failed start in the pod's status.
        termination_message_policy: "FallbackToLogsOnError",
        ..ours
    })
}

fn restricted(own: SecurityContext, pod: &PodTemplate) -> SecurityContext {
    let pod = pod.security_context.clone().unwrap_or_default();
    let mut added = own.capabilities.iter().flat_map(|it| &it.add).flatten();
    // The API server refuses these settings together with `allowPrivilegeEscalation: false`.
    let escalates = own.privileged == Some(true) || added.any(|it| it == "CAP_SYS_ADMIN");
    let seccomp = build!(SeccompProfile { type_: "RuntimeDefault" });
    // OpenShift assigns the user, and refuses a pod that names another. Elsewhere the image's holds.
    let names_user = own.run_as_user.or(pod.run_as_user).is_some();
    let mut security = build!(SecurityContext {
        run_as_non_root: own.run_as_user != Some(0),
        run_as_user: (pod.run_as_user == Some(0)).then_some(NON_ROOT_ID),
        run_as_group: pod.run_as_group.or(names_user.then_some(NON_ROOT_ID)),
        allow_privilege_escalation: escalates,
        read_only_root_filesystem: true,
        capabilities: build!(Capabilities { drop: vec!["ALL".to_owned()] }),
        seccomp_profile: pod.seccomp_profile.is_none().then_some(seccomp),
    });
    security.merge_from(own);
    security
}

/// Merges our variables with the user's. Ours come first, so that the user's can refer to them.
/// Server-side apply allows no duplicate names, so ours win, and among the user's the last wins.
pub(super) fn environment(ours: &[EnvVar], users: &Option<Vec<EnvVar>>) -> Vec<EnvVar> {
    let users = users.as_deref().unwrap_or_default();
    let is_kept = |&(at, variable): &(usize, &EnvVar)| {
        ours.iter().chain(&users[at + 1..]).all(|other| other.name != variable.name)
    };
    let users = users.iter().enumerate().filter(is_kept).map(|(_, variable)| variable);
    ours.iter().chain(users).cloned().collect()
}

pub(super) fn variable((name, value): (impl AsRef<str>, impl AsRef<str>)) -> EnvVar {
    build!(EnvVar { name: name.as_ref(), value: escape_expansion(value.as_ref()) })
}

pub(super) fn pod_name() -> EnvVar {
    field_variable("POD_NAME", "metadata.name")
}

pub(super) fn field_variable(name: &str, field_path: &str) -> EnvVar {
    let field_ref = build!(ObjectFieldSelector { field_path });
    build!(EnvVar { name, value_from: build!(EnvVarSource { field_ref }) })
}

/// Keeps the kubelet from expanding `$(NAME)` in an argument or a value.
pub(super) fn escape_expansion(text: &str) -> String {
    text.replace('$', "$$")
}

pub(super) fn mount((name, mount_path): (&str, &str)) -> VolumeMount {
    build!(VolumeMount { name, mount_path })
}

pub(super) fn port((name, container_port): (&str, u16)) -> ContainerPort {
    build!(ContainerPort { name, container_port })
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
pub(super) fn http_probe(path: &str, port: u16, timing: ProbeTiming) -> Probe {
    probe("HTTPS", path, port, timing)
}

pub(super) fn plain_http_probe(path: &str, port: u16, timing: ProbeTiming) -> Probe {
    probe("HTTP", path, port, timing)
}

fn probe(scheme: &str, path: &str, port: u16, timing: ProbeTiming) -> Probe {
    let port = IntOrString::Int(port.into());
    build!(Probe {
        http_get: build!(HTTPGetAction { path, port, scheme }),
        initial_delay_seconds: timing.delay,
        period_seconds: timing.period,
        timeout_seconds: timing.timeout,
        failure_threshold: timing.failures,
    })
}

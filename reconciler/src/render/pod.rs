//! An agent's pod. The broker is its only main container, and the agent is a sidecar, so Kubernetes
//! stops the agent only after the broker has drained.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, EnvVar};
use kynomesh_api::{Agent, PodTemplate, fingerprint, names};
use kynomesh_proto::{
    ports,
    sdk::{self, RUN_DIRECTORY},
    topology::Topology,
};
use kynomesh_trust::{CA_FILE, CERT_FILE, KEY_FILE};
use serde_json::{Value, json};

use super::{
    agent::AgentRenderer,
    container::{
        BINARY, Image, ProbeTiming, SystemContainer, environment, escape_expansion, field_variable,
        http_probe, mount, pod_name, variable,
    },
    credentials,
    json::{overlay, without_nulls},
    meta,
};

/// The volumes that kynomesh adds, and where its own containers mount them.
const RUN: (&str, &str) = ("kynomesh-run", "/var/run/kynomesh-volume");
const CONTROL: (&str, &str) = ("kynomesh-control", "/var/run/kynomesh-control");
const CA: (&str, &str) = ("kynomesh-ca", "/etc/kynomesh/ca");
const SERVING: (&str, &str) = ("kynomesh-tls", "/etc/kynomesh/tls");
const API_KEYS: (&str, &str) = ("kynomesh-api-keys", "/etc/kynomesh/api-keys");
pub(super) const IDENTITY: (&str, &str) = ("kynomesh-identity", "/etc/kynomesh/identity");
/// `init-peers` creates this in the run volume, because the mode of the volume's root cannot be
/// set.
const RUN_SUBDIRECTORY: &str = "run";

pub(crate) const READINESS: ProbeTiming =
    ProbeTiming { delay: 1, period: 10, timeout: 2, failures: 3 };
pub(crate) const LIVENESS: ProbeTiming =
    ProbeTiming { delay: 30, period: 15, timeout: 3, failures: 6 };

/// A pod template: the user's settings, overridden by ours, and annotated with its fingerprint.
pub(super) fn template(pod: &PodTemplate, metadata: Value, spec: Value) -> Value {
    let user_settings =
        PodTemplate { metadata: None, termination_grace_period_seconds: None, ..pod.clone() };
    let template = without_nulls(json!({
        "metadata": overlay(json!(pod.metadata.clone().unwrap_or_default()), metadata),
        "spec": overlay(json!(user_settings), spec),
    }));
    let hash = json!({"metadata": {"annotations": {meta::HASH: fingerprint(&template)}}});
    overlay(template, hash)
}

pub(super) fn spec(renderer: &AgentRenderer, image: &Image) -> Value {
    let (agent, (topology, peer_flags)) = (&renderer.deploy.spec.agent, renderer.topology());
    let mut variables: Vec<_> = renderer.deploy.variables().into_iter().map(variable).collect();
    variables.push(pod_name());
    let extra_container = |container: &Container, rest| {
        user_container(json!(container), &container.env, &variables, rest)
    };
    let sidecar = json!({"restartPolicy": "Always"});

    let mut init = vec![init_peers(agent, &topology, image, &variables)];
    init.extend(agent.init_containers.iter().flatten().map(|it| extra_container(it, json!({}))));
    init.extend(agent.sidecars.iter().flatten().map(|it| extra_container(it, sidecar.clone())));
    init.push(overlay(agent_container(agent, &topology, &variables), sidecar));

    let in_memory = json!({"medium": "Memory"});
    let mut volumes = vec![
        json!({"name": RUN.0, "emptyDir": in_memory}),
        json!({"name": CONTROL.0, "emptyDir": in_memory}),
        json!({"name": CA.0, "configMap": {"name": credentials::authority_name(&renderer.scope())}}),
        credentials::serving(renderer).volume(SERVING.0),
        credentials::broker_identity(renderer).volume(IDENTITY.0),
    ];
    volumes.extend(api_keys_secret(renderer).map(|secret| api_keys_volume(API_KEYS.0, secret)));
    volumes.extend(agent.volumes.iter().flatten().map(|volume| json!(volume)));
    json!({
        "initContainers": init,
        "containers": [broker(renderer, peer_flags, image, &variables)],
        "volumes": volumes,
        // The pod is Terminating while it retires, and then while it drains.
        "terminationGracePeriodSeconds": agent.hold_seconds(renderer.is_in_set).saturating_add(agent.pod.grace_seconds()),
    })
}

/// If the Secret is missing, the pod starts all the same, and its broker says so and is unready.
pub(super) fn api_keys_volume(name: &str, secret: &str) -> Value {
    json!({"name": name, "secret": {"secretName": secret, "optional": true}})
}

fn run_directory() -> Value {
    overlay(mount(RUN.0, RUN_DIRECTORY), json!({"subPath": RUN_SUBDIRECTORY}))
}

/// One of the user's containers, with our variables and the run directory.
fn user_container(
    container: Value,
    env: &Option<Vec<EnvVar>>,
    variables: &[Value],
    rest: Value,
) -> Value {
    let own_mounts = container["volumeMounts"].as_array().into_iter().flatten().cloned();
    let mounts: Vec<_> = [run_directory()].into_iter().chain(own_mounts).collect();
    let added = json!({"env": environment(variables, env), "volumeMounts": mounts});
    [added, rest].into_iter().fold(container, overlay)
}

fn agent_container(agent: &Agent, topology: &Topology, variables: &[Value]) -> Value {
    let container = &agent.container;
    let ports =
        [(sdk::PORT_VARIABLE, names::A2A_PORT), (sdk::GRPC_PORT_VARIABLE, names::A2A_GRPC_PORT)];
    let ports = ports
        .into_iter()
        .filter_map(|(name, port)| Some((name, container.port(port)?.to_string())));
    let mut variables = variables.to_vec();
    variables.extend(ports.map(variable).chain(topology.variables().map(variable)));
    variables.push(variable((
        sdk::TOPOLOGY_VARIABLE,
        format!("{RUN_DIRECTORY}/{}", sdk::TOPOLOGY_FILE),
    )));

    let probe =
        |path, defaults, own| overlay(http_probe(path, ports::BROKER_ADMIN, defaults), json!(own));
    // A startup probe would keep the broker from ever starting, since the agent's probes go through
    // the broker. So its time becomes the liveness probe's initial delay.
    let delay =
        container.liveness_probe.and_then(|it| it.initial_delay_seconds).unwrap_or(LIVENESS.delay);
    let delay = json!({"initialDelaySeconds": delay.max(container.startup_seconds())});
    let rest = json!({
        "name": names::AGENT_CONTAINER,
        "readinessProbe": probe("/readyz", READINESS, container.readiness_probe),
        "livenessProbe": overlay(probe("/livez", LIVENESS, container.liveness_probe), delay),
    });
    // One port may serve both HTTP and gRPC, but server-side apply allows no duplicate numbers.
    let (mut ports, mut numbers) = (container.ports.clone(), BTreeSet::new());
    if let Some(ports) = &mut ports {
        ports.retain(|it| {
            numbers.insert((it.container_port, it.protocol.clone().filter(|it| it != "TCP")))
        });
    }
    let fields = json!(kynomesh_api::Container { startup_probe: None, ports, ..container.clone() });
    user_container(fields, &container.settings.env, &variables, rest)
}

fn init_peers(agent: &Agent, topology: &Topology, image: &Image, variables: &[Value]) -> Value {
    // It runs with the broker's group, so that the directory it creates has that group.
    let mut template = agent.init_container.clone().unwrap_or_default();
    let security = template.security_context.get_or_insert_default();
    let of_broker =
        agent.broker_container.as_ref().and_then(|it| it.security_context.as_ref()?.run_as_group);
    security.run_as_group = security.run_as_group.or(of_broker);
    let args = vec![
        "init-peers".to_owned(),
        format!("--run-dir={}/{RUN_SUBDIRECTORY}", RUN.1),
        format!("--ca={}/{CA_FILE}", CA.1),
        format!("--topology={}", escape_expansion(&json!(topology).to_string())),
    ];
    let rest = json!({"volumeMounts": [mount(RUN.0, RUN.1), mount(CA.0, CA.1)]});
    SystemContainer { name: names::INIT_CONTAINER, args, template: Some(&template), rest }
        .render(image, &agent.pod, variables)
}

fn api_keys_secret<'a>(renderer: &AgentRenderer<'a>) -> Option<&'a str> {
    renderer.deploy.spec.security.as_ref()?.rules.api_keys_secret()
}

fn broker(
    renderer: &AgentRenderer,
    peer_flags: Vec<String>,
    image: &Image,
    variables: &[Value],
) -> Value {
    let (agent, scope) = (&renderer.deploy.spec.agent, renderer.scope());
    let on_loopback =
        |port| agent.container.port(port).map(|port| format!("http://127.0.0.1:{port}"));
    let on_socket = |socket| format!("unix:{RUN_DIRECTORY}/{socket}");
    let (http, grpc) = match on_loopback(names::A2A_PORT) {
        Some(http) => (http, on_loopback(names::A2A_GRPC_PORT)),
        None => (on_socket(sdk::HTTP_SOCKET), Some(on_socket(sdk::GRPC_SOCKET))),
    };
    let grace = agent.pod.grace_seconds();
    let probes =
        [(agent.container.readiness_probe, READINESS), (agent.container.liveness_probe, LIVENESS)];
    let [readiness, liveness] = probes
        .map(|(own, default)| own.and_then(|it| it.timeout_seconds).unwrap_or(default.timeout));
    let control = format!("--control-socket={}/broker.sock", CONTROL.1);

    let mut flags = vec![
        format!("--agent={http}"),
        format!("--listen=:{}", ports::BROKER),
        format!("--admin-listen=:{}", ports::BROKER_ADMIN),
        format!("--tls-cert={}/{CERT_FILE}", SERVING.1),
        format!("--tls-key={}/{KEY_FILE}", SERVING.1),
        format!("--service-name={}", renderer.service_names().join(",")),
        format!("--propagation-seconds={}", (grace / 20).clamp(2, 10).min(grace / 2)),
        format!("--probe-seconds={}", readiness.max(liveness)),
        control.clone(),
    ];
    flags.extend(grpc.map(|address| format!("--agent-grpc={address}")));
    flags.extend(agent.public_url().map(|url| format!("--public-base-url={url}")));
    flags.extend(agent.broker_flags(renderer.is_in_set));
    flags.extend(renderer.deploy.spec.security_flags(API_KEYS.1).into_iter().chain(peer_flags));
    let mut args = vec!["broker".to_owned()];
    args.extend(flags.iter().map(|flag| escape_expansion(flag)));
    if renderer.is_in_set {
        args.extend([
            format!("--daemon={}", scope.daemon_address()),
            format!("--agent-name={}", agent.name),
            "--replica-name=$(POD_NAME)".to_owned(),
            "--replica-version=$(POD_VERSION)".to_owned(),
            format!("--sibling-listen=$(POD_IP):{}", ports::BROKER_SIBLINGS),
            format!("--identity-dir={}", IDENTITY.1),
        ]);
    }
    let volumes =
        [CONTROL, SERVING, IDENTITY].into_iter().chain(api_keys_secret(renderer).map(|_| API_KEYS));
    let mounts: Vec<_> = volumes.map(|(volume, path)| mount(volume, path)).collect();
    let rest = json!({
        "ports": [
            {"name": names::BROKER_PORT, "containerPort": ports::BROKER},
            {"name": names::ADMIN_PORT, "containerPort": ports::BROKER_ADMIN},
            {"name": names::SIBLING_PORT, "containerPort": ports::BROKER_SIBLINGS},
        ],
        "volumeMounts": ([&[run_directory()][..], &mounts].concat()),
        "livenessProbe": http_probe("/healthz", ports::BROKER_ADMIN, LIVENESS),
        "lifecycle": {"preStop": {"exec": {"command": [BINARY, "drain", control]}}},
    });
    let version = format!("metadata.annotations['{}']", meta::HASH);
    let own = [field_variable("POD_IP", "status.podIP"), field_variable("POD_VERSION", &version)];
    let variables = [variables, &own].concat();
    let template = agent.broker_container.as_ref();
    SystemContainer { name: names::BROKER_CONTAINER, args, template, rest }
        .render(image, &agent.pod, &variables)
}

//! An agent's pod. The broker is its only main container, and the agent is a sidecar, so Kubernetes
//! stops the agent only after the broker has drained.

use std::collections::BTreeSet;

use k8s_openapi::{DeepMerge, api::core::v1::*};
use kube::api::ObjectMeta;
use kynomesh_api::{Agent, AgentSet, DaemonTemplate, Metadata, PodTemplate, fingerprint, names};
use kynomesh_proto::{
    ports,
    sdk::{self, RUN_DIRECTORY},
    topology::Topology,
};
use kynomesh_trust::{CA_FILE, CERT_FILE, KEY_FILE};
use serde_json::json;

use super::{
    agent::AgentRenderer,
    build::build,
    caller_volumes,
    container::{
        BINARY, Image, ProbeTiming, environment, escape_expansion, field_variable, http_probe,
        mount, pod_name, port, system_container, variable,
    },
    credentials, meta,
};

/// The volumes that kynomesh adds, and where its own containers mount them.
const RUN: (&str, &str) = ("kynomesh-run", "/var/run/kynomesh-volume");
const CONTROL: (&str, &str) = ("kynomesh-control", "/var/run/kynomesh-control");
const CA: (&str, &str) = ("kynomesh-ca", "/etc/kynomesh/ca");
const SERVING: (&str, &str) = ("kynomesh-tls", "/etc/kynomesh/tls");
pub(super) const IDENTITY: (&str, &str) = ("kynomesh-identity", "/etc/kynomesh/identity");
/// `init-peers` creates this in the run volume, because the mode of the volume's root cannot be
/// set.
const RUN_SUBDIRECTORY: &str = "run";

pub(crate) const READINESS: ProbeTiming =
    ProbeTiming { delay: 1, period: 10, timeout: 2, failures: 3 };
pub(crate) const LIVENESS: ProbeTiming =
    ProbeTiming { delay: 30, period: 15, timeout: 3, failures: 6 };

/// A pod template: the user's settings, overridden by ours, and annotated with its fingerprint.
/// That is returned too, since it names the version. Any change of the JSON restarts every pod.
pub(super) fn template(
    user: PodTemplate,
    our_metadata: ObjectMeta,
    ours: PodSpec,
) -> (PodTemplateSpec, String) {
    let Metadata { annotations, labels } = user.metadata.unwrap_or_default();
    let mut metadata = build!(ObjectMeta { annotations, labels });
    metadata.merge_from(our_metadata);
    let spec = PodSpec {
        node_selector: user.node_selector,
        tolerations: user.tolerations,
        security_context: user.security_context,
        image_pull_secrets: user.image_pull_secrets,
        priority_class_name: user.priority_class_name,
        priority: user.priority,
        affinity: user.affinity,
        topology_spread_constraints: user.topology_spread_constraints,
        service_account_name: user.service_account_name,
        runtime_class_name: user.runtime_class_name,
        automount_service_account_token: user.automount_service_account_token,
        dns_policy: user.dns_policy,
        dns_config: user.dns_config,
        resource_claims: user.resource_claims,
        ..ours
    };
    let mut template = build!(PodTemplateSpec { metadata, spec });
    let hash = fingerprint(&template);
    let annotations = &mut template.metadata.get_or_insert_default().annotations;
    annotations.get_or_insert_default().insert(meta::HASH.to_owned(), hash.clone());
    (template, hash)
}

/// The daemon's template without its service account, for the activator and the journal.
pub(super) fn template_with_no_rights(set: &AgentSet) -> DaemonTemplate {
    let mut template = set.spec.templates.clone().and_then(|it| it.daemon).unwrap_or_default();
    template.pod.service_account_name = None;
    template.pod.automount_service_account_token = Some(false);
    template
}

pub(super) fn spec(renderer: &AgentRenderer, image: &Image) -> PodSpec {
    let (agent, (topology, peer_flags)) = (&renderer.deploy.spec.agent, renderer.topology());
    let mut variables: Vec<_> = renderer.deploy.variables().into_iter().map(variable).collect();
    variables.push(pod_name());
    let extra = |container: &Container| user_container(container.clone(), &variables);
    let sidecar = |container| build!(Container { restart_policy: "Always", ..container });

    let mut init_containers = vec![init_peers(agent, &topology, image, &variables)];
    init_containers.extend(agent.init_containers.iter().flatten().map(extra));
    init_containers.extend(agent.sidecars.iter().flatten().map(extra).map(sidecar));
    init_containers.push(sidecar(agent_container(agent, &topology, &variables)));

    let in_memory = build!(EmptyDirVolumeSource { medium: "Memory" });
    let authority = credentials::authority_name(&renderer.scope());
    let mut volumes = vec![
        build!(Volume { name: RUN.0, empty_dir: in_memory.clone() }),
        build!(Volume { name: CONTROL.0, empty_dir: in_memory }),
        build!(Volume {
            name: CA.0,
            config_map: build!(ConfigMapVolumeSource { name: authority })
        }),
        credentials::serving(renderer).volume(SERVING.0),
        credentials::broker_identity(renderer).volume(IDENTITY.0),
    ];
    volumes.extend(for_callers(renderer).into_iter().map(|(volume, _)| volume));
    volumes.extend(agent.volumes.iter().flatten().cloned());
    // The pod is Terminating while it retires, and then while it drains.
    let grace = agent.hold_seconds(renderer.is_in_set).saturating_add(agent.pod.grace_seconds());
    let containers = vec![broker(renderer, peer_flags, image, &variables)];
    build!(PodSpec {
        init_containers,
        containers,
        volumes,
        termination_grace_period_seconds: grace,
        share_process_namespace: shares_processes(renderer).then_some(true),
    })
}

/// A container's first process ignores a signal for which it has no handler, and the kubelet would
/// then wait out the hold: it cannot shorten a wait that has begun. With shared processes the agent
/// is not the first.
fn shares_processes(renderer: &AgentRenderer) -> bool {
    let agent = &renderer.deploy.spec.agent;
    // Our own processes are closed to the agent unless it may trace them. A sidecar's are not.
    let security = agent.container.settings.security_context.as_ref();
    let added = security.and_then(|it| it.capabilities.as_ref()?.add.as_ref());
    let may_trace = added
        .into_iter()
        .flatten()
        .any(|name| matches!(name.to_uppercase().trim_start_matches("CAP_"), "SYS_PTRACE" | "ALL"));
    let has_sidecars = agent.sidecars.as_ref().is_some_and(|it| !it.is_empty());
    let has_hold = agent.hold_seconds(renderer.is_in_set) > 0;
    agent.share_process_namespace.unwrap_or(has_hold && !may_trace && !has_sidecars)
}

/// A container that fails its probe is killed after the grace period, without the pod's hold.
fn without_hold(probe: Probe, agent: &Agent) -> Probe {
    build!(Probe { termination_grace_period_seconds: agent.pod.grace_seconds().max(1), ..probe })
}

/// If the Secret is missing, the pod goes on starting. With no API keys, its broker then says so and
/// is unready.
pub(super) fn optional_secret_volume(name: &str, secret_name: &str) -> Volume {
    build!(Volume { name, secret: build!(SecretVolumeSource { secret_name, optional: true }) })
}

fn run_directory() -> VolumeMount {
    build!(VolumeMount { name: RUN.0, mount_path: RUN_DIRECTORY, sub_path: RUN_SUBDIRECTORY })
}

/// One of the user's containers, with our variables and the run directory.
fn user_container(mut container: Container, variables: &[EnvVar]) -> Container {
    container.volume_mounts.get_or_insert_default().insert(0, run_directory());
    build!(Container { env: environment(variables, &container.env), ..container })
}

fn agent_container(agent: &Agent, topology: &Topology, variables: &[EnvVar]) -> Container {
    let container = agent.container.clone();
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

    // A startup probe would keep the broker from ever starting, since the agent's probes go through
    // the broker. So its time becomes the liveness probe's initial delay.
    let mut liveness_probe = agent_probe("/livez", LIVENESS, container.liveness_probe);
    let delay = &mut liveness_probe.initial_delay_seconds;
    *delay = (*delay).max(Some(container.startup_seconds()));
    // One port may serve both HTTP and gRPC, but server-side apply allows no duplicate numbers.
    let (mut ports, mut numbers) = (container.ports, BTreeSet::new());
    if let Some(ports) = &mut ports {
        ports.retain(|it| {
            numbers.insert((it.container_port, it.protocol.clone().filter(|it| it != "TCP")))
        });
    }
    let container = build!(Container {
        name: names::AGENT_CONTAINER,
        image: container.image,
        command: container.command,
        args: container.args,
        resources: container.settings.resources,
        image_pull_policy: container.settings.image_pull_policy,
        security_context: container.settings.security_context,
        env: container.settings.env,
        env_from: container.settings.env_from,
        volume_mounts: container.volume_mounts,
        readiness_probe: agent_probe("/readyz", READINESS, container.readiness_probe),
        liveness_probe: without_hold(liveness_probe, agent),
        ports,
    });
    user_container(container, &variables)
}

fn agent_probe(path: &str, default: ProbeTiming, own: Option<kynomesh_api::Probe>) -> Probe {
    let own = own.unwrap_or_default();
    let timing = ProbeTiming {
        delay: own.initial_delay_seconds.unwrap_or(default.delay),
        period: own.period_seconds.unwrap_or(default.period),
        timeout: own.timeout_seconds.unwrap_or(default.timeout),
        failures: own.failure_threshold.unwrap_or(default.failures),
    };
    let probe = http_probe(path, ports::BROKER_ADMIN, timing);
    Probe { success_threshold: own.success_threshold, ..probe }
}

fn init_peers(agent: &Agent, topology: &Topology, image: &Image, env: &[EnvVar]) -> Container {
    // It runs with the broker's group, so that the directory it creates has that group.
    let mut template = agent.init_container.clone().unwrap_or_default();
    let security = template.security_context.get_or_insert_default();
    let of_broker = agent.broker_container.as_ref().and_then(|it| it.security_context.as_ref());
    security.run_as_group = security.run_as_group.or(of_broker.and_then(|it| it.run_as_group));
    let args = vec![
        "init-peers".to_owned(),
        format!("--run-dir={}/{RUN_SUBDIRECTORY}", RUN.1),
        format!("--ca={}/{CA_FILE}", CA.1),
        format!("--topology={}", escape_expansion(&json!(topology).to_string())),
    ];
    let (env, volume_mounts) = (env.to_vec(), vec![mount(RUN), mount(CA)]);
    let ours = build!(Container { name: names::INIT_CONTAINER, args, env, volume_mounts });
    system_container(ours, Some(&template), image, &agent.pod)
}

fn for_callers(renderer: &AgentRenderer) -> Vec<(Volume, VolumeMount)> {
    caller_volumes::of(renderer.deploy.spec.security.as_ref().map(|it| &it.settings))
}

fn broker(
    renderer: &AgentRenderer,
    peer_flags: Vec<String>,
    image: &Image,
    variables: &[EnvVar],
) -> Container {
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
    flags.extend(
        renderer
            .deploy
            .spec
            .security_flags(caller_volumes::DIRECTORY)
            .into_iter()
            .chain(peer_flags),
    );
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
        args.extend(shares_processes(renderer).then(|| "--hide-process".to_owned()));
    }
    let mut volume_mounts = vec![run_directory(), mount(CONTROL), mount(SERVING), mount(IDENTITY)];
    volume_mounts.extend(for_callers(renderer).into_iter().map(|(_, mount)| mount));
    let version = format!("metadata.annotations['{}']", meta::HASH);
    let own = [field_variable("POD_IP", "status.podIP"), field_variable("POD_VERSION", &version)];
    let max_hops = renderer.deploy.spec.max_hops_variable().filter(|_| renderer.is_in_set);
    let of_set: Vec<_> =
        renderer.journal_variables().into_iter().chain(max_hops).map(variable).collect();
    let exec = build!(ExecAction { command: vec![BINARY.to_owned(), "drain".to_owned(), control] });
    let ours = build!(Container {
        name: names::BROKER_CONTAINER,
        args,
        env: [variables, &own, &of_set].concat(),
        ports: vec![
            port((names::BROKER_PORT, ports::BROKER)),
            port((names::ADMIN_PORT, ports::BROKER_ADMIN)),
            port((names::SIBLING_PORT, ports::BROKER_SIBLINGS)),
        ],
        volume_mounts,
        liveness_probe: without_hold(http_probe("/healthz", ports::BROKER_ADMIN, LIVENESS), agent),
        lifecycle: build!(Lifecycle { pre_stop: build!(LifecycleHandler { exec }) }),
    });
    system_container(ours, agent.broker_container.as_ref(), image, &agent.pod)
}

//! A set's activator, and the EndpointSlices that lead a sleeping agent's Services to it.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::{
    api::{
        apps::v1::*,
        core::v1::{Container, ObjectReference, PodSpec},
        discovery::v1::*,
    },
    apimachinery::pkg::util::intstr::IntOrString::Int,
};
use kube::{ResourceExt, api::ObjectMeta};
use kynomesh_api::{AgentDeploy, AgentSet, names};
use kynomesh_proto::{activator::AgentSettings, ports};
use kynomesh_trust::{CERT_FILE, KEY_FILE};
use serde_json::{Value, json};

use super::{
    agent::AgentRenderer,
    build::build,
    caller_volumes,
    container::{Image, ProbeTiming, escape_expansion, http_probe, mount, port, system_container},
    credentials,
    meta::{self, Scope},
    pod::{self, LIVENESS},
};

/// On the activator's pod: the port of each agent, as a JSON object.
const PORTS: &str = "kynomesh.kyno.sh/activator-ports";
/// On that pod: the fingerprint of the certificates that it read at its start.
const CERTIFICATES: &str = "kynomesh.kyno.sh/certificates";
const READINESS: ProbeTiming = ProbeTiming { delay: 0, period: 1, timeout: 2, failures: 10 };
const PROPAGATION_SECONDS: u32 = 10;

/// The Deployment that stands in for `sleepers`. It has each one's certificates, since clients pin
/// them, and no rights in the cluster.
pub(crate) fn activator(
    set: &AgentSet,
    sleepers: &[&AgentDeploy],
    certificates: Option<&str>,
    image: &Image,
) -> Value {
    let scope = Scope::of_set(set);
    let mut labels = scope.activator_selector();
    labels.insert(meta::MANAGED_BY.to_owned(), meta::SET_CONTROLLER.to_owned());
    let grace =
        sleepers.iter().map(|it| it.spec.agent.activator_grace_seconds()).max().unwrap_or_default();
    let mut args = vec![
        names::ACTIVATOR.to_owned(),
        format!("--admin-listen=:{}", ports::BROKER_ADMIN),
        format!("--propagation-seconds={PROPAGATION_SECONDS}"),
        format!("--grace-seconds={grace}"),
    ];
    let (mut volumes, mut agent_ports) = (Vec::new(), BTreeMap::new());
    for (deploy, port) in sleepers.iter().zip(ports::FIRST_SLEEPING_AGENT..) {
        let renderer = AgentRenderer { deploy, is_in_set: true };
        let settings = json!(settings(&renderer, port)).to_string();
        args.push(format!("--agent={}", escape_expansion(&settings)));
        volumes.push(credentials::serving(&renderer).volume(&format!("tls-{port}")));
        volumes.push(credentials::broker_identity(&renderer).volume(&format!("identity-{port}")));
        agent_ports.insert(&deploy.spec.agent.name, port);
    }
    let mut volume_mounts =
        Vec::from_iter(volumes.iter().map(|it| mount((&it.name, &directory(&it.name)))));
    for (volume, mount) in caller_volumes::of(set.spec.security.as_ref()) {
        volumes.push(volume);
        volume_mounts.push(mount);
    }

    let template = pod::template_with_no_rights(set);
    let ours = build!(Container {
        name: names::ACTIVATOR,
        args,
        ports: vec![port((names::ADMIN_PORT, ports::BROKER_ADMIN))],
        volume_mounts,
        readiness_probe: http_probe("/readyz", ports::BROKER_ADMIN, READINESS),
        liveness_probe: http_probe("/healthz", ports::BROKER_ADMIN, LIVENESS),
    });
    let containers =
        vec![system_container(ours, template.container.as_ref(), image, &template.pod)];
    let pod = build!(PodSpec { containers, volumes, termination_grace_period_seconds: grace });
    let annotations = meta::annotations([
        (PORTS, Some(json!(agent_ports).to_string())),
        (CERTIFICATES, certificates.map(str::to_owned)),
    ]);
    let metadata = build!(ObjectMeta { labels: labels.clone(), annotations });
    let rolling_update =
        build!(RollingUpdateDeployment { max_unavailable: Int(0), max_surge: Int(1) });
    let spec = build!(DeploymentSpec {
        replicas: 1,
        selector: meta::matching(labels.clone()),
        strategy: build!(DeploymentStrategy { type_: "RollingUpdate", rolling_update }),
        template: pod::template(template.pod, metadata, pod).0,
    });
    scope.object(&scope.name(names::ACTIVATOR), labels, build!(Deployment { spec }))
}

fn directory(volume: &str) -> String {
    format!("/etc/kynomesh/{volume}")
}

fn settings(renderer: &AgentRenderer, port: u16) -> AgentSettings {
    let (spec, tls) = (&renderer.deploy.spec, directory(&format!("tls-{port}")));
    let mut flags = vec![
        format!("--listen=:{port}"),
        format!("--tls-cert={tls}/{CERT_FILE}"),
        format!("--tls-key={tls}/{KEY_FILE}"),
        format!("--service-name={}", renderer.service_names().join(",")),
        format!("--daemon={}", renderer.scope().daemon_address()),
        format!("--agent-name={}", spec.agent.name),
        format!("--identity-dir={}", directory(&format!("identity-{port}"))),
    ];
    flags.extend(spec.agent.public_url().map(|url| format!("--public-base-url={url}")));
    flags.extend(spec.agent.broker_flags(true));
    flags.extend(spec.security_flags(caller_volumes::DIRECTORY));
    let variables = spec.agent.broker_container.iter().flat_map(|it| &it.env).flatten();
    let variables = variables.filter(|it| AgentSettings::takes_variable(&it.name));
    let variables = variables.filter_map(|it| Some((it.name.clone(), it.value.clone()?)));
    AgentSettings {
        flags,
        variables: variables.chain(renderer.journal_variables()).collect(),
        wake_seconds: spec.agent.wake_seconds(),
    }
}

/// Where an activator's pod takes one agent's calls.
pub(crate) struct ActivatorEndpoint {
    pub(crate) ip: IpAddr,
    pub(crate) port: u16,
    pub(crate) pod: String,
    pub(crate) uid: Option<String>,
    pub(crate) node: Option<String>,
}

impl AgentRenderer<'_> {
    /// This agent's port in an activator's pod that has these annotations, if it has one there.
    pub(crate) fn activator_port(&self, annotations: &Value) -> Option<u16> {
        let ports: BTreeMap<String, u16> =
            serde_json::from_str(annotations[PORTS].as_str()?).ok()?;
        ports.get(&self.deploy.spec.agent.name).copied()
    }

    /// The names of the slice for its own Service, and of the one for the ingress. ingress-nginx sees
    /// only a slice whose name begins with that of its Service.
    pub(crate) fn slice_names(&self) -> [String; 2] {
        let (ingress, agent) = (self.scope().name(names::INGRESS), &self.deploy.spec.agent.name);
        [format!("{}.{}", self.deploy.name_any(), names::ACTIVATOR), format!("{ingress}.{agent}")]
    }

    /// Those two slices. They stand beside the ones that Kubernetes keeps for the agent's pods, so
    /// no Service is ever without an endpoint.
    pub(crate) fn activator_slices(&self, activator: &ActivatorEndpoint) -> [Option<Value>; 2] {
        let ActivatorEndpoint { ip, port, pod, uid, node } = activator;
        let (scope, [own, ingress]) = (self.scope(), self.slice_names());
        // The clouds' load balancers skip an endpoint that names no pod, or no node.
        let pod = build!(ObjectReference {
            kind: "Pod",
            namespace: &*scope.namespace,
            name: &**pod,
            uid: uid.clone(),
        });
        let endpoint = build!(Endpoint {
            addresses: vec![ip.to_string()],
            conditions: build!(EndpointConditions { ready: true, serving: true }),
            node_name: node.clone(),
            target_ref: pod,
        });
        let slice = |name: &str, service: String| {
            let labels = scope.labels(&[
                (meta::COMPONENT, names::ACTIVATOR),
                ("kubernetes.io/service-name", &service),
                ("endpointslice.kubernetes.io/managed-by", names::GROUP),
            ]);
            let slice = build!(EndpointSlice {
                address_type: if ip.is_ipv4() { "IPv4" } else { "IPv6" },
                endpoints: vec![endpoint.clone()],
                ports: vec![build!(EndpointPort {
                    name: names::BROKER_PORT,
                    port: *port,
                    protocol: "TCP"
                })],
            });
            scope.object(name, labels, slice)
        };
        let is_entry = self.deploy.spec.topology.as_ref().is_some_and(|it| it.is_entry);
        [
            Some(slice(&own, self.deploy.name_any())),
            is_entry.then(|| slice(&ingress, scope.name(names::INGRESS))),
        ]
    }
}

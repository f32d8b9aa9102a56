//! The public items of `kynomesh_api`.

use std::{
    collections::BTreeMap,
    fmt::{Debug, Display},
    num::NonZeroU32,
    path::PathBuf,
    time::Duration,
};

use k8s_openapi::{
    api::core::v1 as k8s,
    apimachinery::pkg::{
        apis::meta::v1::{Condition, LabelSelector, ObjectMeta, Time},
        util::intstr::IntOrString,
    },
};
use kube::{CustomResourceExt, Resource};
use kynomesh_api::*;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

const _: fn(&str) -> Option<f64> = amount;
const _: fn() -> [Value; 2] = crds;
const _: fn(Value) -> Option<Document> = read_object;

implements!(A2a:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { A2a:
    card_path: Option<String>,
    paths: Option<Vec<String>>,
    health_path: Option<String>,
    passthrough: Option<bool>,
}

implements!(Admission:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Admission:
    first_ready_at: Option<Time>,
    position: Option<u32>,
    timeouts: Option<u32>,
    requeued_at: Option<Time>,
    retry_at: Option<Time>,
}

implements!(Agent:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Agent:
    name: String,
    pod: PodTemplate,
    container: Container,
    broker_container: Option<ContainerTemplate>,
    init_container: Option<ContainerTemplate>,
    volumes: Option<Vec<k8s::Volume>>,
    scale: Option<Scale>,
    rate_limit: Option<RateLimit>,
    init_containers: Option<Vec<k8s::Container>>,
    sidecars: Option<Vec<k8s::Container>>,
    update_strategy: Option<UpdateStrategy>,
    public_base_url: Option<String>,
    drift_reload: Option<DriftReload>,
    a2a: Option<A2a>,
}
const _: fn(&Agent, bool) -> Vec<String> = Agent::broker_flags;

implements!(AgentDeploy: Clone, CustomResourceExt, Debug, DeserializeOwned);
implements!(AgentDeploy: JsonSchema, Resource, Send, Serialize, Sync);
fields! { AgentDeploy:
    metadata: ObjectMeta,
    spec: AgentDeploySpec,
    status: Option<AgentDeployStatus>,
}
const _: fn(&str, AgentDeploySpec) -> AgentDeploy = AgentDeploy::new;
const _: fn(&AgentDeploy) -> Findings = AgentDeploy::validate;
const _: fn(&AgentDeploy) -> Findings = AgentDeploy::validate_for_cluster;
const _: fn(&AgentDeploy) -> Vec<(String, String)> = AgentDeploy::variables;

implements!(AgentDeployPhase: Copy, Debug, DeserializeOwned, Eq, JsonSchema, Send, Serialize, Sync);
const _: AgentDeployPhase = AgentDeployPhase::Running;
const _: AgentDeployPhase = AgentDeployPhase::Failed;

implements!(AgentDeploySpec:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { AgentDeploySpec:
    agent: Agent,
    agent_set_name: Option<String>,
    replicas: Option<u32>,
    topology: Option<Topology>,
}
const _: fn(&AgentDeploySpec) -> u32 = AgentDeploySpec::replicas;

implements!(AgentDeployStatus:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { AgentDeployStatus:
    conditions: Option<Vec<Condition>>,
    phase: Option<AgentDeployPhase>,
    replicas: Option<u32>,
    desired_replicas: Option<u32>,
    selector: Option<String>,
    reason: Option<String>,
    message: Option<String>,
    last_scaled_at: Option<Time>,
    observed_generation: Option<i64>,
    ready_replicas: Option<u32>,
    updated_replicas: Option<u32>,
    updated_ready_replicas: Option<u32>,
    current_hash: Option<String>,
    update_hash: Option<String>,
    autoscaler: Option<AutoscalerStatus>,
    card: Option<CardStatus>,
}

implements!(AgentSet: Clone, CustomResourceExt, Debug, DeserializeOwned);
implements!(AgentSet: JsonSchema, Resource, Send, Serialize, Sync);
fields! { AgentSet: metadata: ObjectMeta, spec: AgentSetSpec, status: Option<AgentSetStatus> }
const _: fn(&AgentSet) -> Option<&String> = AgentSet::daemon_account;
const _: fn(&AgentSet) -> bool = AgentSet::daemon_has_token;
const _: fn(&AgentSet) -> Vec<AgentDeploy> = AgentSet::deploys;
const _: fn(&str, AgentSetSpec) -> AgentSet = AgentSet::new;
const _: fn(&AgentSet) -> Findings = AgentSet::validate;
const _: fn(&AgentSet) -> Findings = AgentSet::validate_for_cluster;

implements!(AgentSetPhase: Copy, Debug, DeserializeOwned, Eq, JsonSchema, Send, Serialize, Sync);
const _: AgentSetPhase = AgentSetPhase::Pending;
const _: AgentSetPhase = AgentSetPhase::Running;
const _: AgentSetPhase = AgentSetPhase::Failed;
const _: AgentSetPhase = AgentSetPhase::Deleting;

implements!(AgentSetSpec:
    Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { AgentSetSpec:
    pattern: Pattern,
    entry: String,
    agents: Vec<Agent>,
    external_agents: Option<Vec<ExternalAgent>>,
    drift_reload: Option<DriftReload>,
    templates: Option<Templates>,
}

implements!(AgentSetStatus:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { AgentSetStatus:
    conditions: Option<Vec<Condition>>,
    phase: Option<AgentSetPhase>,
    message: Option<String>,
    last_updated: Option<Time>,
    agent_count: Option<u32>,
    external_agent_count: Option<u32>,
    observed_generation: Option<i64>,
    admission: Option<Admission>,
}

implements!(AgentTemplate:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { AgentTemplate:
    pod: PodTemplate,
    broker_container: Option<ContainerTemplate>,
    init_container: Option<ContainerTemplate>,
}

implements!(AutoscalerStatus:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { AutoscalerStatus:
    knee_per_replica: u32,
    confidence_percentage: u32,
    desired_replicas: u32,
    reason: String,
    replica_costs: Vec<ReplicaCost>,
}
const _: fn(&AutoscalerStatus, &str) -> u32 = AutoscalerStatus::cost_of;

implements!(CardStatus:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { CardStatus:
    hash: Option<String>,
    since: Option<Time>,
    causes: Vec<String>,
    reloaded_for: BTreeMap<String, Time>,
    replacing: Option<String>,
}

const _: fn(Configuration) -> configuration::Configuration = |same| same;

implements!(Container:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Container:
    image: Option<String>,
    command: Option<Vec<String>>,
    args: Option<Vec<String>>,
    settings: ContainerTemplate,
    volume_mounts: Option<Vec<k8s::VolumeMount>>,
    readiness_probe: Option<Probe>,
    liveness_probe: Option<Probe>,
    startup_probe: Option<Probe>,
    ports: Option<Vec<k8s::ContainerPort>>,
}
const _: fn(&Container, &str) -> Option<i32> = Container::port;
const _: fn(&Container) -> i32 = Container::startup_seconds;

implements!(ContainerTemplate:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { ContainerTemplate:
    resources: Option<k8s::ResourceRequirements>,
    image_pull_policy: Option<String>,
    security_context: Option<k8s::SecurityContext>,
    env: Option<Vec<k8s::EnvVar>>,
    env_from: Option<Vec<k8s::EnvFromSource>>,
}
const _: fn(ContainerTemplate, ContainerTemplate) -> ContainerTemplate = ContainerTemplate::or;

implements!(DaemonTemplate:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { DaemonTemplate: pod: PodTemplate, container: Option<ContainerTemplate> }

implements!(Document: Debug, Send, Sync);
fields! { Document: title: String, object: Option<Object>, findings: Findings }

implements!(DriftReload:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { DriftReload: enabled: Option<bool> }

implements!(ExternalAgent:
    Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { ExternalAgent: name: String, url: String }

implements!(Finding: Clone, Debug, Display, Eq, Send, Sync);
fields! { Finding: path: String, message: String }

implements!(Findings: Clone, Debug, Default, Send, Sync);
fields! { Findings: faults: Vec<Finding>, warnings: Vec<Finding> }

implements!(Metadata:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Metadata:
    annotations: Option<BTreeMap<String, String>>,
    labels: Option<BTreeMap<String, String>>,
}

implements!(Object: Debug, Send, Sync);
const _: fn(Box<AgentSet>) -> Object = Object::Set;
const _: fn(Box<AgentDeploy>) -> Object = Object::Deploy;
const _: fn(Box<configuration::Configuration>) -> Object = Object::Configuration;

implements!(PodTemplate:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { PodTemplate:
    metadata: Option<Metadata>,
    node_selector: Option<BTreeMap<String, String>>,
    tolerations: Option<Vec<k8s::Toleration>>,
    security_context: Option<k8s::PodSecurityContext>,
    image_pull_secrets: Option<Vec<k8s::LocalObjectReference>>,
    priority_class_name: Option<String>,
    priority: Option<i32>,
    affinity: Option<k8s::Affinity>,
    topology_spread_constraints: Option<Vec<k8s::TopologySpreadConstraint>>,
    service_account_name: Option<String>,
    runtime_class_name: Option<String>,
    automount_service_account_token: Option<bool>,
    dns_policy: Option<String>,
    dns_config: Option<k8s::PodDNSConfig>,
    resource_claims: Option<Vec<k8s::PodResourceClaim>>,
    termination_grace_period_seconds: Option<u32>,
}
const _: u32 = PodTemplate::GRACE_SECONDS;
const _: fn(&PodTemplate) -> u32 = PodTemplate::grace_seconds;

implements!(Probe:
    Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Probe:
    initial_delay_seconds: Option<i32>,
    timeout_seconds: Option<i32>,
    period_seconds: Option<i32>,
    success_threshold: Option<i32>,
    failure_threshold: Option<i32>,
}

implements!(RateLimit:
    Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { RateLimit:
    max_in_flight: Option<u32>,
    scope: Option<RateLimitScope>,
    count_tasks: Option<bool>,
}
const _: fn(&RateLimit) -> Option<NonZeroU32> = RateLimit::cap;

implements!(RateLimitScope:
    Copy, Debug, Default, DeserializeOwned, Eq, JsonSchema, Send, Serialize, Sync);
const _: RateLimitScope = RateLimitScope::Agent;
const _: RateLimitScope = RateLimitScope::Replica;

implements!(ReplicaCost:
    Clone, Debug, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { ReplicaCost: name: String, cost: u32 }

implements!(RollingUpdate:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { RollingUpdate: max_unavailable: Option<IntOrString>, max_surge: Option<IntOrString> }

implements!(Scale:
    Copy, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Scale:
    disabled: Option<bool>,
    min: Option<u32>,
    max: Option<u32>,
    target_saturation_percentage: Option<u32>,
    scale_up_cooldown_seconds: Option<u32>,
    scale_down_cooldown_seconds: Option<u32>,
    replicas_per_scale_up: Option<u32>,
    replicas_per_scale_down: Option<u32>,
    replica_capacity: Option<u32>,
}
const _: fn(&Scale) -> bool = Scale::is_enabled;
const _: fn(&Scale) -> u32 = Scale::max;
const _: fn(&Scale) -> u32 = Scale::min;
const _: fn(&Scale) -> u32 = Scale::target_percentage;

implements!(Templates:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { Templates: agent: Option<AgentTemplate>, daemon: Option<DaemonTemplate> }

implements!(UpdateStrategy:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, PartialEq, Send, Serialize, Sync);
fields! { UpdateStrategy: kind: Option<UpdateStrategyType>, rolling_update: Option<RollingUpdate> }

implements!(UpdateStrategyType:
    Copy, Debug, DeserializeOwned, Eq, JsonSchema, Send, Serialize, Sync);
const _: UpdateStrategyType = UpdateStrategyType::RollingUpdate;

implements!(configuration::BindAddress: Clone, Debug, Default, DeserializeOwned);
implements!(configuration::BindAddress: JsonSchema, PartialEq, Send, Serialize, Sync, TryFrom<Value>);
const _: fn(&configuration::BindAddress) -> Option<(&str, u16)> = configuration::BindAddress::parts;

implements!(configuration::ClientConnection:
    Copy, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::ClientConnection: qps: f64, burst: u32 }

implements!(configuration::ClusterQueues:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::ClusterQueues: max_count: u32 }

implements!(configuration::Configuration:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::Configuration:
    namespace: Option<String>,
    leader_election: configuration::LeaderElection,
    health: configuration::Health,
    metrics: configuration::Metrics,
    pprof_bind_address: configuration::BindAddress,
    controller: configuration::Workers,
    client_connection: configuration::ClientConnection,
    webhook: configuration::Webhook,
    internal_cert_management: configuration::InternalCertManagement,
    wait_for_pods_ready: configuration::WaitForPodsReady,
    manage_jobs_without_queue_name: bool,
    integrations: configuration::Integrations,
    queue_visibility: configuration::QueueVisibility,
}
const _: [&str; 2] = configuration::Configuration::VERSIONS;
const _: fn(configuration::Configuration, Option<String>) -> configuration::Configuration =
    configuration::Configuration::complete;
const _: fn(&configuration::Configuration) -> bool = configuration::Configuration::has_gate;
const _: fn(&configuration::Configuration) -> &str = configuration::Configuration::namespace;
const _: fn(&configuration::Configuration) -> Findings = configuration::Configuration::validate;

implements!(configuration::Health:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::Health:
    health_probe_bind_address: configuration::BindAddress,
    readiness_endpoint_name: String,
    liveness_endpoint_name: String,
}

implements!(configuration::Integrations:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::Integrations:
    frameworks: Vec<String>,
    pod_options: configuration::PodOptions,
}

implements!(configuration::InternalCertManagement:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::InternalCertManagement:
    enable: bool,
    webhook_service_name: String,
    webhook_secret_name: String,
}

implements!(configuration::LeaderElection:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::LeaderElection:
    leader_elect: bool,
    lease_duration: configuration::Span,
    renew_deadline: configuration::Span,
    retry_period: configuration::Span,
    resource_lock: String,
    resource_name: String,
    resource_namespace: String,
}

implements!(configuration::Metrics:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::Metrics:
    bind_address: configuration::BindAddress,
    enable_cluster_queue_resources: bool,
}

implements!(configuration::PodOptions:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::PodOptions:
    namespace_selector: LabelSelector,
    pod_selector: LabelSelector,
}

implements!(configuration::QueueVisibility:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::QueueVisibility:
    cluster_queues: configuration::ClusterQueues,
    update_interval_seconds: u32,
}

implements!(configuration::Span: Copy, Debug, DeserializeOwned, Display);
implements!(configuration::Span: JsonSchema, PartialEq, PartialOrd, Send, Serialize, Sync, TryFrom<Value>);
fields! { configuration::Span: 0: Duration }

implements!(configuration::SpanOrNanoseconds:
    Copy, Debug, DeserializeOwned, JsonSchema, Send, Serialize, Sync, TryFrom<Value>);
fields! { configuration::SpanOrNanoseconds: 0: configuration::Span }

implements!(configuration::WaitForPodsReady:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::WaitForPodsReady:
    enable: bool,
    timeout: configuration::Span,
    block_admission: Option<bool>,
}
const _: fn(&configuration::WaitForPodsReady) -> bool = configuration::WaitForPodsReady::blocks;

implements!(configuration::Webhook:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::Webhook: port: u16, host: String, cert_dir: PathBuf }

implements!(configuration::Workers:
    Clone, Debug, Default, DeserializeOwned, JsonSchema, Send, Serialize, Sync);
fields! { configuration::Workers:
    group_kind_concurrency: BTreeMap<String, u16>,
    cache_sync_timeout: configuration::SpanOrNanoseconds,
}
const _: fn(&configuration::Workers, &str) -> u16 = configuration::Workers::of;

const _: &str = names::A2A_GRPC_PORT;
const _: &str = names::A2A_PORT;
const _: &str = names::ADMIN_PORT;
const _: &str = names::AGENT_CONTAINER;
const _: &str = names::BROKER_CONTAINER;
const _: &str = names::BROKER_PORT;
const _: &str = names::DAEMON;
const _: &str = names::DEFAULT_NAMESPACE;
const _: &str = names::GROUP;
const _: &str = names::HEADLESS;
const _: &str = names::INGRESS;
const _: &str = names::INIT_CONTAINER;
const _: &str = names::QUEUE_LABEL;
const _: &str = names::SIBLING_PORT;
const _: &str = names::VOLUME_PREFIX;

const _: fn(&str, &str) -> String = names::within;

const _: fn(&mut Findings) = |it| it.fault("path", "text");
const _: fn(&mut Findings) = |it| it.fault("path", String::new());
const _: fn(&mut Findings) = |it| it.warn("path", "text");
const _: fn(&mut Findings) = |it| it.warn("path", String::new());
const _: fn(&Container) -> String = |it| fingerprint(it);
const _: fn(std::fs::File) -> Vec<Document> = |file| read_manifest(file);
const _: fn(&[Value]) -> Result<String, Box<dyn std::error::Error>> = |it| Ok(to_yaml(it)?);
implements!(AgentDeploy: kube::core::object::HasSpec, kube::core::object::HasStatus);
implements!(AgentSet: kube::core::object::HasSpec, kube::core::object::HasStatus);

// These are the same types as in `kynomesh_proto`.
const _: fn(Pattern) -> kynomesh_proto::topology::Pattern = |same| same;
const _: fn(Peer) -> kynomesh_proto::topology::Peer = |same| same;
const _: fn(PeerKind) -> kynomesh_proto::topology::PeerKind = |same| same;
const _: fn(Topology) -> kynomesh_proto::topology::Topology = |same| same;

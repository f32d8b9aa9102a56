//! The controller's configuration file. Each field that a file leaves out has its default.

mod values;

use std::{collections::BTreeMap, env, path::PathBuf};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub(crate) use self::values::format_error;
pub use self::values::{BindAddress, ConfigDuration, DurationOrNanoseconds};
use crate::names::GROUP;

/// The settings of one controller.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Configuration {
    /// The controller's own namespace. [`Self::complete`] fills it in.
    pub namespace: Option<String>,
    /// How the controller's replicas elect a leader. A file without this section has no election.
    #[default(LeaderElection { leader_elect: false, ..LeaderElection::default() })]
    pub leader_election: LeaderElection,
    /// The probes.
    pub health: Health,
    /// The metrics.
    pub metrics: Metrics,
    /// Where a CPU profile is served.
    pub pprof_bind_address: BindAddress,
    /// Workers and caches.
    pub controller: Workers,
    /// The limit on calls to the API server.
    pub client_connection: ClientConnection,
    /// Where the webhook listens.
    pub webhook: Webhook,
    /// Where the webhook's certificate comes from.
    pub internal_cert_management: InternalCertManagement,
    /// The start-up gate.
    pub wait_for_pods_ready: WaitForPodsReady,
    /// Whether a set with no queue label is held until it gets one.
    pub manage_jobs_without_queue_name: bool,
    /// Which sets the gate covers.
    pub integrations: Integrations,
    /// How the positions in the gate's queues are published.
    pub queue_visibility: QueueVisibility,
}

impl Configuration {
    /// The `apiVersion`s that a file may have. The first is our own.
    pub const VERSIONS: [&str; 2] =
        ["config.kynomesh.kyno.sh/v1beta1", "config.kueue.x-k8s.io/v1beta1"];
    const NAMESPACE: &str = "kynomesh-system";

    /// Fills in the defaults that follow from other fields, or from the pod's service account.
    pub fn complete(mut self, account_namespace: Option<String>) -> Self {
        self.namespace = self.namespace.or(account_namespace);
        let (namespace, election) = (self.namespace().to_owned(), LeaderElection::default());
        let or = |text: &mut String, default| {
            *text = if text.is_empty() { default } else { text.clone() }
        };
        or(&mut self.leader_election.resource_namespace, namespace.clone());
        or(&mut self.leader_election.resource_name, election.resource_name);
        or(&mut self.health.readiness_endpoint_name, Health::default().readiness_endpoint_name);
        or(&mut self.health.liveness_endpoint_name, Health::default().liveness_endpoint_name);
        if self.metrics.bind_address.is_empty() {
            self.metrics.bind_address = Metrics::default().bind_address;
        }
        if self.webhook.cert_dir.as_os_str().is_empty() {
            self.webhook.cert_dir = Webhook::default().cert_dir;
        }
        if self.queue_visibility.update_interval_seconds == 0 {
            self.queue_visibility.update_interval_seconds =
                QueueVisibility::default().update_interval_seconds;
        }
        for kind in Workers::KINDS {
            let workers = self.controller.of(kind);
            self.controller.group_kind_concurrency.insert(format!("{kind}.{GROUP}"), workers);
        }
        let gate = &mut self.wait_for_pods_ready;
        gate.block_admission = Some(gate.blocks());
        Self { namespace: Some(namespace), ..self }
    }

    /// `namespace`, or `kynomesh-system` if it is unset.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(Self::NAMESPACE)
    }

    /// Whether any set may have to wait before it starts.
    pub fn has_gate(&self) -> bool {
        self.wait_for_pods_ready.enable || self.manage_jobs_without_queue_name
    }
}

/// The Lease that replicas compete for.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaderElection {
    /// Whether a replica has to hold the Lease to reconcile.
    #[default(true)]
    pub leader_elect: bool,
    /// How long other replicas wait to take over, from the last renewal that they saw.
    #[default(ConfigDuration::seconds(15))]
    pub lease_duration: ConfigDuration,
    /// How long a leader keeps reconciling after its last successful renewal.
    #[default(ConfigDuration::seconds(10))]
    pub renew_deadline: ConfigDuration,
    /// The time between renewals, and between attempts.
    #[default(ConfigDuration::seconds(2))]
    pub retry_period: ConfigDuration,
    /// Always `leases`.
    #[default("leases")]
    pub resource_lock: String,
    /// The Lease's name.
    #[default("controller.kynomesh.kyno.sh")]
    pub resource_name: String,
    /// Its namespace. The default is the controller's.
    pub resource_namespace: String,
}

/// The controller's probes.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Health {
    /// Where they are served.
    #[default(BindAddress::any(8081))]
    pub health_probe_bind_address: BindAddress,
    /// The path of the readiness probe.
    #[default("readyz")]
    pub readiness_endpoint_name: String,
    /// The path of the liveness probe.
    #[default("healthz")]
    pub liveness_endpoint_name: String,
}

/// The controller's metrics.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Metrics {
    /// Where they are served. Only `0` turns them off.
    #[default(BindAddress::any(8080))]
    pub bind_address: BindAddress,
    /// Whether they include what each queue's sets request.
    pub enable_cluster_queue_resources: bool,
}

/// How the controller's loops run.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Workers {
    /// The number of concurrent reconciles, by `Kind.group`.
    pub group_kind_concurrency: BTreeMap<String, u16>,
    /// How long the caches may take to sync at start-up.
    #[default(DurationOrNanoseconds(ConfigDuration::seconds(120)))]
    pub cache_sync_timeout: DurationOrNanoseconds,
}

impl Workers {
    pub(crate) const KINDS: [&str; 2] = ["AgentSet", "AgentDeploy"];

    /// The number of concurrent reconciles for one of this API's kinds.
    pub fn of(&self, kind: &str) -> u16 {
        self.group_kind_concurrency.get(&format!("{kind}.{GROUP}")).copied().unwrap_or(4)
    }
}

/// A token bucket for calls to the API server.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default)]
pub struct ClientConnection {
    /// Calls a second.
    #[default(20.0)]
    pub qps: f64,
    /// The most calls that can be made at once after an idle period.
    #[default(30)]
    pub burst: u32,
}

/// The webhook's server.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    /// Its port.
    #[default(9443)]
    pub port: u16,
    /// Its host. Empty is every interface.
    pub host: String,
    /// Holds `tls.crt` and `tls.key`, when the controller does not make them.
    #[default(env::temp_dir().join("k8s-webhook-server/serving-certs"))]
    pub cert_dir: PathBuf,
}

/// The certificate that the controller makes for its webhook.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct InternalCertManagement {
    /// Whether the controller makes the certificate.
    #[default(true)]
    pub enable: bool,
    /// The Service that the certificate names.
    #[default("kynomesh-webhook-service")]
    pub webhook_service_name: String,
    /// The Secret in which it is kept.
    #[default("kynomesh-webhook-server-cert")]
    pub webhook_secret_name: String,
}

/// All-or-nothing start-up.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct WaitForPodsReady {
    /// Whether a set that is not ready in time is scaled to zero and queued again.
    pub enable: bool,
    /// How long a set has to become ready.
    #[default(ConfigDuration::seconds(300))]
    pub timeout: ConfigDuration,
    /// Whether sets start one at a time. The default is `enable`.
    pub block_admission: Option<bool>,
}

impl WaitForPodsReady {
    /// Whether sets start one at a time.
    pub fn blocks(&self) -> bool {
        self.enable && self.block_admission != Some(false)
    }
}

/// What the gate covers.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Integrations {
    /// Kueue's kinds of job. They are checked, and have no effect.
    pub frameworks: Vec<String>,
    /// The selectors.
    pub pod_options: PodOptions,
}

/// The gate covers a set that both selectors match. An empty one matches all.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodOptions {
    /// For the labels of the set's namespace.
    pub namespace_selector: LabelSelector,
    /// For the set's own labels.
    pub pod_selector: LabelSelector,
}

/// How waiting sets' queue positions are published in their status.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueVisibility {
    /// How many sets get a position.
    pub cluster_queues: ClusterQueues,
    /// The time between updates of the positions.
    #[default(5)]
    pub update_interval_seconds: u32,
}

/// How much of each queue is published.
#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize, SmartDefault)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueues {
    /// Only the first this many sets of a queue get a position. It is from 0 to 4000.
    #[default(10)]
    pub max_count: u32,
}

#[cfg(test)]
mod tests;

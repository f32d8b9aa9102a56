//! A set's journal: its Deployment and Service, its volume claim, and the Secret with its key.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1::*, core::v1::*},
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString::Int},
};
use kube::api::ObjectMeta;
use kynomesh_api::{AgentSet, Journal, names};
use kynomesh_proto::ports;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    agent::tls_port,
    build::build,
    container::{Image, ProbeTiming, mount, plain_http_probe, port, system_container},
    credentials,
    meta::{self, Labels, Scope},
    pod::{self, IDENTITY, LIVENESS},
};
use crate::storage::{self, Storage};

/// On the Deployment: its [`Storage`]. So the choice of an `emptyDir` lasts as long as its records can.
const STORAGE: &str = "kynomesh.kyno.sh/storage";
const KEY: (&str, &str) = ("kynomesh-key", "/etc/kynomesh/key");
const DATA: (&str, &str) = ("kynomesh-data", "/var/lib/kynomesh");
/// The Secret with the database's URL, which may have a certificate for `sslrootcert` too.
const POSTGRES: (&str, &str) = ("kynomesh-postgres", "/etc/kynomesh/postgres");
const PORT: (&str, u16) = ("api", ports::JOURNAL);
const READINESS: ProbeTiming = ProbeTiming { delay: 0, period: 2, timeout: 2, failures: 10 };
/// The brokers send again whatever it has not committed, so it has nothing to drain.
const GRACE_SECONDS: u32 = 30;

/// Renders the objects of one set's journal.
pub(crate) struct JournalRenderer<'a> {
    set: &'a AgentSet,
    pub(crate) scope: Scope,
    pub(crate) spec: Journal,
    /// Of its Deployment, its Service and its claim.
    pub(crate) name: String,
}

impl<'a> JournalRenderer<'a> {
    pub(crate) fn new(set: &'a AgentSet) -> Self {
        let scope = Scope::of_set(set);
        Self { set, name: scope.journal_name(), spec: set.spec.journal(), scope }
    }

    fn labels(&self) -> Labels {
        self.scope.labels(&[
            (meta::NAME, &self.name),
            (meta::COMPONENT, names::JOURNAL),
            (meta::MANAGED_BY, meta::SET_CONTROLLER),
        ])
    }

    pub(crate) fn service(&self) -> Value {
        let spec = build!(ServiceSpec { selector: self.labels(), ports: vec![tls_port(PORT)] });
        self.scope.object(&self.name, self.labels(), build!(Service { spec }))
    }

    pub(crate) fn claim(&self) -> Value {
        let size = Quantity(storage::claim_size(self.spec.max_bytes()));
        let requests = BTreeMap::from([("storage".to_owned(), size)]);
        let spec = build!(PersistentVolumeClaimSpec {
            access_modes: vec!["ReadWriteOnce".to_owned()],
            storage_class_name: self.spec.storage_class_name.clone(),
            resources: build!(VolumeResourceRequirements { requests }),
        });
        self.scope.object(&self.name, self.labels(), build!(PersistentVolumeClaim { spec }))
    }

    pub(crate) fn key_name(&self) -> String {
        self.spec.key_secret_name.clone().unwrap_or_else(|| names::child_name(&self.name, "key"))
    }

    /// It is immutable, since no other key opens the records.
    pub(crate) fn key_secret(&self, key: Option<&String>) -> Value {
        let mut metadata = self.scope.metadata(&self.key_name(), self.labels());
        metadata.annotations = Some(meta::labels(&[credentials::FORMAT]));
        let data = key.map(|key| credentials::pack([(Journal::KEY_ENTRY, key)]));
        json!(build!(Secret { metadata, immutable: data.as_ref().map(|_| true), data }))
    }

    /// `max_bytes` takes the place of `maxSize`, which the volume may have no room for.
    pub(crate) fn deployment(&self, storage: Storage, max_bytes: u64, image: &Image) -> Value {
        let mut template = pod::template_with_no_rights(self.set);
        let security = template.pod.security_context.get_or_insert_default();
        security.fs_group = security
            .fs_group
            .or(image.volume_group.map(|usual| security.run_as_group.unwrap_or(usual)));
        security.fs_group_change_policy.get_or_insert("OnRootMismatch".to_owned());

        let ours = self.container(storage, max_bytes);
        let containers =
            vec![system_container(ours, template.container.as_ref(), image, &template.pod)];
        let pod = build!(PodSpec {
            containers,
            volumes: self.volumes(storage),
            termination_grace_period_seconds: GRACE_SECONDS,
        });
        let strategy = match storage {
            Storage::Postgres => build!(DeploymentStrategy {
                type_: "RollingUpdate",
                rolling_update: build!(RollingUpdateDeployment {
                    max_unavailable: Int(0),
                    max_surge: Int(1)
                }),
            }),
            // Only one process can have the embedded store open.
            Storage::Claim | Storage::EmptyDir => build!(DeploymentStrategy { type_: "Recreate" }),
        };
        let metadata = build!(ObjectMeta { labels: self.labels() });
        let spec = build!(DeploymentSpec {
            replicas: self.spec.replicas(),
            selector: meta::matching(self.labels()),
            strategy,
            template: pod::template(template.pod, metadata, pod).0,
        });
        let mut object = self.scope.object(&self.name, self.labels(), build!(Deployment { spec }));
        object["metadata"]["annotations"] = json!({STORAGE: storage});
        object
    }

    fn container(&self, storage: Storage, max_bytes: u64) -> Container {
        let mut args = vec![
            names::JOURNAL.to_owned(),
            format!("--set={}", self.scope.prefix),
            format!("--namespace={}", self.scope.namespace),
            format!("--listen=:{}", ports::JOURNAL),
            format!("--identity-dir={}", IDENTITY.1),
            format!("--key-file={}/{}", KEY.1, Journal::KEY_ENTRY),
        ];
        let max_size = Some(Quantity(max_bytes.to_string()));
        args.extend(Journal { max_size, ..self.spec.clone() }.flags());
        if storage != Storage::Postgres {
            // The volume's own root is not ours, and may have a `lost+found`.
            args.push(format!("--dir={}/journal", DATA.1));
        }
        let store = if storage == Storage::Postgres { POSTGRES } else { DATA };
        build!(Container {
            name: names::JOURNAL,
            args,
            env: self.postgres_url().map(|url| vec![url]),
            ports: vec![port(PORT)],
            volume_mounts: vec![mount(IDENTITY), mount(KEY), mount(store)],
            readiness_probe: plain_http_probe("/healthz", ports::JOURNAL, READINESS),
            liveness_probe: plain_http_probe("/healthz", ports::JOURNAL, LIVENESS),
        })
    }

    fn postgres_url(&self) -> Option<EnvVar> {
        let postgres = self.spec.postgres.as_ref()?;
        let secret_key_ref =
            build!(SecretKeySelector { name: &*postgres.secret_name, key: postgres.key() });
        let value_from = build!(EnvVarSource { secret_key_ref });
        Some(build!(EnvVar { name: Journal::POSTGRES_URL_VARIABLE, value_from }))
    }

    fn volumes(&self, storage: Storage) -> Vec<Volume> {
        let key = build!(SecretVolumeSource { secret_name: self.key_name(), default_mode: 0o440 });
        let mut volumes = vec![
            credentials::journal_identity(&self.scope).volume(IDENTITY.0),
            build!(Volume { name: KEY.0, secret: key }),
        ];
        let claim = build!(PersistentVolumeClaimVolumeSource { claim_name: &*self.name });
        volumes.extend(match storage {
            Storage::Claim => Some(build!(Volume { name: DATA.0, persistent_volume_claim: claim })),
            Storage::EmptyDir => {
                Some(build!(Volume { name: DATA.0, empty_dir: EmptyDirVolumeSource::default() }))
            }
            // If it is missing, the variable says so in the pod's status, which a volume would not.
            Storage::Postgres => (self.spec.postgres.as_ref())
                .map(|it| pod::optional_secret_volume(POSTGRES.0, &it.secret_name)),
        });
        volumes
    }

    /// Everything but the NetworkPolicy, as on a cluster that has a default StorageClass.
    pub(super) fn objects(&self, image: &Image) -> Vec<Value> {
        let storage = Storage::chosen(&self.spec, None).unwrap_or(Storage::Claim);
        let identities = [credentials::journal_identity, credentials::operator_identity];
        let mut objects =
            Vec::from(identities.map(|identity| json!(identity(&self.scope).empty_secret)));
        objects.extend(self.spec.key_secret_name.is_none().then(|| self.key_secret(None)));
        objects.extend((storage == Storage::Claim).then(|| self.claim()));
        objects.extend([self.service(), self.deployment(storage, self.spec.max_bytes(), image)]);
        objects
    }
}

/// The choice in the annotations of the journal's Deployment.
pub(crate) fn recorded_storage(annotations: &Labels) -> Option<Storage> {
    Storage::deserialize(json!(annotations.get(STORAGE)?)).ok()
}

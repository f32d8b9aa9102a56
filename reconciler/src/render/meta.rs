//! Kinds, names and labels.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace, PersistentVolumeClaim, Pod, Secret, Service, ServiceAccount},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
    rbac::v1::{Role, RoleBinding},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::{Resource, ResourceExt, api::ApiResource};
use kynomesh_api::{AgentDeploy, AgentSet, names};
use kynomesh_proto::ports;
use serde::Serialize;
use serde_json::{Value, json};

use super::build::build;

pub(crate) const PART_OF: &str = "app.kubernetes.io/part-of";
pub(crate) const NAME: &str = "app.kubernetes.io/name";
pub(crate) const COMPONENT: &str = "app.kubernetes.io/component";
pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(crate) const SET: &str = "kynomesh.kyno.sh/agentset-name";
pub(crate) const AGENT: &str = "kynomesh.kyno.sh/agentdeploy-name";
pub(crate) const ENTRY: &str = "kynomesh.kyno.sh/entry";
pub(crate) const SERVICE_KIND: &str = "kynomesh.kyno.sh/service-kind";

pub(crate) const PRODUCT: &str = "kynomesh";
pub(crate) const SET_CONTROLLER: &str = "agentset-controller";
pub(crate) const DEPLOY_CONTROLLER: &str = "agentdeploy-controller";

/// On a pod: the fingerprint of the rest of its template.
pub(crate) const HASH: &str = "kynomesh.kyno.sh/hash";

/// Labels or annotations.
pub(crate) type Labels = BTreeMap<String, String>;

pub(super) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// The annotations that have a value.
pub(super) fn annotations<const N: usize>(pairs: [(&str, Option<String>); N]) -> Labels {
    pairs.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

pub(super) fn matching(match_labels: Labels) -> LabelSelector {
    build!(LabelSelector { match_labels })
}

/// What the controller reads or writes.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) enum Kind {
    AgentSet,
    AgentDeploy,
    ConfigMap,
    Deployment,
    EndpointSlice,
    Namespace,
    NetworkPolicy,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    Role,
    RoleBinding,
    Secret,
    Service,
    ServiceAccount,
}

impl Kind {
    pub(crate) const ALL: [Self; 15] = [
        Self::AgentSet,
        Self::AgentDeploy,
        Self::ConfigMap,
        Self::Deployment,
        Self::EndpointSlice,
        Self::Namespace,
        Self::NetworkPolicy,
        Self::PersistentVolumeClaim,
        Self::Pod,
        Self::PodDisruptionBudget,
        Self::Role,
        Self::RoleBinding,
        Self::Secret,
        Self::Service,
        Self::ServiceAccount,
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| format!("{kind:?}") == name)
    }

    pub(crate) fn resource(self) -> ApiResource {
        match self {
            Self::AgentSet => ApiResource::erase::<AgentSet>(&()),
            Self::AgentDeploy => ApiResource::erase::<AgentDeploy>(&()),
            Self::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Self::Deployment => ApiResource::erase::<Deployment>(&()),
            Self::EndpointSlice => ApiResource::erase::<EndpointSlice>(&()),
            Self::Namespace => ApiResource::erase::<Namespace>(&()),
            Self::NetworkPolicy => ApiResource::erase::<NetworkPolicy>(&()),
            Self::PersistentVolumeClaim => ApiResource::erase::<PersistentVolumeClaim>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::PodDisruptionBudget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::Role => ApiResource::erase::<Role>(&()),
            Self::RoleBinding => ApiResource::erase::<RoleBinding>(&()),
            Self::Secret => ApiResource::erase::<Secret>(&()),
            Self::Service => ApiResource::erase::<Service>(&()),
            Self::ServiceAccount => ApiResource::erase::<ServiceAccount>(&()),
        }
    }
}

/// The objects that share one certificate authority: a set, or an AgentDeploy with no set.
pub(crate) struct Scope {
    pub(crate) namespace: String,
    /// The prefix of the shared objects' names.
    pub(crate) prefix: String,
    pub(crate) set: Option<String>,
}

impl Scope {
    pub(crate) fn of_set(set: &AgentSet) -> Self {
        Self { namespace: namespace_of(set), prefix: set.name_any(), set: Some(set.name_any()) }
    }

    pub(crate) fn name(&self, suffix: &str) -> String {
        names::child_name(&self.prefix, suffix)
    }

    /// The name under which a Service is found from any namespace.
    pub(crate) fn host(&self, service: &str) -> String {
        format!("{service}.{}.svc", self.namespace)
    }

    pub(super) fn daemon_address(&self) -> String {
        format!("{}:{}", self.host(&self.name(names::DAEMON)), ports::DAEMON)
    }

    pub(crate) fn journal_name(&self) -> String {
        names::journal_name(&self.prefix)
    }

    pub(super) fn journal_address(&self) -> String {
        format!("{}:{}", self.host(&self.journal_name()), ports::JOURNAL)
    }

    pub(super) fn activator_selector(&self) -> Labels {
        self.labels(&[(NAME, &self.name(names::ACTIVATOR)), (COMPONENT, names::ACTIVATOR)])
    }

    /// The labels that every object has, plus `more`.
    pub(super) fn labels(&self, more: &[(&str, &str)]) -> Labels {
        let set = self.set.as_deref().map(|set| (SET, set));
        labels(&[&[(PART_OF, PRODUCT)], set.as_slice(), more].concat())
    }

    pub(super) fn metadata(&self, name: &str, labels: Labels) -> ObjectMeta {
        build!(ObjectMeta { name, namespace: self.namespace.clone(), labels })
    }

    /// The object's JSON, with this name and these labels.
    pub(super) fn object<K>(&self, name: &str, labels: Labels, mut object: K) -> Value
    where
        K: Resource + Serialize,
    {
        *object.meta_mut() = self.metadata(name, labels);
        json!(object)
    }
}

pub(crate) fn namespace_of(object: &impl ResourceExt) -> String {
    object.namespace().unwrap_or_else(|| names::DEFAULT_NAMESPACE.to_owned())
}

/// The version of a Deployment's pods.
pub(crate) fn hash_of(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["metadata"]["annotations"][HASH]
}

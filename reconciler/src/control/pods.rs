//! Reads an owner's pods.

use k8s_openapi::api::core::v1::PodStatus;
use kube::ResourceExt;
use serde_json::json;

use super::{apply::Owner, cache::status_of};
use crate::{
    render::meta::{self, Kind},
    status::ObservedPod,
};

impl Owner<'_> {
    /// The pods with these labels, except those that have ended or are being deleted.
    pub(super) fn pods(&self, name: &str, component: &str) -> Vec<ObservedPod> {
        let mut pods = self.context.cache.labelled(Kind::Pod, &self.namespace, (meta::NAME, name));
        pods.retain(|pod| pod.labels().get(meta::COMPONENT).is_some_and(|it| it == component));
        let observed =
            pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(|pod| {
                ObservedPod {
                    name: pod.name_any(),
                    annotations: json!(pod.annotations()),
                    status: status_of::<PodStatus>(pod),
                }
            });
        observed
            .filter(|pod| !matches!(pod.status.phase.as_deref(), Some("Failed" | "Succeeded")))
            .collect()
    }
}

//! Reads an owner's pods.

use k8s_openapi::{api::core::v1::PodStatus, jiff::Timestamp};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    apply::{Owner, controller_of},
    cached_object::status_of,
};
use crate::{
    render::meta::{self, Kind},
    status::{Cause, ConditionState, ObservedPod, find_failure},
};

impl Owner<'_> {
    /// The pods with these labels, except those that have ended or are being deleted.
    pub(super) fn pods(&self, name: &str, component: &str) -> Vec<ObservedPod> {
        let pods = self.unended_pods(name, component).into_iter();
        pods.filter_map(|(pod, is_deleting)| (!is_deleting).then_some(pod)).collect()
    }

    /// The names of an agent's pods in which a process may run, now or later.
    pub(super) fn replica_names(&self, name: &str) -> Vec<String> {
        self.unended_pods(name, "agent").into_iter().map(|(pod, _)| pod.name).collect()
    }

    /// Each with whether it is being deleted.
    fn unended_pods(&self, name: &str, component: &str) -> Vec<(ObservedPod, bool)> {
        let mut pods = self.context.cache.labelled(Kind::Pod, &self.namespace, (meta::NAME, name));
        pods.retain(|pod| pod.labels().get(meta::COMPONENT).is_some_and(|it| it == component));
        let observed = pods.iter().map(|pod| {
            let observed = ObservedPod {
                name: pod.name_any(),
                uid: pod.uid(),
                node: pod.data["kept"].as_str().map(str::to_owned),
                replica_set: controller_of(pod).map(|it| it.name.clone()),
                annotations: json!(pod.annotations()),
                status: status_of::<PodStatus>(pod),
            };
            (observed, pod.metadata.deletion_timestamp.is_some())
        });
        observed
            .filter(|(pod, _)| !matches!(pod.status.phase.as_deref(), Some("Failed" | "Succeeded")))
            .collect()
    }

    /// For the rendered Deployment of a daemon or a journal: why no pod of that version is ready, or
    /// why one fails.
    pub(super) fn workload_problem(
        &self,
        wanted: &Value,
        now: Timestamp,
    ) -> Option<ConditionState> {
        let label = |key| wanted["metadata"]["labels"][key].as_str().unwrap_or_default();
        let (name, component) = (label(meta::NAME), label(meta::COMPONENT));
        let deployment = self.context.cache.get(Kind::Deployment, &self.namespace, name);
        let status = deployment.map(|it| status_of(&it)).unwrap_or_default();
        let mut pods = self.pods(name, component);
        pods.retain(|pod| pod.annotations[meta::HASH] == *meta::hash_of(wanted));
        match find_failure(&status, &pods, i64::MAX, now) {
            Some(Cause { reason, message }) => Some(ConditionState::Failed(Cause::new(
                &reason,
                format!("the {component}: {message}"),
            ))),
            None if pods.iter().any(ObservedPod::is_ready) => None,
            None => Some(ConditionState::Pending(Cause::new(
                "Progressing",
                format!("the {component} is starting"),
            ))),
        }
    }
}

//! Annotates an agent's pods, so that a lower count removes those that the autoscaler has chosen.

use kube::api::{Patch, PatchParams};
use kynomesh_api::AutoscalerStatus;
use serde_json::{Value, json};
use tracing::warn;

use super::apply::Owner;
use crate::{
    render::{AgentRenderer, cordon::DELETION_COST, meta::Kind},
    status::ObservedPod,
};

impl Owner<'_> {
    /// Returns whether each pod now shows whether it is cordoned.
    pub(super) async fn mark_cordons(
        &self,
        renderer: &AgentRenderer<'_>,
        autoscaler: &AutoscalerStatus,
        pods: &[ObservedPod],
    ) -> bool {
        let mut are_marked = true;
        for ObservedPod { name, annotations, .. } in pods {
            if let Some(patch) = renderer.cordon_patch(annotations, autoscaler.cordon_of(name)) {
                are_marked &= self.annotate(name, patch).await;
            }
        }
        are_marked
    }

    /// Call it before the count falls. A pod that is cordoned and empty has its cost already. If this
    /// fails, Kubernetes chooses among the others by its own rules.
    pub(super) async fn set_deletion_costs(
        &self,
        autoscaler: &AutoscalerStatus,
        pods: &[ObservedPod],
    ) {
        for ObservedPod { name, .. } in pods.iter().filter(|it| !autoscaler.is_empty(&it.name)) {
            self.annotate(name, json!({DELETION_COST: autoscaler.cost_of(name).to_string()})).await;
        }
    }

    async fn annotate(&self, pod: &str, annotations: Value) -> bool {
        let api = self.context.api(Kind::Pod, &self.namespace);
        let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
        let patched = api.patch(pod, &PatchParams::default(), &patch).await;
        let namespace = &self.namespace;
        patched.inspect_err(|error| warn!(namespace, pod, %error, "cannot annotate a pod")).is_ok()
    }
}

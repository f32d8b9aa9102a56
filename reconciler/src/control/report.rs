//! Reads an owner's pods, and writes its status and its warnings.

use k8s_openapi::api::core::v1::PodStatus;
use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::{Event, EventType},
};
use serde_json::{Value, json};
use tracing::warn;

use super::{Error, MANAGER, apply::Owner, cache::status_of};
use crate::{
    render::meta::{self, Kind},
    status::{Cause, PodFacts},
};

/// The API server takes no longer note.
const NOTE_BYTES: usize = 1024;

impl Owner<'_> {
    pub(super) fn pods(&self, name: &str, component: &str) -> Vec<PodFacts> {
        let labels = [(meta::NAME, name), (meta::COMPONENT, component)];
        let pods = self.context.cache.labelled(Kind::Pod, &self.namespace, &labels);
        let facts =
            pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(|pod| {
                PodFacts {
                    name: pod.name_any(),
                    hash: pod.annotations().get(meta::HASH).cloned().unwrap_or_default(),
                    status: status_of::<PodStatus>(pod),
                }
            });
        facts
            .filter(|pod| !matches!(pod.status.phase.as_deref(), Some("Failed" | "Succeeded")))
            .collect()
    }

    /// A failure that the old status did not have is also an event.
    pub(super) async fn report(
        &self,
        old: Value,
        status: Value,
        failure: Option<Cause>,
    ) -> Result<(), Error> {
        if status == old {
            return Ok(());
        }
        let (resource, name) = (self.kind.resource(), self.object.name_any());
        let patch = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"resourceVersion": self.object.resource_version()},
            "status": status,
        });
        let api = self.context.api(self.kind, &self.namespace);
        match api
            .patch_status(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch))
            .await
        {
            // The object has changed or gone since it was cached, and that event is on its way.
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {
                return Ok(());
            }
            written => written.map_err(Error::of(self.kind, &name))?,
        };

        let known = old["conditions"].as_array().into_iter().flatten().map(|it| &it["reason"]);
        let is_new = |cause: &Cause| {
            old["phase"] != "Failed" || known.clone().all(|reason| *reason != cause.reason)
        };
        if let Some(Cause { reason, mut message }) = failure.filter(is_new) {
            warn!(namespace = self.namespace, kind = resource.kind, name, reason, "{message}");
            message.truncate(message.floor_char_boundary(NOTE_BYTES));
            let action = "Reconcile".to_owned();
            let event = Event {
                type_: EventType::Warning,
                reason,
                note: Some(message),
                action,
                secondary: None,
            };
            let published =
                self.context.events.publish(&event, &self.object.object_ref(&resource)).await;
            published.map_err(Error::of(self.kind, &name))?;
        }
        Ok(())
    }
}

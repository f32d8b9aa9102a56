//! Writes an owner's status, and publishes its events.

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::{Event, EventType},
};
use serde_json::{Value, json};
use tracing::warn;

use super::{apply::Owner, context::FIELD_MANAGER, outcome::Error};
use crate::status::Cause;

/// The API server's limit on an event's note.
const MAX_NOTE_BYTES: usize = 1024;

/// The result of writing a status.
#[derive(PartialEq)]
pub(super) enum StatusWrite {
    Changed,
    Same,
    /// The object was changed or deleted since it was cached. The watch will trigger another
    /// reconcile.
    Outdated,
}

impl Owner<'_> {
    /// Writes the status if it has changed. A new failure is also published as a warning event.
    /// Returns whether it was written.
    pub(super) async fn update_status(
        &self,
        old: Value,
        status: Value,
        failure: Option<Cause>,
    ) -> Result<bool, Error> {
        if status == old || self.write_status(FIELD_MANAGER, status).await? != StatusWrite::Changed
        {
            return Ok(false);
        }
        let known = old["conditions"].as_array().into_iter().flatten().map(|it| &it["reason"]);
        let is_new = |cause: &Cause| {
            old["phase"] != "Failed" || known.clone().all(|reason| *reason != cause.reason)
        };
        if let Some(cause) = failure.filter(is_new) {
            self.warn(cause).await?;
        }
        Ok(true)
    }

    pub(super) async fn write_status(
        &self,
        manager: &str,
        status: Value,
    ) -> Result<StatusWrite, Error> {
        let (resource, name) = (self.kind.resource(), self.object.name_any());
        let patch = Patch::Apply(json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"resourceVersion": self.object.resource_version()},
            "status": status,
        }));
        let api = self.context.api(self.kind, &self.namespace);
        match api.patch_status(&name, &PatchParams::apply(manager).force(), &patch).await {
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {
                Ok(StatusWrite::Outdated)
            }
            Err(error) => Err(Error::of(self.kind, &name)(error)),
            Ok(it) if it.resource_version() == self.object.resource_version() => {
                Ok(StatusWrite::Same)
            }
            Ok(_) => Ok(StatusWrite::Changed),
        }
    }

    pub(super) async fn warn(&self, Cause { reason, message }: Cause) -> Result<(), Error> {
        let name = self.object.name_any();
        warn!(namespace = self.namespace, kind = ?self.kind, name, reason, "{message}");
        self.publish_event(EventType::Warning, Cause { reason, message }).await
    }

    pub(super) async fn publish_event(&self, type_: EventType, cause: Cause) -> Result<(), Error> {
        let Cause { reason, mut message } = cause;
        message.truncate(message.floor_char_boundary(MAX_NOTE_BYTES));
        let action = "Reconcile".to_owned();
        let event = Event { type_, reason, note: Some(message), action, secondary: None };
        let about = self.object.object_ref(&self.kind.resource());
        let published = self.context.events.publish(&event, &about).await;
        published.map_err(Error::of(self.kind, &self.object.name_any()))
    }
}

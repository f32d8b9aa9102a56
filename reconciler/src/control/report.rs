//! Writes an owner's status and its warnings.

use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::{Event, EventType},
};
use serde_json::{Value, json};
use tracing::warn;

use super::{Error, MANAGER, apply::Owner};
use crate::status::Cause;

/// The API server takes no longer note.
const NOTE_BYTES: usize = 1024;

/// What came of writing a status.
#[derive(PartialEq)]
pub(super) enum Written {
    Changed,
    Same,
    /// The object has changed or gone since it was cached. That event is on its way.
    Outdated,
}

impl Owner<'_> {
    /// A failure that the old status did not have is also an event.
    pub(super) async fn report(
        &self,
        old: Value,
        status: Value,
        failure: Option<Cause>,
    ) -> Result<(), Error> {
        if status == old || self.write_status(MANAGER, status).await? != Written::Changed {
            return Ok(());
        }
        let known = old["conditions"].as_array().into_iter().flatten().map(|it| &it["reason"]);
        let is_new = |cause: &Cause| {
            old["phase"] != "Failed" || known.clone().all(|reason| *reason != cause.reason)
        };
        match failure.filter(is_new) {
            Some(cause) => self.warn(cause).await,
            None => Ok(()),
        }
    }

    pub(super) async fn write_status(
        &self,
        manager: &str,
        status: Value,
    ) -> Result<Written, Error> {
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
                Ok(Written::Outdated)
            }
            Err(error) => Err(Error::of(self.kind, &name)(error)),
            Ok(it) if it.resource_version() == self.object.resource_version() => Ok(Written::Same),
            Ok(_) => Ok(Written::Changed),
        }
    }

    pub(super) async fn warn(&self, Cause { reason, message }: Cause) -> Result<(), Error> {
        let name = self.object.name_any();
        warn!(namespace = self.namespace, kind = ?self.kind, name, reason, "{message}");
        self.tell(EventType::Warning, Cause { reason, message }).await
    }

    pub(super) async fn tell(&self, type_: EventType, cause: Cause) -> Result<(), Error> {
        let Cause { reason, mut message } = cause;
        message.truncate(message.floor_char_boundary(NOTE_BYTES));
        let action = "Reconcile".to_owned();
        let event = Event { type_, reason, note: Some(message), action, secondary: None };
        let about = self.object.object_ref(&self.kind.resource());
        let published = self.context.events.publish(&event, &about).await;
        published.map_err(Error::of(self.kind, &self.object.name_any()))
    }
}

//! Applies and deletes the objects that an AgentSet or an AgentDeploy owns. An object that is
//! already up to date causes no request.

use std::{borrow::Cow, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use serde_json::{Value, json};
use tracing::{debug, info};

use super::{
    cached_object::{CachedObject, compact, digest},
    context::{Context, FIELD_MANAGER},
    outcome::Error,
};
use crate::render::meta::{self, Kind};

/// An AgentSet or an AgentDeploy, during one reconcile.
pub(super) struct Owner<'a> {
    pub(super) context: &'a Context,
    pub(super) kind: Kind,
    pub(super) object: &'a DynamicObject,
    pub(super) namespace: String,
}

impl<'a> Owner<'a> {
    pub(super) fn new(context: &'a Context, kind: Kind, object: &'a DynamicObject) -> Self {
        Self { context, kind, object, namespace: meta::namespace_of(object) }
    }

    pub(super) fn owns(&self, child: &DynamicObject) -> bool {
        controller_of(child)
            .is_some_and(|owner| Some(&owner.uid) == self.object.metadata.uid.as_ref())
    }

    pub(super) fn cached(&self, kind: Kind, name: &str) -> Option<CachedObject> {
        self.context.cache.get(kind, &self.namespace, name).filter(|cached| self.owns(cached))
    }

    /// Reads an owned object from the API server. The cache may be stale, and it holds only objects
    /// that have our label.
    pub(super) async fn fetch(
        &self,
        kind: Kind,
        name: &str,
    ) -> Result<Option<CachedObject>, Error> {
        match self.fetch_any(kind, name).await? {
            Some(object) if !self.owns(&object) => Err(Error::NotOurs(kind, name.to_owned())),
            found => Ok(found),
        }
    }

    /// The same for an object that anyone may own.
    pub(super) async fn fetch_any(
        &self,
        kind: Kind,
        name: &str,
    ) -> Result<Option<CachedObject>, Error> {
        let found = self.context.api(kind, &self.namespace).get_opt(name).await;
        match found.map_err(Error::of(kind, name))? {
            Some(object) if self.is_predecessors(&object) => {
                Err(Error::Waiting(format!("the old {kind:?} {name} to be deleted")))
            }
            found => Ok(found.map(|object| to_cached(kind, object))),
        }
    }

    /// Whether it belongs to a deleted owner of the same name, and so will be garbage-collected.
    pub(super) fn is_predecessors(&self, child: &DynamicObject) -> bool {
        let is_named = |owner: &OwnerReference| {
            Kind::named(&owner.kind) == Some(self.kind) && owner.name == self.object.name_any()
        };
        !self.owns(child) && controller_of(child).is_some_and(is_named)
    }

    pub(super) fn with_owner(&self, mut child: Value) -> Value {
        let reference = self.object.controller_owner_ref(&self.kind.resource());
        let reference =
            reference.map(|it| OwnerReference { block_owner_deletion: Some(true), ..it });
        child["metadata"]["ownerReferences"] = json!([reference]);
        child
    }

    /// Creates or updates an owned object, unless neither it nor `desired` has changed since the
    /// last apply.
    pub(super) async fn apply(&self, desired: Value) -> Result<CachedObject, Error> {
        let (kind, name) = kind_and_name(&desired);
        let mut desired = self.with_owner(desired);
        let desired_hash = digest(&desired);
        let live = match self.cached(kind, &name) {
            Some(live)
                if self.is_unchanged(kind, &name, (desired_hash, live.data["digest"].clone())) =>
            {
                return Ok(live);
            }
            Some(live) => Some(live),
            None => self.fetch(kind, &name).await?,
        };
        if let Some(live) = &live {
            // With the UID set, the write fails if another object has taken the name meanwhile.
            desired["metadata"]["uid"] = json!(live.metadata.uid);
        }

        debug!(namespace = self.namespace, ?kind, name, "applying");
        let applied = self.write(kind, &name, &desired).await.map_err(Error::of(kind, &name))?;
        let applied = to_cached(kind, applied);
        let mut records = self.context.applied.borrow_mut();
        let records = records.entry(self.object.uid().unwrap_or_default()).or_default();
        records.insert((kind, name), (desired_hash, applied.data["digest"].clone()));
        Ok(applied)
    }

    async fn write(&self, kind: Kind, name: &str, desired: &Value) -> kube::Result<DynamicObject> {
        let api = self.context.api(kind, &self.namespace);
        let (forced, patch) = (PatchParams::apply(FIELD_MANAGER).force(), Patch::Apply(desired));
        let applied = api.patch(name, &forced, &patch).await;
        let live = match &applied {
            Ok(live) => Some(Cow::Borrowed(live)),
            // Fields that others added can conflict with ours, such as a second port with the same
            // name.
            Err(kube::Error::Api(status)) if status.is_invalid() => {
                api.get_opt(name).await?.map(Cow::Owned)
            }
            Err(_) => None,
        };
        let live = live.filter(|live| self.owns(live));
        let Some((spec, mut live)) = live.and_then(|it| {
            Some((spec_without_additions(kind, &it, &desired["spec"])?, it.into_owned()))
        }) else {
            return applied;
        };
        live.data["spec"] = spec;
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        api.replace(name, &params, &live).await?;
        api.patch(name, &forced, &patch).await
    }

    /// Sets only the replica count, for a Deployment whose full spec cannot be applied.
    pub(super) async fn scale_only(
        &self,
        deployment: Option<&CachedObject>,
        replicas: u32,
    ) -> Result<(), Error> {
        if let Some(deployment) = deployment.filter(|it| it.data["kept"]["replicas"] != replicas) {
            self.merge(Kind::Deployment, deployment, json!({"spec": {"replicas": replicas}}))
                .await?;
        }
        Ok(())
    }

    /// Changes only the fields in `patch`, and fails if another object has taken the name.
    pub(super) async fn merge(
        &self,
        kind: Kind,
        child: &DynamicObject,
        mut patch: Value,
    ) -> Result<(), Error> {
        patch["metadata"]["uid"] = json!(child.uid());
        let (name, api) = (child.name_any(), self.context.api(kind, &self.namespace));
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        let merged = api.patch(&name, &params, &Patch::Merge(patch)).await;
        merged.map(drop).map_err(Error::of(kind, &name))
    }

    fn is_unchanged(&self, kind: Kind, name: &str, pair: (u64, Value)) -> bool {
        let records = self.context.applied.borrow();
        let records = self.object.metadata.uid.as_ref().and_then(|uid| records.get(uid));
        records.and_then(|records| records.get(&(kind, name.to_owned()))) == Some(&pair)
    }

    /// Applies the object if one is wanted, and otherwise deletes it.
    pub(super) async fn apply_or_delete(
        &self,
        kind: Kind,
        name: &str,
        wanted: Option<Value>,
    ) -> Result<(), Error> {
        match wanted {
            Some(wanted) => self.apply(wanted).await.map(drop),
            None => self.delete_if_present(kind, name).await,
        }
    }

    pub(super) async fn delete_if_present(&self, kind: Kind, name: &str) -> Result<(), Error> {
        match self.cached(kind, name) {
            Some(child) => self.delete(kind, &child).await,
            None => Ok(()),
        }
    }

    pub(super) async fn delete(&self, kind: Kind, child: &DynamicObject) -> Result<(), Error> {
        let (name, only_this) =
            (child.name_any(), Preconditions { uid: child.uid(), resource_version: None });
        let params = DeleteParams::background().preconditions(only_this);
        let deleted = self.context.api(kind, &self.namespace).delete_opt(&name, &params).await;
        deleted.map_err(Error::of(kind, &name))?;
        info!(namespace = self.namespace, ?kind, name, "deleted, since it is no longer needed");
        Ok(())
    }
}

fn kind_and_name(object: &Value) -> (Kind, String) {
    let kind = object["kind"].as_str().and_then(Kind::named).unwrap_or(Kind::ConfigMap);
    (kind, object["metadata"]["name"].as_str().unwrap_or_default().to_owned())
}

pub(super) fn controller_of(object: &DynamicObject) -> Option<&OwnerReference> {
    object.owner_references().iter().find(|owner| owner.controller == Some(true))
}

pub(super) fn to_cached(kind: Kind, mut object: DynamicObject) -> CachedObject {
    compact(kind, &mut object);
    Arc::new(object)
}

/// Server-side apply keeps fields that others have added, such as a variable from `kubectl set
/// env`. If there are any, this returns the spec that should replace the live one.
fn spec_without_additions(kind: Kind, live: &DynamicObject, desired: &Value) -> Option<Value> {
    // Others may set the replica count, and the annotation of `kubectl rollout restart`.
    let allowed_path: &[&str] = match kind {
        Kind::AgentDeploy => &["replicas"],
        Kind::Deployment => &["template", "metadata", "annotations"],
        _ => &[],
    };
    // Fields from our own earlier replace count too, since an apply would not remove them.
    let others = live.managed_fields().iter().filter(|it| {
        (it.manager.as_deref(), it.operation.as_deref()) != (Some(FIELD_MANAGER), Some("Apply"))
    });
    let mut specs = others.filter_map(|entry| entry.fields_v1.as_ref()?.0.get("f:spec"));
    if !specs.any(|fields| has_field_outside(fields, allowed_path)) {
        return None;
    }
    let mut spec = desired.clone();
    if !allowed_path.is_empty() {
        let kept = allowed_path.iter().fold(&live.data["spec"], |value, field| &value[field]);
        *allowed_path.iter().fold(&mut spec, |value, field| &mut value[field]) = kept.clone();
    }
    Some(spec)
}

/// Whether a tree of managed fields has any field outside `path`.
fn has_field_outside(fields: &Value, path: &[&str]) -> bool {
    let mut fields = fields.as_object().into_iter().flatten().filter(|(key, _)| *key != ".");
    fields.any(|(key, below)| match path {
        [next, rest @ ..] if key.strip_prefix("f:") == Some(next) => {
            !rest.is_empty() && has_field_outside(below, rest)
        }
        _ => true,
    })
}

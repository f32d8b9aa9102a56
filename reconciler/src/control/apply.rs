//! Makes one object as it should be, if it is ours, and writes nothing if it is so already.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions},
};
use kynomesh_api::fingerprint;
use serde_json::{Value, json};
use tracing::{debug, info};

use super::{
    Context, Error, MANAGER,
    cache::{Seen, slim},
};
use crate::render::meta::{self, Kind};

/// For each of an owner's objects: the fingerprint of what was last applied, and the digest of
/// what came of it.
pub(super) type Applied = HashMap<(Kind, String), (String, Value)>;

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

    pub(super) fn cached(&self, kind: Kind, name: &str) -> Option<Seen> {
        self.context.cache.get(kind, &self.namespace, name).filter(|seen| self.owns(seen))
    }

    /// Asks the API server. The cache may lag, and has nothing that lacks our label.
    pub(super) async fn fetch(&self, kind: Kind, name: &str) -> Result<Option<Seen>, Error> {
        let found = self.context.api(kind, &self.namespace).get_opt(name).await;
        match found.map_err(Error::of(kind, name))? {
            Some(object) if self.owns(&object) => Ok(Some(seen(kind, object))),
            // What an earlier owner of the same name has left is about to be collected.
            Some(object) if controller_of(&object).is_some_and(|it| self.is_named(it)) => {
                Err(Error::Waiting(format!("the old {kind:?} {name} to be deleted")))
            }
            Some(_) => Err(Error::NotOurs(kind, name.to_owned())),
            None => Ok(None),
        }
    }

    fn is_named(&self, owner: &OwnerReference) -> bool {
        Kind::named(&owner.kind) == Some(self.kind) && owner.name == self.object.name_any()
    }

    pub(super) async fn apply(&self, mut desired: Value) -> Result<Seen, Error> {
        let (kind, name) = identify(&desired);
        let reference = self.object.controller_owner_ref(&self.kind.resource());
        let reference =
            reference.map(|it| OwnerReference { block_owner_deletion: Some(true), ..it });
        desired["metadata"]["ownerReferences"] = json!([reference]);
        let wish = fingerprint(&desired);
        let live = match self.cached(kind, &name) {
            Some(live)
                if self.remembers(kind, &name, (wish.clone(), live.data["digest"].clone())) =>
            {
                return Ok(live);
            }
            Some(live) => Some(live),
            None => self.fetch(kind, &name).await?,
        };
        if let Some(live) = &live {
            // Then the write fails if another object has taken the name meanwhile.
            desired["metadata"]["uid"] = json!(live.metadata.uid);
        }

        debug!(namespace = self.namespace, ?kind, name, "applying");
        let applied = self.write(kind, &name, &desired).await.map_err(Error::of(kind, &name))?;
        let applied = seen(kind, applied);
        let mut memory = self.context.applied.borrow_mut();
        let memory = memory.entry(self.object.uid().unwrap_or_default()).or_default();
        memory.insert((kind, name), (wish, applied.data["digest"].clone()));
        Ok(applied)
    }

    async fn write(&self, kind: Kind, name: &str, desired: &Value) -> kube::Result<DynamicObject> {
        let api = self.context.api(kind, &self.namespace);
        let (forced, patch) = (PatchParams::apply(MANAGER).force(), Patch::Apply(desired));
        let applied = api.patch(name, &forced, &patch).await;
        let live = match &applied {
            Ok(live) => Some(live.clone()),
            // What others have added can clash with ours, as a second port of the same name does.
            Err(kube::Error::Api(status)) if status.is_invalid() => api.get_opt(name).await?,
            Err(_) => None,
        };
        let live = live.filter(|live| self.owns(live));
        let Some((spec, mut live)) =
            live.and_then(|it| Some((spec_without_additions(kind, &it, &desired["spec"])?, it)))
        else {
            return applied;
        };
        live.data["spec"] = spec;
        let params =
            PostParams { field_manager: Some(MANAGER.to_owned()), ..PostParams::default() };
        api.replace(name, &params, &live).await?;
        api.patch(name, &forced, &patch).await
    }

    /// For a Deployment whose spec cannot be applied.
    pub(super) async fn scale_only(
        &self,
        deployment: Option<&Seen>,
        replicas: u32,
    ) -> Result<(), Error> {
        if let Some(deployment) = deployment.filter(|it| it.data["kept"]["replicas"] != replicas) {
            let (name, api) =
                (deployment.name_any(), self.context.api(Kind::Deployment, &self.namespace));
            let patch =
                json!({"metadata": {"uid": deployment.uid()}, "spec": {"replicas": replicas}});
            let params =
                PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
            let scaled = api.patch(&name, &params, &Patch::Merge(patch)).await;
            scaled.map_err(Error::of(Kind::Deployment, &name))?;
        }
        Ok(())
    }

    fn remembers(&self, kind: Kind, name: &str, pair: (String, Value)) -> bool {
        let memory = self.context.applied.borrow();
        let memory = self.object.metadata.uid.as_ref().and_then(|uid| memory.get(uid));
        memory.and_then(|memory| memory.get(&(kind, name.to_owned()))) == Some(&pair)
    }

    pub(super) async fn delete(&self, kind: Kind, child: &DynamicObject) -> Result<(), Error> {
        let (name, only_this) =
            (child.name_any(), Preconditions { uid: child.uid(), resource_version: None });
        let params = DeleteParams::background().preconditions(only_this);
        let deleted = self.context.api(kind, &self.namespace).delete_opt(&name, &params).await;
        deleted.map_err(Error::of(kind, &name))?;
        info!(namespace = self.namespace, ?kind, name, "deleted, since its set no longer lists it");
        Ok(())
    }
}

pub(super) fn identify(object: &Value) -> (Kind, String) {
    let kind = object["kind"].as_str().and_then(Kind::named).unwrap_or(Kind::ConfigMap);
    (kind, object["metadata"]["name"].as_str().unwrap_or_default().to_owned())
}

pub(super) fn controller_of(object: &DynamicObject) -> Option<&OwnerReference> {
    object.owner_references().iter().find(|owner| owner.controller == Some(true))
}

fn seen(kind: Kind, mut object: DynamicObject) -> Seen {
    slim(kind, &mut object);
    Arc::new(object)
}

/// Applying leaves what others have added, such as a variable from `kubectl set env`. If there is
/// any, this is the spec to put in place of the whole.
fn spec_without_additions(kind: Kind, live: &DynamicObject, desired: &Value) -> Option<Value> {
    // What others may set: the count, and the annotation of `kubectl rollout restart`.
    let theirs: &[&str] = match kind {
        Kind::AgentDeploy => &["replicas"],
        Kind::Deployment => &["template", "metadata", "annotations"],
        _ => &[],
    };
    // What we have put in place that way counts too, since applying would not take it out again.
    let others = live.managed_fields().iter().filter(|it| {
        (it.manager.as_deref(), it.operation.as_deref()) != (Some(MANAGER), Some("Apply"))
    });
    let mut specs = others.filter_map(|entry| entry.fields_v1.as_ref()?.0.get("f:spec"));
    if !specs.any(|fields| has_more_than(fields, theirs)) {
        return None;
    }
    let mut spec = desired.clone();
    if !theirs.is_empty() {
        let kept = theirs.iter().fold(&live.data["spec"], |value, field| &value[field]);
        *theirs.iter().fold(&mut spec, |value, field| &mut value[field]) = kept.clone();
    }
    Some(spec)
}

/// Whether a tree of managed fields has any off this path.
fn has_more_than(fields: &Value, path: &[&str]) -> bool {
    let mut fields = fields.as_object().into_iter().flatten().filter(|(key, _)| *key != ".");
    fields.any(|(key, below)| match path {
        [next, rest @ ..] if key.strip_prefix("f:") == Some(next) => {
            !rest.is_empty() && has_more_than(below, rest)
        }
        _ => true,
    })
}

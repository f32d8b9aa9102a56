//! What the cache keeps of an object, and how that is read.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
};

use kube::{ResourceExt, api::DynamicObject};
use kynomesh_api::{AgentSet, names};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::render::meta::{self, Kind};

/// An object in the form that [`compact`] leaves.
pub(super) type CachedObject = Arc<DynamicObject>;

pub(super) const OWNERS: [Kind; 2] = [Kind::AgentSet, Kind::AgentDeploy];
const STATUS_IS_READ: [Kind; 5] =
    [Kind::AgentSet, Kind::AgentDeploy, Kind::Deployment, Kind::PersistentVolumeClaim, Kind::Pod];

pub(super) fn label<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str)
}

/// Shrinks an object to its metadata, a `digest` that changes with any edit, its `status` if that is read, and
/// under `kept` the few other fields that are read. Large parts are kept as JSON text, which is a
/// tenth the size of a parsed tree.
pub(super) fn compact(kind: Kind, object: &mut DynamicObject) {
    let is_state = label(object, meta::COMPONENT) == Some(names::DAEMON) && kind == Kind::ConfigMap;
    let DynamicObject { metadata, data, .. } = object;
    let mut take = |field| data.as_object_mut().and_then(|it| it.remove(field)).unwrap_or_default();
    let status = take("status");
    if is_state {
        take("data");
    }
    metadata.managed_fields = None;
    let owners = json!(metadata.owner_references);
    let digest = digest(&(&metadata.labels, &metadata.annotations, owners, &*data));
    let annotations = metadata.annotations.iter_mut();
    annotations.for_each(|all| all.retain(|key, _| key.starts_with(names::GROUP)));
    let kept = match kind {
        Kind::AgentSet | Kind::AgentDeploy => data["spec"].to_string().into(),
        Kind::Pod => data["spec"]["nodeName"].take(),
        Kind::Secret => data["data"].take(),
        Kind::PersistentVolumeClaim => data["spec"].take(),
        Kind::Deployment => {
            json!({"replicas": data["spec"]["replicas"], "hash": meta::hash_of(data)})
        }
        _ => Value::Null,
    };
    let status = STATUS_IS_READ.contains(&kind).then(|| status.to_string());
    *data = json!({"digest": digest, "status": status, "kept": kept});
}

/// It tells whether something has changed. It is never stored, since another build may differ.
pub(super) fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// How a cached object differs from its last version.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    /// In nothing that a reconcile reads.
    Unread,
    Status,
    Other,
}

impl Change {
    pub(super) fn of(kind: Kind, old: &DynamicObject, new: &DynamicObject) -> Self {
        if old.data["digest"] != new.data["digest"]
            || old.metadata.uid != new.metadata.uid
            || old.metadata.deletion_timestamp != new.metadata.deletion_timestamp
        {
            return Self::Other;
        }
        // An owner's status is written for one version. If that fails, the next has to be reconciled.
        match OWNERS.contains(&kind) || old.data["status"] != new.data["status"] {
            true => Self::Status,
            false => Self::Unread,
        }
    }
}

pub(super) fn status_of<T: Default + for<'a> Deserialize<'a>>(cached: &DynamicObject) -> T {
    serde_json::from_str(cached.data["status"].as_str().unwrap_or_default()).unwrap_or_default()
}

pub(super) fn spec_of<T: for<'a> Deserialize<'a>>(cached: &DynamicObject) -> serde_json::Result<T> {
    serde_json::from_str(cached.data["kept"].as_str().unwrap_or_default())
}

/// A cached AgentSet, with its name, its namespace and its spec.
pub(super) fn set_of(cached: &DynamicObject) -> serde_json::Result<AgentSet> {
    let mut set = AgentSet::new(&cached.name_any(), spec_of(cached)?);
    set.metadata.namespace = cached.namespace();
    Ok(set)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_counts_only_if_a_reconcile_could_read_it() {
        let change = |kind, pointer: &str| {
            let old = json!({
                "metadata": {"uid": "", "resourceVersion": "", "labels": {"a": ""}, "deletionTimestamp": null},
                "spec": {"a": ""},
                "status": {"a": ""},
            });
            let mut new = old.clone();
            *new.pointer_mut(pointer).unwrap() = json!("2027-01-01T00:00:00Z");
            let [old, new] = [old, new].map(|it| {
                let mut object = serde_json::from_value(it).unwrap();
                compact(kind, &mut object);
                object
            });
            Change::of(kind, &old, &new)
        };
        for read in
            ["/spec/a", "/metadata/labels/a", "/metadata/uid", "/metadata/deletionTimestamp"]
        {
            assert_eq!(change(Kind::Service, read), Change::Other, "{read}");
        }
        assert_eq!(change(Kind::PodDisruptionBudget, "/status/a"), Change::Unread);
        assert_eq!(change(Kind::Pod, "/status/a"), Change::Status);
        assert_eq!(change(Kind::Pod, "/metadata/resourceVersion"), Change::Unread);
        assert_eq!(change(Kind::AgentSet, "/metadata/resourceVersion"), Change::Status);
    }
}

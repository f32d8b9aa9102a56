//! What the controller has seen of the cluster, and whom each change concerns.
//!
//! Objects are watched untyped, so that one which does not parse cannot stop a watch. Of each, only
//! what is read later is kept.

use std::{collections::HashMap, pin::pin, sync::Arc};

use futures::{StreamExt, channel::mpsc::UnboundedSender};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use kynomesh_api::{fingerprint, names};
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use crate::render::meta::{self, Kind};

/// A list is held whole in memory, a page at a time.
const PAGE: u32 = 50;

/// A slimmed object.
pub(super) type Seen = Arc<DynamicObject>;
pub(super) type Queue = UnboundedSender<ObjectRef<DynamicObject>>;

pub(super) struct Cache {
    stores: HashMap<Kind, Store<DynamicObject>>,
    pub(super) sets: Queue,
    pub(super) deploys: Queue,
}

impl Cache {
    pub(super) fn new(
        sets: Queue,
        deploys: Queue,
    ) -> (Self, [(Kind, Writer<DynamicObject>); Kind::ALL.len()]) {
        let writers = Kind::ALL.map(|kind| (kind, Writer::new(kind.resource())));
        let stores = writers.iter().map(|(kind, writer)| (*kind, writer.as_reader())).collect();
        (Self { stores, sets, deploys }, writers)
    }

    pub(super) fn store(&self, kind: Kind) -> &Store<DynamicObject> {
        &self.stores[&kind]
    }

    pub(super) async fn filled(&self) {
        for store in self.stores.values() {
            let _ = store.wait_until_ready().await;
        }
    }

    pub(super) fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Seen> {
        self.store(kind).get(&reference(kind, namespace, name))
    }

    /// In the order of their names.
    pub(super) fn labelled(
        &self,
        kind: Kind,
        namespace: &str,
        labels: &[(&str, &str)],
    ) -> Vec<Seen> {
        let mut found = self.store(kind).state_filter(|object| {
            object.metadata.namespace.as_deref() == Some(namespace)
                && labels.iter().all(|(key, value)| label(object, key) == Some(value))
        });
        found.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        found
    }

    /// Runs for the life of the controller.
    pub(super) async fn watch(
        &self,
        api: Api<DynamicObject>,
        kind: Kind,
        mut writer: Writer<DynamicObject>,
    ) {
        let config = watcher::Config::default().page_size(PAGE);
        let config = match kind {
            Kind::AgentSet | Kind::AgentDeploy => config,
            _ => config.labels(&format!("{}={}", meta::PART_OF, meta::PRODUCT)),
        };
        let mut events = pin!(watcher::watcher(api, config).default_backoff());
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event.modify(|object| slim(kind, object)),
                Err(error) => {
                    warn!(?kind, %error, "cannot watch; trying again");
                    continue;
                }
            };
            writer.apply_watcher_event(&event);
            match &event {
                Event::Apply(object) | Event::Delete(object) => self.changed(kind, object),
                // Anything may have happened while the watch was down.
                Event::InitDone => self.queue_all(),
                Event::Init | Event::InitApply(_) => {}
            }
        }
    }

    fn changed(&self, kind: Kind, object: &DynamicObject) {
        let namespace = meta::namespace_of(object);
        self.queue(kind, &namespace, &object.name_any());
        for owner in object.owner_references() {
            Kind::named(&owner.kind).inspect(|kind| self.queue(*kind, &namespace, &owner.name));
        }
        match (kind, label(object, meta::SET), label(object, meta::NAME)) {
            (Kind::Pod, Some(set), _) if label(object, meta::COMPONENT) == Some(names::DAEMON) => {
                self.queue(Kind::AgentSet, &namespace, set);
            }
            (Kind::Pod, _, Some(deploy)) => self.queue(Kind::AgentDeploy, &namespace, deploy),
            // Agents follow their set's authority, and their peers' certificates.
            (Kind::Secret | Kind::Deployment, Some(set), _) => {
                for deploy in self.labelled(Kind::AgentDeploy, &namespace, &[(meta::SET, set)]) {
                    self.queue(Kind::AgentDeploy, &namespace, &deploy.name_any());
                }
            }
            _ => {}
        }
    }

    fn queue_all(&self) {
        for kind in [Kind::AgentSet, Kind::AgentDeploy] {
            for object in self.store(kind).state() {
                self.queue(kind, &meta::namespace_of(&*object), &object.name_any());
            }
        }
    }

    fn queue(&self, kind: Kind, namespace: &str, name: &str) {
        let queue = match kind {
            Kind::AgentSet => &self.sets,
            Kind::AgentDeploy => &self.deploys,
            _ => return,
        };
        let _ = queue.unbounded_send(reference(kind, namespace, name));
    }
}

fn reference(kind: Kind, namespace: &str, name: &str) -> ObjectRef<DynamicObject> {
    ObjectRef::new_with(name, kind.resource()).within(namespace)
}

fn label<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str)
}

/// Leaves its metadata, a `digest` that changes with any edit, and the few parts that are read.
/// Large parts are kept as text, which is a tenth the size of a tree.
pub(super) fn slim(kind: Kind, object: &mut DynamicObject) {
    let is_state = label(object, meta::COMPONENT) == Some(names::DAEMON) && kind == Kind::ConfigMap;
    let DynamicObject { metadata, data, .. } = object;
    let mut take = |field| data.as_object_mut().and_then(|it| it.remove(field)).unwrap_or_default();
    let status = take("status");
    if is_state {
        take("data");
    }
    metadata.managed_fields = None;
    let digest =
        fingerprint(&(&metadata.labels, &metadata.annotations, &metadata.owner_references, &*data));
    let annotations = metadata.annotations.iter_mut();
    annotations.for_each(|all| all.retain(|key, _| key.starts_with(names::GROUP)));
    let kept = match kind {
        Kind::AgentSet | Kind::AgentDeploy => data["spec"].to_string().into(),
        Kind::Secret => data["data"].take(),
        Kind::Deployment => {
            let hash = &data["spec"]["template"]["metadata"]["annotations"][meta::HASH];
            json!({"replicas": data["spec"]["replicas"], "hash": hash})
        }
        _ => Value::Null,
    };
    *data = json!({"digest": digest, "status": status.to_string(), "kept": kept});
}

pub(super) fn status_of<T: Default + for<'a> Deserialize<'a>>(seen: &DynamicObject) -> T {
    serde_json::from_str(seen.data["status"].as_str().unwrap_or_default()).unwrap_or_default()
}

pub(super) fn spec_of<T: for<'a> Deserialize<'a>>(seen: &DynamicObject) -> serde_json::Result<T> {
    serde_json::from_str(seen.data["kept"].as_str().unwrap_or_default())
}

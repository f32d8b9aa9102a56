//! The controller's cache of the cluster. Each change queues the objects that need a reconcile.
//!
//! Objects are watched untyped, so that one which does not parse cannot stop a watch. Only the
//! fields that are read later are kept.

use std::{cell::RefCell, collections::HashMap, pin::pin};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded},
};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use kynomesh_api::names;
use tokio::sync::{Notify, watch};
use tracing::warn;

use super::{
    cached_object::{CachedObject, Change, OWNERS, compact, label},
    label_index::LabelIndex,
};
use crate::render::meta::{self, Kind};

/// Each page of a list is held whole in memory, so pages are small.
const PAGE_SIZE: u32 = 50;

pub(crate) type Writers = Vec<(Kind, Writer<DynamicObject>)>;
type Reference = ObjectRef<DynamicObject>;

pub(crate) struct Cache {
    stores: HashMap<Kind, Store<DynamicObject>>,
    index: RefCell<LabelIndex>,
    /// The kinds whose first list has not succeeded yet, each with its last error.
    unsynced: watch::Sender<HashMap<Kind, String>>,
    /// The reconcile queues of AgentSets and AgentDeploys. They are closed while another replica
    /// leads.
    queues: RefCell<HashMap<Kind, UnboundedSender<Reference>>>,
    /// Notified whenever an AgentSet or an AgentDeploy is queued.
    pub(super) changes: Notify,
    has_gate: bool,
}

impl Cache {
    /// Watching namespaces needs a cluster-wide right, so it is done only if `has_namespaces` says
    /// that a selector needs them.
    pub(super) fn new(has_gate: bool, has_namespaces: bool) -> (Self, Writers) {
        let mut writers = Vec::from(Kind::ALL.map(|kind| (kind, Writer::new(kind.resource()))));
        let stores = writers.iter().map(|(kind, writer)| (*kind, writer.as_reader())).collect();
        writers.retain(|(kind, _)| has_namespaces || *kind != Kind::Namespace);
        let unsynced = watch::Sender::new(
            writers.iter().map(|(kind, _)| (*kind, "no answer".into())).collect(),
        );
        (
            Self {
                stores,
                index: RefCell::default(),
                unsynced,
                queues: RefCell::default(),
                changes: Notify::new(),
                has_gate,
            },
            writers,
        )
    }

    /// Opens the reconcile queues of AgentSets and AgentDeploys, with every existing object queued.
    pub(super) fn new_queues(&self) -> [UnboundedReceiver<Reference>; 2] {
        let queues = OWNERS.map(|kind| {
            // Unbounded, because a watch must never block. The receiver takes each item at once and
            // merges duplicates, so the channel stays short.
            let (sender, receiver) = unbounded();
            self.queues.borrow_mut().insert(kind, sender);
            receiver
        });
        self.queue_all();
        queues
    }

    pub(super) fn store(&self, kind: Kind) -> &Store<DynamicObject> {
        &self.stores[&kind]
    }

    /// Waits until every kind has been listed once.
    pub(crate) async fn synced(&self) {
        let _ = self.unsynced.subscribe().wait_for(HashMap::is_empty).await;
    }

    /// A message that names the kinds not listed yet, with the first one's error.
    pub(crate) fn sync_error(&self) -> String {
        let unsynced = self.unsynced.borrow();
        let kinds: Vec<_> =
            Kind::ALL.into_iter().filter(|kind| unsynced.contains_key(kind)).collect();
        let cause = kinds.first().and_then(|kind| unsynced.get(kind));
        format!("cannot list {kinds:?}: {}", cause.map_or("", String::as_str))
    }

    pub(super) fn namespace(&self, name: &str) -> Option<CachedObject> {
        self.store(Kind::Namespace).get(&ObjectRef::new_with(name, Kind::Namespace.resource()))
    }

    pub(super) fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<CachedObject> {
        self.store(kind).get(&reference(kind, namespace, name))
    }

    /// The objects whose label `key` has `value`, sorted by name. `key` is one of those in `label_index.rs`.
    pub(super) fn labelled(
        &self,
        kind: Kind,
        namespace: &str,
        (key, value): (&'static str, &str),
    ) -> Vec<CachedObject> {
        let index = self.index.borrow();
        index
            .names(kind, namespace, (key, value))
            .filter_map(|name| self.get(kind, namespace, name))
            .collect()
    }

    /// Runs for the life of the controller.
    pub(super) async fn watch(
        &self,
        api: Api<DynamicObject>,
        kind: Kind,
        mut writer: Writer<DynamicObject>,
    ) {
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let config = match kind {
            Kind::AgentSet | Kind::AgentDeploy | Kind::Namespace => config,
            _ => config.labels(&format!("{}={}", meta::PART_OF, meta::PRODUCT)),
        };
        let mut events = pin!(watcher::watcher(api, config).default_backoff());
        while let Some(event) = events.next().await {
            let event = match event {
                Ok(event) => event.modify(|object| compact(kind, object)),
                Err(error) => {
                    warn!(?kind, %error, "cannot watch; trying again");
                    self.unsynced.send_modify(|all| {
                        all.entry(kind).and_modify(|cause| *cause = error.to_string());
                    });
                    continue;
                }
            };
            let old = self.apply(kind, &event, &mut writer);
            match &event {
                Event::Apply(new) => {
                    match old.map_or(Change::Other, |old| Change::of(kind, &old, new)) {
                        Change::Unread => {}
                        change => self.changed(kind, new, change),
                    }
                }
                Event::Delete(object) => self.changed(kind, object, Change::Other),
                // Any change may have been missed while the watch was down.
                Event::InitDone => {
                    self.unsynced.send_modify(|all| drop(all.remove(&kind)));
                    self.queue_all();
                }
                Event::Init | Event::InitApply(_) => {}
            }
        }
    }

    /// Updates the store and the index together. Returns the version that the event replaces.
    fn apply(
        &self,
        kind: Kind,
        event: &Event<DynamicObject>,
        writer: &mut Writer<DynamicObject>,
    ) -> Option<CachedObject> {
        let mut index = self.index.borrow_mut();
        let old = match event {
            Event::Apply(it) | Event::Delete(it) => {
                self.get(kind, &meta::namespace_of(it), &it.name_any())
            }
            Event::Init | Event::InitApply(_) | Event::InitDone => None,
        };
        if let Some(old) = &old {
            index.remove(kind, old);
        }
        writer.apply_watcher_event(event);
        match event {
            Event::Apply(object) => index.add(kind, object),
            Event::InitDone => index.replace(kind, &self.store(kind).state()),
            Event::Delete(_) | Event::Init | Event::InitApply(_) => {}
        }
        old
    }

    fn changed(&self, kind: Kind, object: &DynamicObject, change: Change) {
        let namespace = meta::namespace_of(object);
        self.queue(kind, &namespace, &object.name_any());
        for owner in object.owner_references() {
            Kind::named(&owner.kind).inspect(|kind| self.queue(*kind, &namespace, &owner.name));
        }
        match (kind, label(object, meta::SET), label(object, meta::NAME)) {
            (Kind::Pod, Some(set), _) if label(object, meta::COMPONENT) == Some(names::DAEMON) => {
                self.queue(Kind::AgentSet, &namespace, set);
            }
            // The journal's claim and key may have no owner, and no agent depends on any of these.
            (_, Some(set), _) if label(object, meta::COMPONENT) == Some(names::JOURNAL) => {
                self.queue(Kind::AgentSet, &namespace, set);
            }
            (Kind::Pod | Kind::EndpointSlice, Some(set), _)
                if label(object, meta::COMPONENT) == Some(names::ACTIVATOR) =>
            {
                self.queue(Kind::AgentSet, &namespace, set);
                if kind == Kind::Pod {
                    self.queue_agents(&namespace, set);
                }
            }
            (Kind::Pod, _, Some(deploy)) => self.queue(Kind::AgentDeploy, &namespace, deploy),
            // Agents depend on their set's authority and daemon, and on their peers' certificates.
            (Kind::Deployment, ..)
                if change == Change::Status && label(object, meta::COMPONENT) == Some("agent") => {}
            (Kind::Secret | Kind::Deployment, Some(set), _) => self.queue_agents(&namespace, set),
            // A set's status tells them only whether the gate has admitted it.
            (Kind::AgentSet, ..) if self.has_gate || change != Change::Status => {
                self.queue_agents(&namespace, &object.name_any());
            }
            _ => {}
        }
    }

    fn queue_agents(&self, namespace: &str, set: &str) {
        for deploy in self.labelled(Kind::AgentDeploy, namespace, (meta::SET, set)) {
            self.queue(Kind::AgentDeploy, namespace, &deploy.name_any());
        }
    }

    fn queue_all(&self) {
        for kind in OWNERS {
            for object in self.store(kind).state() {
                self.queue(kind, &meta::namespace_of(&*object), &object.name_any());
            }
        }
    }

    fn queue(&self, kind: Kind, namespace: &str, name: &str) {
        if let Some(queue) = self.queues.borrow().get(&kind) {
            let _ = queue.unbounded_send(reference(kind, namespace, name));
            self.changes.notify_one();
        }
    }
}

fn reference(kind: Kind, namespace: &str, name: &str) -> Reference {
    ObjectRef::new_with(name, kind.resource()).within(namespace)
}

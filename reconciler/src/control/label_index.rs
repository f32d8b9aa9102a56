//! Finds cached objects by a label, so that a reconcile need not look through all of their kind.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use kube::{ResourceExt, api::DynamicObject};

use crate::render::meta::{self, Kind};

/// The labels by which objects are looked for.
const INDEXED: [(Kind, &str); 3] =
    [(Kind::AgentDeploy, meta::SET), (Kind::EndpointSlice, meta::SET), (Kind::Pod, meta::NAME)];

/// A kind, a namespace, and a label's key and value.
type Key = (Kind, String, &'static str, String);

#[derive(Default)]
pub(super) struct LabelIndex(HashMap<Key, BTreeSet<String>>);

impl LabelIndex {
    /// In order.
    pub(super) fn names(
        &self,
        kind: Kind,
        namespace: &str,
        (key, value): (&'static str, &str),
    ) -> impl Iterator<Item = &String> {
        debug_assert!(INDEXED.contains(&(kind, key)));
        self.0.get(&(kind, namespace.to_owned(), key, value.to_owned())).into_iter().flatten()
    }

    pub(super) fn add(&mut self, kind: Kind, object: &DynamicObject) {
        for key in keys(kind, object) {
            self.0.entry(key).or_default().insert(object.name_any());
        }
    }

    pub(super) fn remove(&mut self, kind: Kind, object: &DynamicObject) {
        for key in keys(kind, object) {
            if self
                .0
                .get_mut(&key)
                .is_some_and(|names| names.remove(&object.name_any()) && names.is_empty())
            {
                self.0.remove(&key);
            }
        }
    }

    /// Makes `objects` all that there are of their kind.
    pub(super) fn replace(&mut self, kind: Kind, objects: &[Arc<DynamicObject>]) {
        self.0.retain(|key, _| key.0 != kind);
        objects.iter().for_each(|object| self.add(kind, object));
    }
}

fn keys(kind: Kind, object: &DynamicObject) -> impl Iterator<Item = Key> {
    let labels = INDEXED.iter().filter(move |it| it.0 == kind);
    labels.filter_map(move |(_, key)| {
        Some((kind, meta::namespace_of(object), *key, object.labels().get(*key)?.clone()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(namespace: &str, name: &str, owner: &str) -> DynamicObject {
        let mut pod = DynamicObject::new(name, &Kind::Pod.resource()).within(namespace);
        pod.labels_mut().insert(meta::NAME.to_owned(), owner.to_owned());
        pod
    }

    #[test]
    fn it_finds_what_is_there_now_and_keeps_nothing_of_what_has_gone() {
        let mut index = LabelIndex::default();
        let names = |index: &LabelIndex| {
            index.names(Kind::Pod, "n", (meta::NAME, "a")).cloned().collect::<Vec<_>>()
        };
        let pods =
            [pod("n", "2", "a"), pod("n", "1", "a"), pod("n", "3", "b"), pod("other", "4", "a")];
        pods.iter().for_each(|pod| index.add(Kind::Pod, pod));
        assert_eq!(names(&index), ["1", "2"]);
        index.replace(Kind::Pod, &[pods[0].clone().into()]);
        assert_eq!(names(&index), ["2"]);
        index.remove(Kind::Pod, &pods[0]);
        assert!(index.0.is_empty());
    }
}

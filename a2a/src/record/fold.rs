//! Builds up a task from its agent's tasks and updates, as the stock SDKs do for their stores.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
};

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use super::view::View;
use crate::translate::model::{Object, Value};

/// A task so far. Each step takes time only for what it adds, except [`Self::merge_task`].
#[derive(Default)]
pub(super) struct Fold<'a> {
    context: String,
    status: Object<'a>,
    /// By id, in the order in which they first came.
    artifacts: IndexMap<String, Artifact<'a>>,
    /// Each with its [`fingerprint`].
    history: Vec<(u64, Object<'a>)>,
    metadata: Metadata,
}

struct Artifact<'a> {
    /// All but the parts and the metadata.
    fields: Object<'a>,
    parts: Vec<Object<'a>>,
    metadata: Metadata,
}

#[derive(Default)]
struct Metadata(IndexMap<String, Box<RawValue>>);

impl<'a> Fold<'a> {
    /// Takes a task that may have left something out, so nothing is removed.
    pub(super) fn merge_task(&mut self, mut task: Object<'a>) {
        let history: Vec<_> =
            task.take_objects("history").into_iter().map(with_fingerprint).collect();
        if let Some(status) = task.take_object("status") {
            // The task may only repeat the status that is known.
            if status_fingerprint(&status) == status_fingerprint(&self.status) {
                self.status.take("message");
            }
            self.set_status(status);
        }
        // What the task has is the end of the history.
        if !history.is_empty() {
            let repeated: HashSet<_> = history.iter().map(|it| it.0).collect();
            self.history.retain(|it| !repeated.contains(&it.0));
            self.history.extend(history);
        }
        for artifact in task.take_objects("artifacts") {
            self.add_artifact(artifact, false);
        }
        self.metadata.merge(&task);
        self.note_context(&task);
    }

    pub(super) fn update_status(&mut self, mut update: Object<'a>) {
        self.set_status(update.take_object("status").unwrap_or_default());
        self.metadata.merge(&update);
        self.note_context(&update);
    }

    pub(super) fn update_artifact(&mut self, mut update: Object<'a>) {
        if let Some(artifact) = update.take_object("artifact") {
            self.add_artifact(artifact, matches!(update.get("append"), Some(Value::Bool(true))));
        }
        self.note_context(&update);
    }

    /// The context that the agent has named, or empty.
    pub(super) fn context(&self) -> &str {
        &self.context
    }

    pub(super) fn into_task(mut self, id: &'a str, context: String, view: View) -> Object<'a> {
        let mut task = Object::of("id", Value::text(id));
        if !context.is_empty() {
            task.add_default("contextId", Value::text(context));
        }
        task.add_default("status", Value::Object(self.status));
        let artifacts = self.artifacts.into_values().filter(|_| view.include_artifacts);
        add_list(&mut task, "artifacts", artifacts.map(Artifact::into_object));
        let history = self.history.drain(view.skipped_messages(self.history.len())..);
        add_list(&mut task, "history", history.map(|(_, message)| message));
        self.metadata.add_to(&mut task);
        task
    }

    fn set_status(&mut self, status: Object<'a>) {
        let earlier = mem::replace(&mut self.status, status).take_object("message");
        self.history.extend(earlier.map(with_fingerprint));
    }

    /// A chunk whose start is not known begins the artifact, since its caller has seen it.
    fn add_artifact(&mut self, mut fields: Object<'a>, is_chunk: bool) {
        let (id, parts) = (fields.text("artifactId").into_owned(), fields.take_objects("parts"));
        if let Some(known) = self.artifacts.get_mut(&id).filter(|_| is_chunk) {
            known.parts.extend(parts);
            return known.metadata.merge(&fields);
        }
        let mut metadata = Metadata::default();
        metadata.merge(&fields);
        fields.take("metadata");
        self.artifacts.insert(id, Artifact { fields, parts, metadata });
    }

    fn note_context(&mut self, message: &Object) {
        if self.context.is_empty() {
            self.context = message.text("contextId").into_owned();
        }
    }
}

impl<'a> Artifact<'a> {
    fn into_object(mut self) -> Object<'a> {
        add_list(&mut self.fields, "parts", self.parts.into_iter());
        self.metadata.add_to(&mut self.fields);
        self.fields
    }
}

impl Metadata {
    /// Sets each key that the metadata of `message` has.
    fn merge(&mut self, message: &Object) {
        if let Some(Value::Json(json)) = message.get("metadata") {
            self.0.extend(serde_json::from_str::<IndexMap<_, _>>(json.get()).unwrap_or_default());
        }
    }

    fn add_to(&self, message: &mut Object) {
        if !self.0.is_empty()
            && let Ok(json) = to_raw_value(&self.0)
        {
            message.add_default("metadata", Value::Json(Cow::Owned(json)));
        }
    }
}

fn add_list<'a>(
    message: &mut Object<'a>,
    name: &'static str,
    items: impl Iterator<Item = Object<'a>>,
) {
    let items: Vec<_> = items.map(Value::Object).collect();
    if !items.is_empty() {
        message.add_default(name, Value::List(items));
    }
}

/// The same for one message in any dialect. Some callers give all of their messages one id.
fn fingerprint(message: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    (message.text("messageId"), message.text("role")).hash(&mut hasher);
    if let Some(Value::List(parts)) = message.get("parts") {
        for part in parts {
            if let Value::Object(part) = part {
                part.text("text").hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}

fn with_fingerprint(message: Object) -> (u64, Object) {
    (fingerprint(&message), message)
}

fn status_fingerprint(status: &Object) -> Option<u64> {
    match status.get("message")? {
        Value::Object(message) => Some(fingerprint(message)),
        _ => None,
    }
}

//! Reads the YAML and JSON files that people keep.

mod shape;

use std::io::Read;

use kube::Resource;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{budget, options};

use crate::{AgentDeploy, AgentSet, Findings, names::GROUP};

/// The API server stores no object of more than 1.5 MiB, but a file may hold many.
const MOST_BYTES: usize = 16 << 20;

/// One of this API's objects.
#[derive(Debug)]
pub enum Object {
    /// A set.
    Set(Box<AgentSet>),
    /// An agent on its own.
    Deploy(Box<AgentDeploy>),
}

/// A document that is one of this API's objects, or is meant to be.
#[derive(Debug)]
pub struct Document {
    /// Its kind and name, as far as it has them.
    pub title: String,
    /// The object, if it has no fault.
    pub object: Option<Object>,
    /// Everything that is wrong with it.
    pub findings: Findings,
}

/// Checks each of this API's objects in a file, and passes over other kinds.
///
/// Text that is not YAML ends the reading, as a last document with that fault.
pub fn read_manifest(mut file: impl Read) -> Vec<Document> {
    let options = options! {
        budget: budget! { max_reader_input_bytes: Some(MOST_BYTES) },
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    let mut documents = Vec::new();
    for value in serde_saphyr::read_with_options(&mut file, options) {
        match value {
            Ok(value) => documents.extend(unlisted(value).into_iter().filter_map(document)),
            Err(error) => {
                let mut findings = Findings::default();
                findings.fault("", format!("cannot be read as YAML: {error}"));
                documents.push(Document { title: String::new(), object: None, findings });
                break;
            }
        }
    }
    documents
}

/// The objects as YAML documents.
pub fn to_yaml(objects: &[Value]) -> Result<String, impl std::error::Error + use<>> {
    serde_saphyr::to_string_multiple(objects)
}

/// `kubectl get -o yaml` wraps objects in a list.
fn unlisted(mut value: Value) -> Vec<Value> {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match &mut value {
        Value::Array(items) => std::mem::take(items),
        Value::Object(list) if is_list => list.remove("items").map(unlisted).unwrap_or_default(),
        _ => vec![value],
    }
}

fn document(value: Value) -> Option<Document> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (version, kind) = (text(&value["apiVersion"]), text(&value["kind"]));
    let title = format!("{kind} {}", text(&value["metadata"]["name"]));
    let title = title.trim().escape_debug().to_string();
    let mut findings = Findings::default();
    let object = match &*kind {
        "AgentSet" => checked(value, AgentSet::validate, &mut findings).map(Object::Set),
        "AgentDeploy" => checked(value, AgentDeploy::validate, &mut findings).map(Object::Deploy),
        _ if version.starts_with(GROUP) => {
            findings.fault("kind", "write AgentSet or AgentDeploy");
            None
        }
        _ => return None,
    };
    Some(Document { title, object: object.filter(|_| findings.faults.is_empty()), findings })
}

fn checked<K: DeserializeOwned + JsonSchema + Resource<DynamicType = ()>>(
    mut value: Value,
    validate: fn(&K) -> Findings,
    findings: &mut Findings,
) -> Option<Box<K>> {
    let fields = value.as_object_mut()?;
    let version = K::api_version(&());
    if fields.remove("apiVersion").is_none_or(|written| written != *version) {
        findings.fault("apiVersion", format!("write {version}"));
    }
    fields.remove("kind");
    // The API server ignores it too.
    fields.remove("status");
    shape::conform::<K>(&mut value, findings);
    match serde_json::from_value(value) {
        Ok(object) => {
            findings.add_unless_covered(validate(&object));
            Some(Box::new(object))
        }
        Err(error) => {
            findings.fault("", error.to_string());
            None
        }
    }
}

#[cfg(test)]
mod tests;

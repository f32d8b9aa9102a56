//! Reads the YAML and JSON files that people keep.

mod schema;

use std::io::Read;

use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::options;

use crate::{AgentDeploy, AgentSet, Configuration, Findings, names::GROUP};

/// The API server stores no object of more than 1.5 MiB, but a file may hold many.
const MAX_FILE_BYTES: usize = 16 << 20;

/// Fields that later releases of Kueue have added to its Configuration.
const KUEUE_ONLY_FIELDS: [&str; 11] = [
    "admissionFairSharing",
    "fairSharing",
    "featureGates",
    "integrations.externalFrameworks",
    "integrations.labelKeysToCopy",
    "managedJobsNamespaceSelector",
    "multiKueue",
    "objectRetentionPolicies",
    "resources",
    "waitForPodsReady.recoveryTimeout",
    "waitForPodsReady.requeuingStrategy",
];

/// One of this API's objects.
#[derive(Debug)]
pub enum Object {
    /// A set.
    Set(Box<AgentSet>),
    /// An agent on its own.
    Deploy(Box<AgentDeploy>),
    /// The controller's settings.
    Configuration(Box<Configuration>),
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

/// Parses and validates each of this API's objects in a file, and skips other kinds.
///
/// Invalid YAML ends the reading. The last document returned then has that fault.
pub fn read_manifest(file: impl Read) -> Vec<Document> {
    read_manifest_with(file, drop)
}

/// The same, and gives each object of another API, such as a Secret, to `on_other`.
pub fn read_manifest_with(file: impl Read, mut on_other: impl FnMut(Value)) -> Vec<Document> {
    let mut bytes = Vec::new();
    match file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes) {
        Ok(..=MAX_FILE_BYTES) => {}
        Ok(_) => {
            let limit = MAX_FILE_BYTES >> 20;
            return vec![unreadable(format!("is over the limit of {limit} MiB; split it"))];
        }
        Err(error) => return vec![unreadable(format!("cannot be read: {error}"))],
    }
    let options = options! {
        // As kubectl reads `defaultMode: 0644`.
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    let mut documents = Vec::new();
    for value in serde_saphyr::read_with_options(&mut &bytes[..], options) {
        let Ok(value) = value.map_err(|error| {
            documents.push(unreadable(format!("cannot be read as YAML: {error}")));
        }) else {
            break;
        };
        for item in list_items(value) {
            match read_object(item.clone()) {
                Some(document) => documents.push(document),
                None => on_other(item),
            }
        }
    }
    documents
}

fn unreadable(cause: String) -> Document {
    let mut findings = Findings::default();
    findings.fault("", cause);
    Document { title: String::new(), object: None, findings }
}

/// The objects as YAML documents.
pub fn to_yaml(objects: &[Value]) -> Result<String, impl std::error::Error + use<>> {
    serde_saphyr::to_string_multiple(objects)
}

/// The items of a list, as `kubectl get -o yaml` writes one, or else the value itself.
fn list_items(mut value: Value) -> Vec<Value> {
    let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match &mut value {
        Value::Array(items) => std::mem::take(items),
        Value::Object(list) if is_list => list.remove("items").map(list_items).unwrap_or_default(),
        _ => vec![value],
    }
}

/// Parses and validates one object. Returns `None` if it belongs to another API.
pub fn read_object(value: Value) -> Option<Document> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (version, kind) = (text(&value["apiVersion"]), text(&value["kind"]));
    let title = format!("{kind} {}", text(&value["metadata"]["name"]));
    let title = title.trim().escape_debug().to_string();
    let group = version.split('/').next().unwrap_or_default();
    let is_configuration = group == GROUP && kind == "Configuration"
        || Configuration::VERSIONS.iter().any(|it| it.split('/').next() == Some(group));
    let mut findings = Findings::default();
    let object = match &*kind {
        "AgentSet" => {
            read_resource(value, &schema::SET, AgentSet::validate, &mut findings).map(Object::Set)
        }
        "AgentDeploy" => {
            read_resource(value, &schema::DEPLOY, AgentDeploy::validate, &mut findings)
                .map(Object::Deploy)
        }
        // Other APIs have a kind of this name too.
        "Configuration" if is_configuration || version.is_empty() => {
            let mut fields = without_type_meta(value, &Configuration::VERSIONS, &mut findings);
            remove_kueue_only_fields(&mut fields, &mut findings);
            schema::check_and_repair(&mut fields, &schema::CONFIGURATION, &mut findings);
            deserialize_and_validate(fields, Configuration::validate, &mut findings)
                .map(Object::Configuration)
        }
        _ if is_configuration || group == GROUP => {
            let kinds = if is_configuration { "Configuration" } else { "AgentSet or AgentDeploy" };
            findings.fault("kind", format!("write {kinds}"));
            None
        }
        _ => return None,
    };
    Some(Document { title, object: object.filter(|_| findings.faults.is_empty()), findings })
}

fn read_resource<K: DeserializeOwned + Resource<DynamicType = ()>>(
    mut value: Value,
    schema: &Value,
    validate: fn(&K) -> Findings,
    findings: &mut Findings,
) -> Option<Box<K>> {
    // The API server ignores a status in a manifest too.
    value.as_object_mut()?.remove("status");
    let mut fields = without_type_meta(value, &[&K::api_version(&())], findings);
    schema::check_and_repair(&mut fields, schema, findings);
    deserialize_and_validate(fields, validate, findings)
}

fn without_type_meta(mut value: Value, versions: &[&str], findings: &mut Findings) -> Value {
    if versions.iter().all(|version| value["apiVersion"] != *version) {
        findings.fault("apiVersion", format!("write {}", versions.join(" or ")));
    }
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !["apiVersion", "kind"].contains(&name.as_str()));
    }
    value
}

fn remove_kueue_only_fields(fields: &mut Value, findings: &mut Findings) {
    for path in KUEUE_ONLY_FIELDS {
        let (section, name) = match path.split_once('.') {
            Some((section, name)) => (fields.get_mut(section), name),
            None => (Some(&mut *fields), path),
        };
        if section.and_then(|it| it.as_object_mut()?.remove(name)).is_some() {
            findings.warn(path, "is Kueue's, and has no effect here");
        }
    }
}

fn deserialize_and_validate<T: DeserializeOwned>(
    fields: Value,
    validate: fn(&T) -> Findings,
    findings: &mut Findings,
) -> Option<Box<T>> {
    let object =
        serde_json::from_value(fields).inspect_err(|error| findings.fault("", error.to_string()));
    let object = object.ok()?;
    findings.add_unless_covered(validate(&object));
    Some(Box::new(object))
}

#[cfg(test)]
mod tests;

//! Checks a document against its type's JSON schema.
//!
//! A deserializer stops at its first error, and ignores unknown fields in Kubernetes' own types.
//! This reports every error, and replaces each bad value with a placeholder so that the other
//! validation rules can still run.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{AgentDeploy, AgentSet, Configuration, Findings, configuration};

/// Making one takes far longer than a check, and the controller checks each object that is applied.
pub(super) static SET: LazyLock<Value> = LazyLock::new(resource_schema_of::<AgentSet>);
pub(super) static DEPLOY: LazyLock<Value> = LazyLock::new(resource_schema_of::<AgentDeploy>);
pub(super) static CONFIGURATION: LazyLock<Value> = LazyLock::new(schema_of::<Configuration>);

/// Records each schema error in `value`, and repairs it so that it deserializes.
pub(super) fn check_and_repair(value: &mut Value, schema: &Value, findings: &mut Findings) {
    check(value, schema, "", findings);
}

/// For a type with `metadata` and a `spec`.
fn resource_schema_of<K: JsonSchema>() -> Value {
    let mut schema = schema_of::<K>();
    schema["properties"]["metadata"] = schema_of::<ObjectMeta>();
    schema["required"] = json!(["metadata", "spec"]);
    schema
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn check(value: &mut Value, schema: &Value, path: &str, findings: &mut Findings) {
    // YAML 1.1 takes a bare `Off` for the boolean.
    if *value == false && choices(schema).contains(&"Off") {
        *value = json!("Off");
    }
    if let Some(message) = type_error(value, schema) {
        findings.fault(path, message);
        let default = schema.get("default").filter(|it| !it.is_null());
        *value = default.cloned().unwrap_or_else(|| placeholder(schema));
        return;
    }
    match value {
        Value::Object(fields) => check_fields(fields, schema, path, findings),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                check(item, &schema["items"], &format!("{path}[{index}]"), findings);
            }
        }
        _ => {}
    }
}

fn check_fields(fields: &mut Map<String, Value>, schema: &Value, path: &str, found: &mut Findings) {
    // A null value counts as an absent field.
    fields.retain(|_, value| !value.is_null());
    let Some(known) = schema["properties"].as_object() else {
        for (key, value) in fields {
            check(value, &schema["additionalProperties"], &format!("{path}[{key:?}]"), found);
        }
        return;
    };
    let child = |name: &str| {
        let dot = if path.is_empty() { "" } else { "." };
        format!("{path}{dot}{}", name.escape_debug())
    };
    let unknown: Vec<_> =
        fields.keys().filter(|name| !known.contains_key(*name)).cloned().collect();
    for name in unknown {
        let value = fields.remove(&name).unwrap_or_default();
        match closest(&name, known.keys()) {
            Some(meant) => {
                found
                    .fault(&child(&name), format!("there is no such field; did you mean {meant}?"));
                fields.entry(meant).or_insert(value);
            }
            None => {
                found.fault(&child(&name), "there is no such field here; remove it, or move it")
            }
        }
    }
    for (name, value) in fields.iter_mut() {
        check(value, &schema["properties"][name], &child(name), found);
    }
    for name in required(schema).filter(|name| !fields.contains_key(*name)).collect::<Vec<_>>() {
        let schema = &schema["properties"][name];
        found.fault(&child(name), format!("is missing; write {}", expected(schema)));
        fields.insert(name.to_owned(), placeholder(schema));
    }
}

fn closest<'a>(name: &str, known: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let distance = |known: &str| strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase());
    let known = known.filter(|known| known.len().abs_diff(name.len()) <= 3);
    known.min_by_key(|known| distance(known)).filter(|known| distance(known) <= 1 + name.len() / 6)
}

/// The error message, if the value has the wrong type or range. Its children are not checked.
fn type_error(value: &Value, schema: &Value) -> Option<String> {
    if let Some(expected) =
        configuration::format_error(schema["format"].as_str().unwrap_or_default(), value)
    {
        return Some(format!("is {:.60}; write {expected}", value.to_string()));
    }
    let is_within = |(least, most)| value.as_i64().is_some_and(|it| (least..=most).contains(&it));
    let choices = choices(schema);
    let fits = match kind(schema) {
        _ if !choices.is_empty() => choices.iter().any(|choice| value == choice),
        "object" => value.is_object(),
        "array" => value.is_array(),
        "boolean" => value.is_boolean(),
        "integer" => is_within(range(schema)),
        "number" => value.is_number(),
        "string" => value.is_string(),
        "int-or-string" => value.is_string() || value.is_i64(),
        _ => true,
    };
    let needs_quotes = choices.is_empty() && kind(schema).ends_with("string");
    (!fits).then(|| match value {
        Value::Bool(_) | Value::Number(_) if needs_quotes => {
            format!("is read as {value}, and must be text; put it in quotes")
        }
        Value::Array(_) => format!("is a list; write {}", expected(schema)),
        Value::Object(_) => format!("is a mapping; write {}", expected(schema)),
        _ => format!("is {:.60}; write {}", value.to_string(), expected(schema)),
    })
}

/// Describes the values that the schema accepts.
fn expected(schema: &Value) -> String {
    let choices = choices(schema);
    match kind(schema) {
        _ if !choices.is_empty() => choices.join(" or "),
        "object" => "a mapping".to_owned(),
        "array" => "a list".to_owned(),
        "boolean" => "true or false".to_owned(),
        "number" => "a number".to_owned(),
        "integer" => format!("a whole number from {} to {}", range(schema).0, range(schema).1),
        _ => "text".to_owned(),
    }
}

fn placeholder(schema: &Value) -> Value {
    let field = |name: &str| (name.to_owned(), placeholder(&schema["properties"][name]));
    match (choices(schema).first(), kind(schema)) {
        (Some(choice), _) => json!(choice),
        (_, "object") => required(schema).map(field).collect(),
        (_, "array") => json!([]),
        (_, "boolean") => json!(false),
        (_, "integer") if schema["nullable"] == true => Value::Null,
        (_, "integer") => json!(1),
        _ => json!(""),
    }
}

fn kind(schema: &Value) -> &str {
    match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => "int-or-string",
        kind => kind.unwrap_or_default(),
    }
}

fn range(schema: &Value) -> (i64, i64) {
    let (least, most) = match schema["format"].as_str() {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        Some("uint16") => (0, u16::MAX.into()),
        Some("uint32") => (0, u32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    };
    (schema["minimum"].as_i64().unwrap_or(least), most)
}

fn required(schema: &Value) -> impl Iterator<Item = &str> {
    list(schema, "required").filter_map(Value::as_str)
}

/// The values of an enum, which a schema nests when they are described or optional.
fn choices(schema: &Value) -> Vec<&str> {
    let nested = list(schema, "oneOf").chain(list(schema, "anyOf")).flat_map(choices);
    list(schema, "enum").filter_map(Value::as_str).chain(nested).collect()
}

fn list<'a>(schema: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema[key].as_array().into_iter().flatten()
}

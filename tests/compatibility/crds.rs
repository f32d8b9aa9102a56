//! The CRDs: their names, columns and subresources, and each field with its type.

use serde_json::Value;

use super::record;

/// How far to go into a field whose type is Kubernetes' own, such as `affinity`.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    OwnFields,
    AllFields,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn add_fields(schema: &Value, path: &str, depth: Depth, facts: &mut Vec<String>) {
    let is_either = schema["x-kubernetes-int-or-string"] == true;
    // A field with no type, such as `security.topology`, takes strings among others.
    let kind =
        if is_either { "integer-or-string" } else { schema["type"].as_str().unwrap_or("string") };
    facts.push(format!("{path} {kind}"));
    let choices = list(&schema["enum"]).filter_map(Value::as_str);
    facts.extend(choices.map(|choice| format!("{path} choice {choice}")));
    for (inner, suffix) in [(&schema["items"], "[]"), (&schema["additionalProperties"], "{}")] {
        if inner.is_object() {
            add_fields(inner, &format!("{path}{suffix}"), depth, facts);
        }
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        // The CRDs have descriptions for our own fields only.
        let is_own = field["description"].is_string();
        if is_own && list(&schema["required"]).all(|required| required != name) {
            facts.push(format!("{path} optional"));
        }
        if is_own || depth == Depth::AllFields {
            add_fields(field, &path, depth, facts);
        }
    }
}

fn facts_of(kind: &str, depth: Depth) -> Vec<String> {
    let crds = kynomesh_api::crds();
    let crd = &crds.iter().find(|crd| crd["spec"]["names"]["kind"] == kind).unwrap()["spec"];
    let version = list(&crd["versions"]).find(|version| version["name"] == "v1alpha1").unwrap();
    let mut facts = vec![
        format!("group {}", text(&crd["group"])),
        format!("plural {}", text(&crd["names"]["plural"])),
        format!("scope {}", text(&crd["scope"])),
        format!("served {}", version["served"]),
    ];
    facts.extend(list(&crd["names"]["shortNames"]).map(|it| format!("short name {}", text(it))));
    for column in list(&version["additionalPrinterColumns"]) {
        facts.push(format!("column {} {}", text(&column["name"]), text(&column["jsonPath"])));
    }
    let subresources = version["subresources"].as_object().unwrap().keys();
    facts.extend(subresources.map(|name| format!("subresource {name}")));
    for part in ["spec", "status"] {
        let schema = &version["schema"]["openAPIV3Schema"]["properties"][part];
        add_fields(schema, &format!(".{part}"), depth, &mut facts);
    }
    facts
}

#[test]
fn an_agent_deploy_keeps_its_fields() {
    record::assert_kept("crd-agentdeploy.txt", facts_of("AgentDeploy", Depth::AllFields));
}

/// A set uses the same Kubernetes types as an AgentDeploy, so their fields are recorded only there.
#[test]
fn an_agent_set_keeps_its_fields() {
    record::assert_kept("crd-agentset.txt", facts_of("AgentSet", Depth::OwnFields));
}

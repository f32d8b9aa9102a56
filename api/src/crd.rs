//! The CustomResourceDefinitions, made from the types.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::{core::v1::Pod, networking::v1::NetworkPolicyPeer},
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::CustomResourceExt;
use schemars::schema_for;
use serde_json::{Value, json};

use crate::{AgentDeploy, AgentSet, validate::MAX_AGENTS};

/// The CRDs of AgentSet and AgentDeploy. The API server checks the simple rules, and the controller
/// checks the rest.
pub fn crds() -> [Value; 2] {
    let mut core =
        json!([schema_for!(Pod), schema_for!(Condition), schema_for!(NetworkPolicyPeer)]);
    let mut core_descriptions = BTreeSet::new();
    each_schema(&mut core, &mut |schema| {
        core_descriptions.extend(schema["description"].as_str().map(str::to_owned))
    });

    let rules: [fn(&mut Value); 2] = [add_set_rules, add_agent_rules];
    let mut crds = [json!(AgentSet::crd()), json!(AgentDeploy::crd())];
    for (crd, add_rules) in crds.iter_mut().zip(rules) {
        crd["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "kynomesh"});
        let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        each_schema(root, &mut |schema| simplify(schema, &core_descriptions));
        add_rules(&mut root["properties"]["spec"]);
        allow_false(
            &mut root["properties"]["spec"]["properties"]["security"]["properties"]["topology"],
        );
        let status = &mut root["properties"]["status"];
        keyed_by(&mut status["properties"]["conditions"], "type");
        // kstatus takes an object with no status for one that is ready.
        status["default"] = json!({"observedGeneration": 0});
    }
    crds
}

fn each_schema(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    if value["description"].is_string() || value["type"].is_string() {
        visit(value);
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_schema(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_schema(field, visit)),
        _ => {}
    }
}

/// Removes the descriptions of Kubernetes' own types, which would be nine tenths of the file, and
/// replaces the format `uint32`, which Kubernetes does not know.
fn simplify(schema: &mut Value, core_descriptions: &BTreeSet<String>) {
    if schema["format"] == "uint32" {
        (schema["format"], schema["maximum"]) = (json!("int64"), json!(u32::MAX));
    }
    // Without `nullable`, the API server treats a null value as an absent field.
    let is_unwanted = |key: &str, value: &Value| match key {
        "description" => value.as_str().is_some_and(|text| core_descriptions.contains(text)),
        key => key == "nullable",
    };
    schema
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, value| !is_unwanted(key, value)));
}

fn add_set_rules(spec: &mut Value) {
    let rule =
        |field: &str, rule, message| json!({"rule": rule, "message": message, "fieldPath": field});
    spec["x-kubernetes-validations"] = json!([
        rule(
            ".entry",
            "self.agents.exists(a, a.name == self.entry)",
            "write the name of one of spec.agents"
        ),
        rule(
            ".entry",
            "self.pattern != 'Sequential' || size(self.agents) == 0 || self.agents[0].name == self.entry",
            "Sequential begins with the first agent",
        ),
        rule(
            ".agents",
            "self.pattern == 'Supervisor' || size(self.agents) >= 2",
            "this pattern needs two agents"
        ),
        rule(
            ".externalAgents",
            "self.pattern != 'Sequential' || !has(self.externalAgents) || size(self.externalAgents) <= 1",
            "Sequential can end in one external agent",
        ),
    ]);
    let fields = &mut spec["properties"];
    add_name_rules(&mut fields["entry"]);
    add_name_rules(&mut fields["externalAgents"]["items"]["properties"]["name"]);
    add_agent_rules(&mut fields["agents"]["items"]);
    fields["agents"]["maxItems"] = json!(MAX_AGENTS);
    keyed_by(&mut fields["agents"], "name");
    keyed_by(&mut fields["externalAgents"], "name");
}

fn add_agent_rules(agent: &mut Value) {
    add_name_rules(&mut agent["properties"]["name"]);
    let scale = &mut agent["properties"]["scale"];
    scale["x-kubernetes-validations"] = json!([{
        "rule": "!has(self.min) || !has(self.max) || self.min <= self.max",
        "message": "is above max; lower it, or raise max",
        "fieldPath": ".min",
    }]);
    for field in [
        "max",
        "idleSeconds",
        "targetSaturationPercentage",
        "replicasPerScaleUp",
        "replicasPerScaleDown",
        "replicaCapacity",
    ] {
        scale["properties"][field]["minimum"] = json!(1);
    }
    scale["properties"]["targetSaturationPercentage"]["maximum"] = json!(100);
}

fn add_name_rules(name: &mut Value) {
    (name["pattern"], name["maxLength"]) = (json!("^[a-z]([-a-z0-9]*[a-z0-9])?$"), json!(63));
}

/// kubectl sends a bare `Off` as `false`. A field of two types has to be declared with none, and
/// its `enum` still refuses any other value.
fn allow_false(choice: &mut Value) {
    choice.as_object_mut().map(|fields| fields.remove("type"));
    choice["x-kubernetes-preserve-unknown-fields"] = json!(true);
    choice["enum"].as_array_mut().into_iter().for_each(|values| values.push(json!(false)));
}

fn keyed_by(list: &mut Value, key: &str) {
    (list["x-kubernetes-list-type"], list["x-kubernetes-list-map-keys"]) =
        (json!("map"), json!([key]));
}

#[cfg(test)]
mod tests {
    use std::{env, fs, path::Path};

    use super::*;
    use crate::to_yaml;

    #[test]
    fn the_committed_manifests_are_current() {
        let deploy = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy");
        let read = |file: &str| fs::read_to_string(deploy.join(file)).unwrap_or_default();
        let crds = to_yaml(&crds()).unwrap();
        let parts = [
            read("base/namespace.yaml"),
            crds.clone(),
            read("base/rbac.yaml"),
            read("base/controller.yaml"),
            read("base/webhook.yaml"),
        ];
        for (file, text) in [("base/crds.yaml", crds), ("install.yaml", parts.join("---\n"))] {
            let text = format!("# Made by `make manifests`.\n{text}");
            if env::var_os("WRITE_MANIFESTS").is_some() {
                fs::write(deploy.join(file), &text).unwrap();
            }
            assert!(read(file) == text, "deploy/{file} is out of date; run `make manifests`");
        }
    }
}

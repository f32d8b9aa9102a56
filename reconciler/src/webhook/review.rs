//! The answer to one AdmissionReview.

use kynomesh_api::{Finding, Findings, Object, read_object};
use serde_json::{Value, json};

pub(super) fn answer(mut review: Value) -> Value {
    let request = review.get_mut("request").map(Value::take).unwrap_or_default();
    let Findings { faults, warnings } = findings(&request);
    let lines = |findings: &[Finding]| findings.iter().map(ToString::to_string).collect::<Vec<_>>();
    let mut response =
        json!({"uid": request["uid"], "allowed": faults.is_empty(), "warnings": lines(&warnings)});
    if !faults.is_empty() {
        response["status"] =
            json!({"code": 400, "message": format!("\n{}", lines(&faults).join("\n"))});
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

fn findings(request: &Value) -> Findings {
    let (object, old) = (&request["object"], &request["oldObject"]);
    let metadata = &object["metadata"];
    // Allow unchanged specs and deletions, since a deletion may have to remove finalizers from an
    // object that was never valid.
    if object["spec"] == old["spec"] || !metadata["deletionTimestamp"].is_null() {
        return Findings::default();
    }
    // Leave out the rest of the metadata, since a newer API server may add fields that we do not
    // know.
    let document = read_object(json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "spec": object["spec"],
    }));
    let for_cluster = |document: kynomesh_api::Document| match document.object {
        Some(Object::Set(set)) => set.validate_for_cluster(),
        Some(Object::Deploy(deploy)) => deploy.validate_for_cluster(),
        _ => document.findings,
    };
    document.map(for_cluster).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(agent: Value) -> Value {
        let spec = json!({"pattern": "Supervisor", "entry": agent["name"], "agents": [agent]});
        let metadata = json!({"name": "s", "fieldOfALaterRelease": 1});
        json!({"apiVersion": "kynomesh.kyno.sh/v1alpha1", "kind": "AgentSet", "metadata": metadata, "spec": spec})
    }

    fn response(object: &Value, old: &Value) -> Value {
        answer(json!({"request": {"uid": "u", "object": object, "oldObject": old}}))["response"]
            .take()
    }

    #[test]
    fn a_new_spec_is_refused_with_all_of_its_faults() {
        let good = set(json!({"name": "a", "container": {"image": "i"}}));
        assert_eq!(
            response(&good, &Value::Null),
            json!({"uid": "u", "allowed": true, "warnings": []})
        );
        let bad = set(json!({"name": "daemon", "container": {"image": "i"}, "publicBaseURL": "x"}));
        let refusal = response(&bad, &good);
        assert_eq!(refusal["allowed"], false);
        assert_eq!(refusal["status"]["message"].as_str().unwrap().trim().lines().count(), 2);
        assert_eq!(response(&set(json!({"name": "a", "container": {}})), &good)["allowed"], false);
    }

    #[test]
    fn nothing_that_a_delete_needs_is_refused() {
        let (bad, mut deleting) = (set(json!({"name": "daemon"})), set(json!({"name": "ingress"})));
        deleting["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
        for object in [&Value::Null, &bad, &deleting] {
            assert_eq!(response(object, &bad)["allowed"], true);
        }
    }

    #[test]
    fn a_review_of_any_shape_gets_an_answer() {
        for review in [
            json!(1),
            json!([]),
            json!({"request": "a"}),
            json!({"request": {"object": {"spec": 1}}}),
        ] {
            assert_eq!(answer(review)["kind"], "AdmissionReview");
        }
    }
}

//! Adds up the resources that a set requests.

use std::collections::BTreeMap;

use kynomesh_api::parse_quantity;
use serde_json::Value;

/// The sum over these objects' Deployments, by resource, as the scheduler counts it.
pub(crate) fn requests(objects: &[Value]) -> BTreeMap<String, f64> {
    let mut total = BTreeMap::new();
    for deployment in objects.iter().filter(|object| object["kind"] == "Deployment") {
        let replicas = deployment["spec"]["replicas"].as_f64().unwrap_or_default();
        for (resource, amount) in pod_requests(&deployment["spec"]["template"]["spec"]) {
            *total.entry(resource.to_owned()).or_default() += amount * replicas;
        }
    }
    total
}

/// The most that a pod's containers request at one time. Each init container ends before the next
/// begins, unless it is a sidecar.
fn pod_requests(pod: &Value) -> BTreeMap<&str, f64> {
    let (mut running, mut peak) = (BTreeMap::<_, f64>::new(), BTreeMap::<_, f64>::new());
    for list in ["initContainers", "containers"] {
        for container in pod[list].as_array().into_iter().flatten() {
            // A limit with no request is the request too.
            let amounts =
                ["limits", "requests"].map(|field| container["resources"][field].as_object());
            let amounts: BTreeMap<_, _> = amounts.into_iter().flatten().flatten().collect();
            for (resource, quantity) in amounts {
                let (running, peak) =
                    (running.entry(resource).or_default(), peak.entry(&**resource).or_default());
                let with_it =
                    *running + quantity.as_str().and_then(parse_quantity).unwrap_or_default();
                *peak = peak.max(with_it);
                if list == "containers" || container["restartPolicy"] == "Always" {
                    *running = with_it;
                }
            }
        }
    }
    peak
}

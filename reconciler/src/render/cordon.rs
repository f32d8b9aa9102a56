//! The annotations that a pod has while the autoscaler has cordoned it.

use kynomesh_api::CordonedReplica;
use serde_json::{Value, json};

use super::agent::AgentRenderer;

/// Says which of the others are set, since the cache keeps only our own annotations.
pub(crate) const CORDON: &str = "kynomesh.kyno.sh/cordon";
pub(crate) const EMPTY: &str = "empty";
const WAITING: &str = "waiting";
pub(crate) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// By these, cluster-autoscaler and Karpenter leave a pod's node alone. On every pod they would pin
/// nodes for ever.
const NODE_PINS: [(&str, &str); 2] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];

impl AgentRenderer<'_> {
    /// A merge patch for a pod that has these annotations, unless they already show its cordon.
    /// Without one, the user's own values come back.
    pub(crate) fn cordon_patch(
        &self,
        annotations: &Value,
        cordon: Option<&CordonedReplica>,
    ) -> Option<Value> {
        let mark = cordon.map(|it| if it.is_empty { EMPTY } else { WAITING });
        if annotations[CORDON].as_str() == mark {
            return None;
        }
        let metadata = self.deploy.spec.agent.pod.metadata.as_ref();
        let users = |key| metadata?.annotations.as_ref()?.get(key).map(String::as_str);
        // Below any cost that the daemon gives.
        let cost = (mark == Some(EMPTY)).then_some("-1");
        let mut patch = json!({CORDON: mark, DELETION_COST: cost.or(users(DELETION_COST))});
        for (key, value) in NODE_PINS {
            patch[key] = json!(mark.and(Some(value)).or(users(key)));
        }
        Some(patch)
    }
}

#[cfg(test)]
mod tests {
    use kynomesh_api::AgentDeploy;

    use super::*;

    #[test]
    fn only_a_cordoned_pod_pins_its_node_and_only_an_empty_one_is_the_cheapest() {
        let [(evict, _), (disrupt, _)] = NODE_PINS;
        let spec =
            json!({"name": "a", "container": {}, "metadata": {"annotations": {evict: "true"}}});
        let deploy = AgentDeploy::new("s-a", serde_json::from_value(spec).unwrap());
        let renderer = AgentRenderer { deploy: &deploy, is_in_set: true };
        let mut annotations = Value::Null;
        for (is_empty, expected) in [
            (Some(false), json!(["false", "true", null])),
            (Some(true), json!(["false", "true", "-1"])),
            (None, json!(["true", null, null])),
        ] {
            let cordon = is_empty.map(|is_empty| CordonedReplica { name: "p".into(), is_empty });
            annotations = renderer.cordon_patch(&annotations, cordon.as_ref()).unwrap();
            assert_eq!(json!([evict, disrupt, DELETION_COST].map(|it| &annotations[it])), expected);
            assert_eq!(renderer.cordon_patch(&annotations, cordon.as_ref()), None);
        }
    }
}

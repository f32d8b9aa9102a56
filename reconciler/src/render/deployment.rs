//! An agent's Deployment, with the annotations that restart its pods for a new certificate or card.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kynomesh_api::{Halt, names};
use serde_json::{Value, json};

use super::{
    agent::AgentRenderer,
    container::Image,
    json::overlay,
    meta::{self, Kind},
    pod,
};

/// On a pod: the fingerprint of the certificate that its broker read at its start.
const CERTIFICATE: &str = "kynomesh.kyno.sh/certificate";
/// On a Deployment: the last certificate that all of its pods had, and how often that has changed.
const SETTLED_CERTIFICATE: &str = "kynomesh.kyno.sh/settled-certificate";
const CERTIFICATE_CHANGES: &str = "kynomesh.kyno.sh/certificate-changes";
/// On a pod: the sum of its peers' certificate changes.
const PEER_CERTIFICATE_CHANGES: &str = "kynomesh.kyno.sh/peer-certificate-changes";
/// On a pod and on its Deployment: the peers' cards for which the daemon has had it restarted.
const PEER_CARDS: &str = "kynomesh.kyno.sh/peer-cards";

/// Kubernetes' default progress deadline. The agent's start-up time is added to it.
const PROGRESS_DEADLINE_SECONDS: i32 = 600;
/// The `minReadySeconds` of a halted version, whose pods must never count as available. Even a
/// paused Deployment removes its old pods once it has enough available new ones.
const NEVER_SECONDS: u32 = 1_000_000_000;

/// The certificate versions that go into a Deployment's annotations. SDK clients pin the first
/// certificate that they see. So a new certificate restarts the agent's pods and, when that is
/// finished, its callers' pods.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct CertificateRollout {
    certificate: Option<String>,
    settled: Option<String>,
    changes: u64,
    peer_changes: u64,
}

impl CertificateRollout {
    /// `own` and `peers` are the annotations of the agent's and its peers' Deployments. `pods` are
    /// the annotations of the agent's pods.
    pub(crate) fn new(certificate: String, own: &Value, pods: &[Value], peers: &[Value]) -> Self {
        let changes = |of: &Value| {
            of[CERTIFICATE_CHANGES].as_str().and_then(|it| it.parse().ok()).unwrap_or(0u32)
        };
        let before = own[SETTLED_CERTIFICATE].as_str().unwrap_or(&certificate);
        let has_changed =
            before != certificate && pods.iter().all(|pod| pod[CERTIFICATE] == certificate);
        Self {
            settled: Some(if has_changed { &certificate } else { before }.to_owned()),
            changes: u64::from(changes(own)) + u64::from(has_changed),
            peer_changes: peers.iter().map(changes).map(u64::from).sum(),
            certificate: Some(certificate),
        }
    }
}

impl AgentRenderer<'_> {
    fn reloaded_for(&self) -> Option<&BTreeMap<String, Time>> {
        Some(&self.deploy.status.as_ref()?.card.as_ref()?.reloaded_for).filter(|it| !it.is_empty())
    }

    /// The peers whose new cards will restart the pods of a Deployment that has these annotations.
    pub(crate) fn drifted_peers(&self, annotations: &Value) -> Vec<&str> {
        let known: Value =
            serde_json::from_str(annotations[PEER_CARDS].as_str().unwrap_or_default())
                .unwrap_or_default();
        let cards = self.reloaded_for().into_iter().flatten();
        cards.filter(|(peer, since)| known[peer] != json!(since)).map(|(peer, _)| &**peer).collect()
    }

    pub(crate) fn deployment(&self, image: &Image, rollout: &CertificateRollout) -> Value {
        let agent = &self.deploy.spec.agent;
        let count = |count: u64| (count > 0).then(|| count.to_string());
        let cards = self.reloaded_for().map(|cards| json!(cards).to_string());
        let metadata = json!({
            "labels": self.labels(json!({meta::ENTRY: self.topology().0.is_entry.then_some("true")})),
            "annotations": {
                "kubectl.kubernetes.io/default-container": names::AGENT_CONTAINER,
                CERTIFICATE: rollout.certificate,
                PEER_CERTIFICATE_CHANGES: count(rollout.peer_changes),
                PEER_CARDS: cards,
            },
        });
        // The user's labels must not put a pod behind the ingress.
        let mut user_settings = agent.pod.clone();
        user_settings
            .metadata
            .iter_mut()
            .flat_map(|it| &mut it.labels)
            .for_each(|it| drop(it.remove(meta::ENTRY)));
        let limits = agent.update_strategy.as_ref().and_then(|it| it.rolling_update.as_ref());
        let limits = overlay(json!({"maxUnavailable": "25%", "maxSurge": "25%"}), json!(limits));
        let template = pod::template(&user_settings, metadata, pod::spec(self, image));
        let version = template["metadata"]["annotations"][meta::HASH].as_str().unwrap_or_default();
        let is_halted = self.deploy.halt_of(version).is_some();
        // Without this wait a rollout could end before the new version has had any calls.
        let observe = agent.halt().filter(|_| self.is_in_set).map(Halt::observe_seconds);
        let observe = if is_halted { Some(NEVER_SECONDS) } else { observe };
        let deadline = PROGRESS_DEADLINE_SECONDS
            .saturating_add(agent.container.startup_seconds())
            .saturating_add_unsigned(observe.unwrap_or(0));
        let rest = json!({
            "metadata": {"annotations": {SETTLED_CERTIFICATE: rollout.settled, CERTIFICATE_CHANGES: rollout.changes.to_string(), PEER_CARDS: cards}},
            "spec": {
                "replicas": self.replicas(),
                "selector": {"matchLabels": self.selector()},
                "strategy": {"type": "RollingUpdate", "rollingUpdate": limits},
                "minReadySeconds": observe.filter(|seconds| *seconds > 0),
                "paused": is_halted.then_some(true),
                "progressDeadlineSeconds": deadline,
                "template": template,
            },
        });
        self.scope().object(Kind::Deployment, &self.deploy.name_any(), self.labels(json!({})), rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_certificate_counts_as_a_change_once_no_pod_has_the_old() {
        let own = json!({SETTLED_CERTIFICATE: "old", CERTIFICATE_CHANGES: "1"});
        let after = |own: &Value, pods: [&str; 2]| {
            let rollout = CertificateRollout::new(
                "new".into(),
                own,
                &pods.map(|it| json!({CERTIFICATE: it})),
                &[],
            );
            (rollout.settled.unwrap(), rollout.changes)
        };
        assert_eq!(after(&Value::Null, ["new", "new"]), ("new".into(), 0));
        assert_eq!(after(&own, ["old", "new"]), ("old".into(), 1));
        assert_eq!(after(&own, ["new", "new"]), ("new".into(), 2));
    }
}

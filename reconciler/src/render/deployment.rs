//! An agent's Deployment, with the annotations that restart its pods for a new certificate or card.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::apps::v1::*,
    apimachinery::pkg::{
        apis::meta::v1::{ObjectMeta, Time},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;
use kynomesh_api::{Halt, names};
use serde_json::{Value, json};

use super::{agent::AgentRenderer, build::build, container::Image, meta, pod};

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

    pub(crate) fn deployment(
        &self,
        image: &Image,
        rollout: &CertificateRollout,
        replicas: u32,
    ) -> Value {
        let agent = &self.deploy.spec.agent;
        let count = |count: u64| (count > 0).then(|| count.to_string());
        let cards = self.reloaded_for().map(|cards| json!(cards).to_string());
        let annotations = meta::annotations([
            ("kubectl.kubernetes.io/default-container", Some(names::AGENT_CONTAINER.to_owned())),
            (CERTIFICATE, rollout.certificate.clone()),
            (PEER_CERTIFICATE_CHANGES, count(rollout.peer_changes)),
            (PEER_CARDS, cards.clone()),
        ]);
        let entry = self.topology().0.is_entry.then_some((meta::ENTRY, "true"));
        let metadata = build!(ObjectMeta { labels: self.labels(entry.as_slice()), annotations });
        // The user's labels must not put a pod behind the ingress.
        let mut user_settings = agent.pod.clone();
        if let Some(labels) = user_settings.metadata.as_mut().and_then(|it| it.labels.as_mut()) {
            labels.remove(meta::ENTRY);
        }
        let limits =
            agent.update_strategy.clone().and_then(|it| it.rolling_update).unwrap_or_default();
        let [max_unavailable, max_surge] = [limits.max_unavailable, limits.max_surge]
            .map(|limit| limit.unwrap_or(IntOrString::String("25%".to_owned())));
        let rolling_update = build!(RollingUpdateDeployment { max_unavailable, max_surge });
        let (template, version) = pod::template(user_settings, metadata, pod::spec(self, image));
        let is_halted = self.deploy.halt_of(&version).is_some();
        // Without this wait a rollout could end before the new version has had any calls.
        let observe = agent.halt().filter(|_| self.is_in_set).map(Halt::observe_seconds);
        let observe = if is_halted { NEVER_SECONDS } else { observe.unwrap_or(0) };
        let spec = build!(DeploymentSpec {
            replicas,
            selector: meta::matching(self.selector()),
            strategy: build!(DeploymentStrategy { type_: "RollingUpdate", rolling_update }),
            min_ready_seconds: i32::try_from(observe).ok().filter(|seconds| *seconds > 0),
            paused: is_halted.then_some(true),
            progress_deadline_seconds: PROGRESS_DEADLINE_SECONDS
                .saturating_add(agent.container.startup_seconds())
                .saturating_add_unsigned(observe),
            template,
        });
        let mut metadata = self.scope().metadata(&self.deploy.name_any(), self.labels(&[]));
        metadata.annotations = Some(meta::annotations([
            (SETTLED_CERTIFICATE, rollout.settled.clone()),
            (CERTIFICATE_CHANGES, Some(rollout.changes.to_string())),
            (PEER_CARDS, cards),
        ]));
        json!(build!(Deployment { metadata, spec }))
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

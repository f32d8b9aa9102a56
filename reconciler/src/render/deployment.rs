//! An agent's Deployment, with the annotations that restart its pods for a new certificate or card.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{apps::v1::*, core::v1::PodTemplateSpec},
    apimachinery::pkg::{
        apis::meta::v1::{ObjectMeta, Time},
        util::intstr::IntOrString,
    },
};
use kube::ResourceExt;
use kynomesh_api::names;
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
/// The `minReadySeconds` of a version on trial. Its pods then never count as available, and so no old
/// pod goes for them. Pausing would not do: a paused Deployment removes old pods too.
const NEVER_SECONDS: i32 = 1_000_000_000;
/// On a Deployment: what the controller remembers of its rollouts.
pub(super) const RECORD: &str = "kynomesh.kyno.sh/rollout-record";

/// What a Deployment has beside its pods' template.
#[derive(Default)]
pub(super) struct DeploymentPlan {
    pub(super) replicas: u32,
    /// Present while its version is on trial or halted.
    pub(super) trial_step: Option<u32>,
    /// Whether its version has been let through with no ready pod. Until one is, no old pod goes.
    pub(super) awaits_first_pod: bool,
    /// Whether it has or has had a trial. Kubernetes would take that time for a lack of progress.
    pub(super) has_waited: bool,
    pub(super) record: Option<String>,
}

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

    /// The annotations by which the pods are restarted for a new certificate or card.
    pub(super) fn restart_causes(&self, rollout: &CertificateRollout) -> meta::Labels {
        let peer_changes = Some(rollout.peer_changes).filter(|count| *count > 0);
        meta::annotations([
            (CERTIFICATE, rollout.certificate.clone()),
            (PEER_CERTIFICATE_CHANGES, peer_changes.map(|count| count.to_string())),
            (PEER_CARDS, self.peer_cards()),
        ])
    }

    fn peer_cards(&self) -> Option<String> {
        self.reloaded_for().map(|cards| json!(cards).to_string())
    }

    /// The pods' template, and its version.
    pub(super) fn pod_template(
        &self,
        image: &Image,
        rollout: &CertificateRollout,
    ) -> (PodTemplateSpec, String) {
        let mut annotations = self.restart_causes(rollout);
        let default_container = "kubectl.kubernetes.io/default-container";
        annotations.insert(default_container.to_owned(), names::AGENT_CONTAINER.to_owned());
        let entry = self.topology().0.is_entry.then_some((meta::ENTRY, "true"));
        let metadata = build!(ObjectMeta { labels: self.labels(entry.as_slice()), annotations });
        // The user's labels must not put a pod behind the ingress.
        let mut user_settings = self.deploy.spec.agent.pod.clone();
        if let Some(labels) = user_settings.metadata.as_mut().and_then(|it| it.labels.as_mut()) {
            labels.remove(meta::ENTRY);
        }
        pod::template(user_settings, metadata, pod::spec(self, image))
    }

    /// A trial's replicas come on top of the old ones, unless the user allows no surge.
    fn rolling_update(&self, plan: &DeploymentPlan) -> RollingUpdateDeployment {
        let strategy = self.deploy.spec.agent.strategy();
        let limits = strategy.rolling_update.clone().unwrap_or_default();
        let on_trial = plan.trial_step.map(|step| strategy.trial_replicas(plan.replicas, step));
        let [max_unavailable, max_surge] =
            match on_trial.map(|it| it.try_into().unwrap_or(i32::MAX)) {
                None if plan.awaits_first_pod && limits.allows_surge() => {
                    [IntOrString::Int(0), limits.max_surge()]
                }
                None => [limits.max_unavailable(), limits.max_surge()],
                Some(count) if limits.allows_surge() => [0, count].map(IntOrString::Int),
                Some(count) => [count, 0].map(IntOrString::Int),
            };
        build!(RollingUpdateDeployment { max_unavailable, max_surge })
    }

    pub(super) fn deployment(
        &self,
        template: PodTemplateSpec,
        rollout: &CertificateRollout,
        plan: DeploymentPlan,
    ) -> Value {
        let rolling_update = self.rolling_update(&plan);
        let min_ready_seconds = plan.trial_step.map(|_| NEVER_SECONDS);
        let spec = build!(DeploymentSpec {
            replicas: plan.replicas,
            selector: meta::matching(self.selector()),
            strategy: build!(DeploymentStrategy { type_: "RollingUpdate", rolling_update }),
            min_ready_seconds,
            progress_deadline_seconds: PROGRESS_DEADLINE_SECONDS
                .saturating_add(self.deploy.spec.agent.container.startup_seconds())
                .saturating_add(if plan.has_waited { NEVER_SECONDS } else { 0 }),
            template,
        });
        let mut metadata = self.scope().metadata(&self.deploy.name_any(), self.labels(&[]));
        metadata.annotations = Some(meta::annotations([
            (SETTLED_CERTIFICATE, rollout.settled.clone()),
            (CERTIFICATE_CHANGES, Some(rollout.changes.to_string())),
            (PEER_CARDS, self.peer_cards()),
            (RECORD, plan.record),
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

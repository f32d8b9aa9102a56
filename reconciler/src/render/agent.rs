//! What an AgentDeploy becomes: a Deployment, two Services and a disruption budget.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kynomesh_api::{AgentDeploy, names};
use kynomesh_proto::{ports, topology::Topology};
use serde_json::{Value, json};

use super::{
    Image,
    meta::{self, Kind, Scope},
    overlay, pod,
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

/// An AgentDeploy, and whether a set owns it.
pub(crate) struct AgentRenderer<'a> {
    pub(crate) deploy: &'a AgentDeploy,
    pub(crate) is_in_set: bool,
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
    pub(crate) fn scope(&self) -> Scope {
        let set = self.deploy.spec.agent_set_name.clone().filter(|_| self.is_in_set);
        let prefix = set.clone().unwrap_or_else(|| self.deploy.name_any());
        Scope { namespace: meta::namespace_of(self.deploy), prefix, set }
    }

    /// The replica count. An autoscaled agent is held within `min` and `max` here too, so that they
    /// apply before the daemon has started.
    pub(crate) fn replicas(&self) -> u32 {
        let spec = &self.deploy.spec;
        match spec.agent.scale.unwrap_or_default() {
            scale if self.is_in_set && scale.is_enabled() => {
                spec.replicas().clamp(scale.min(), scale.max())
            }
            _ => spec.replicas(),
        }
    }

    /// The names of the AgentDeploys that it calls.
    pub(crate) fn peers(&self) -> Vec<String> {
        let peers = self.deploy.spec.topology.iter().flat_map(|topology| &topology.peers);
        peers.filter(|peer| peer.url.is_none()).map(|peer| self.peer(&peer.name)).collect()
    }

    pub(super) fn topology(&self) -> Topology {
        let url_of = |peer: &str| {
            format!("https://{}:{}", self.scope().host(&self.peer(peer)), ports::BROKER)
        };
        self.deploy.spec.topology.clone().unwrap_or_default().resolved(url_of)
    }

    fn peer(&self, name: &str) -> String {
        names::child_name(self.deploy.spec.agent_set_name.as_deref().unwrap_or_default(), name)
    }

    /// The host names under which callers may reach the agent. Cards advertise the first. Every
    /// agent in a set gets the ingress names too, so that changing the entry agent needs no new
    /// certificate.
    pub(super) fn service_names(&self) -> Vec<String> {
        let scope = self.scope();
        let services =
            [Some(self.deploy.name_any()), self.is_in_set.then(|| scope.name(names::INGRESS))];
        let host_names = |service: String| {
            let host = scope.host(&service);
            [
                host.clone(),
                format!("{host}.cluster.local"),
                format!("{service}.{}", scope.namespace),
                service,
            ]
        };
        services.into_iter().flatten().flat_map(host_names).collect()
    }

    /// The pods' selector. Kubernetes lets it never change, so it depends on nothing in the spec.
    pub(crate) fn selector(&self) -> Value {
        json!({
            meta::PART_OF: meta::PRODUCT,
            meta::NAME: self.deploy.name_any(),
            meta::COMPONENT: "agent",
            meta::MANAGED_BY: meta::DEPLOY_CONTROLLER,
        })
    }

    pub(super) fn labels(&self, more: Value) -> Value {
        let own = overlay(self.selector(), json!({meta::AGENT: self.deploy.spec.agent.name}));
        self.scope().labels(overlay(own, more))
    }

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
            "labels": self.labels(json!({meta::ENTRY: self.topology().is_entry.then_some("true")})),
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
        let rest = json!({
            "metadata": {"annotations": {SETTLED_CERTIFICATE: rollout.settled, CERTIFICATE_CHANGES: rollout.changes.to_string(), PEER_CARDS: cards}},
            "spec": {
                "replicas": self.replicas(),
                "selector": {"matchLabels": self.selector()},
                "strategy": {"type": "RollingUpdate", "rollingUpdate": limits},
                "progressDeadlineSeconds": PROGRESS_DEADLINE_SECONDS.saturating_add(agent.container.startup_seconds()),
                "template": pod::template(&user_settings, metadata, pod::spec(self, image)),
            },
        });
        self.scope().object(Kind::Deployment, &self.deploy.name_any(), self.labels(json!({})), rest)
    }

    pub(crate) fn services(&self) -> [Value; 2] {
        let name = self.deploy.name_any();
        let admin = json!({"name": names::ADMIN_PORT, "port": ports::BROKER_ADMIN, "targetPort": names::ADMIN_PORT});
        let headless =
            json!({"ports": [admin], "clusterIP": "None", "publishNotReadyAddresses": true});
        [
            (name.clone(), "clusterip", json!({"ports": [traffic_port()]})),
            (names::child_name(&name, names::HEADLESS), names::HEADLESS, headless),
        ]
        .map(|(name, kind, spec)| {
            let spec = json!({"spec": overlay(spec, json!({"selector": self.selector()}))});
            self.scope().object(
                Kind::Service,
                &name,
                self.labels(json!({meta::SERVICE_KIND: kind})),
                spec,
            )
        })
    }

    /// Allows one eviction at a time. While some pod cannot start, that would block a node's drain
    /// for ever, so then any pod may be evicted.
    pub(crate) fn disruption_budget(&self, has_failing_pod: bool) -> Value {
        let spec = json!({
            "selector": {"matchLabels": self.selector()},
            "maxUnavailable": if has_failing_pod { json!("100%") } else { json!(1) },
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        });
        let (name, labels) = (self.deploy.name_any(), self.labels(json!({})));
        self.scope().object(Kind::PodDisruptionBudget, &name, labels, json!({"spec": spec}))
    }
}

pub(super) fn traffic_port() -> Value {
    json!({"name": names::BROKER_PORT, "port": ports::BROKER, "targetPort": names::BROKER_PORT})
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

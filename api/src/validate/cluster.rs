//! Rules that hold only on Kubernetes.

use kynomesh_proto::activator::AgentSettings;

use super::Findings;
use crate::{Agent, AgentDeploy, AgentSet, PodTemplate, Security, names};

impl AgentSet {
    /// [`Self::validate`], and what a cluster needs beyond that.
    pub fn validate_for_cluster(&self) -> Findings {
        let mut found = self.validate();
        found.warn_of_closed_ports(self.spec.security.as_ref());
        let own_account =
            names::child_name(self.metadata.name.as_deref().unwrap_or_default(), names::DAEMON);
        for (index, deploy) in self.deploys().iter().enumerate() {
            let (path, pod) = (format!("spec.agents[{index}]"), &deploy.spec.agent.pod);
            found.check_image(&path, &deploy.spec.agent);
            found.check_sleeper(&path, &deploy.spec.agent);
            if account(pod) == own_account {
                found.fault(
                    &format!("{path}.serviceAccountName"),
                    "is the daemon's; choose another",
                );
            }
            if matches!(pod.dns_policy.as_deref(), Some("Default" | "None")) {
                let message = "without the cluster's DNS, the broker cannot find the daemon, and nothing autoscales this agent";
                found.warn(&format!("{path}.dnsPolicy"), message);
            }
        }
        if self.daemon_pod().is_some_and(|pod| pod.service_account_name.is_some())
            && self.daemon_account().is_none()
        {
            let message = format!(
                "has no effect, since agents use it too and must not get the daemon's rights; {own_account} is used"
            );
            found.warn("spec.templates.daemon.serviceAccountName", message);
        }
        if !self.daemon_has_token() {
            found.warn(
                "spec.templates.daemon.automountServiceAccountToken",
                "the daemon cannot work without a token",
            );
        }
        found
    }

    /// The service account that the spec names for the daemon. It is `None` if an agent could use
    /// that account too, since agents must not get the daemon's rights.
    pub fn daemon_account(&self) -> Option<&String> {
        let wanted = self.daemon_pod()?.service_account_name.as_ref()?;
        let is_shared =
            self.deploys().iter().any(|deploy| account(&deploy.spec.agent.pod) == wanted);
        (!is_shared && !["", DEFAULT_ACCOUNT].contains(&wanted.as_str())).then_some(wanted)
    }

    /// Whether the daemon's pod gets the token with which it reaches the API server.
    pub fn daemon_has_token(&self) -> bool {
        self.daemon_pod().is_none_or(|pod| pod.automount_service_account_token != Some(false))
    }

    fn daemon_pod(&self) -> Option<&PodTemplate> {
        Some(&self.spec.templates.as_ref()?.daemon.as_ref()?.pod)
    }
}

impl AgentDeploy {
    /// [`Self::validate`], and what a cluster needs beyond that.
    pub fn validate_for_cluster(&self) -> Findings {
        let mut found = self.validate();
        found.check_image("spec", &self.spec.agent);
        found.warn_of_closed_ports(self.spec.security.as_ref().map(|it| &it.settings));
        found
    }
}

impl Findings {
    /// Warns of each port that NetworkPolicies close to all outside the set, unless an empty list
    /// says that this is meant.
    pub fn warn_of_closed_ports(&mut self, security: Option<&Security>) {
        let Some(security) = security.filter(|it| it.has_network_policies()) else { return };
        let named = security.allow_from.clone().unwrap_or_default();
        for (field, peers, effect) in [
            ("traffic", named.traffic, "no caller outside the set can connect"),
            ("metrics", named.metrics, "Prometheus cannot scrape"),
        ] {
            if peers.is_none() {
                let message = format!(
                    "is not set, so on a cluster that enforces NetworkPolicies {effect}; list who may, or write [] for nobody"
                );
                self.warn(&format!("spec.security.allowFrom.{field}"), message);
            }
        }
    }

    fn check_sleeper(&mut self, path: &str, agent: &Agent) {
        let Some(broker) = agent.broker_container.as_ref().filter(|_| agent.may_sleep()) else {
            return;
        };
        let mut ours =
            broker.env.iter().flatten().filter(|it| AgentSettings::takes_variable(&it.name));
        if broker.env_from.is_some() || ours.any(|it| it.value_from.is_some()) {
            self.warn(
                &format!("{path}.brokerContainer"),
                "the activator gets only variables with a literal value, so it checks no caller by the others",
            );
        }
    }

    fn check_image(&mut self, path: &str, agent: &Agent) {
        if agent.container.image.as_ref().is_none_or(|image| image.trim().is_empty()) {
            self.fault(&format!("{path}.container.image"), "is missing; a cluster needs an image");
        }
    }
}

const DEFAULT_ACCOUNT: &str = "default";

fn account(pod: &PodTemplate) -> &str {
    pod.service_account_name.as_deref().unwrap_or(DEFAULT_ACCOUNT)
}

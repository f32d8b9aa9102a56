//! Rules for `security`.

use std::collections::BTreeSet;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use kynomesh_proto::{ports, rules::OpenPath};

use super::{Findings, MAX_AGENTS, items, text};
use crate::{Agent, AllowFrom, Callers, Security};

impl Findings {
    pub(super) fn check_security(&mut self, security: &Security) {
        let AllowFrom { traffic, metrics, .. } = security.allow_from.clone().unwrap_or_default();
        for (field, peers) in [("traffic", &traffic), ("metrics", &metrics)] {
            for (path, peer) in items(&format!("spec.security.allowFrom.{field}"), peers) {
                self.check_network_peer(&path, peer);
            }
        }
        self.check_rules(security);
        match &security.callers {
            Some(callers) => self.check_callers(callers),
            None if security.isolate_tasks == Some(true) => self.fault(
                "spec.security.isolateTasks",
                "cannot tell callers apart; add spec.security.callers",
            ),
            None => {}
        }
    }

    /// What `security` asks of the agent at `path`.
    pub(super) fn check_secured_agent(&mut self, path: &str, agent: &Agent, security: &Security) {
        if security.isolates_tasks() {
            if agent.passthrough() == Some(true) {
                let message = "lets each caller reach the agent's other routes, which may show anyone's tasks";
                self.warn(&format!("{path}.a2a.passthrough"), message);
            }
            if agent.hold_seconds(true) == 0 {
                let message = "a private task is hidden from its own caller once its replica has gone; \
                    if the agent keeps callers apart itself, set spec.security.isolateTasks to false";
                self.warn(&format!("{path}.conversations.holdSeconds"), message);
            }
        }
    }

    /// For an agent that calls its peers through its broker.
    pub(super) fn check_peer_ports(&mut self, path: &str, agent: &Agent) {
        let first = usize::from(ports::FIRST_PEER);
        for (path, port) in items(&format!("{path}.container.ports"), &agent.container.ports) {
            if (first..first + MAX_AGENTS).contains(&(port.container_port as usize)) {
                self.fault(
                    &path,
                    format!("ports from {first} on lead to the agent's peers; choose another"),
                );
            }
        }
    }

    /// The API server would refuse the whole policy for one bad peer.
    fn check_network_peer(&mut self, path: &str, peer: &NetworkPolicyPeer) {
        let has_selector = peer.pod_selector.is_some() || peer.namespace_selector.is_some();
        if has_selector == peer.ip_block.is_some() {
            self.fault(path, "write podSelector, namespaceSelector or both, or else only ipBlock");
        }
        if let Some(block) = &peer.ip_block {
            self.check(&format!("{path}.ipBlock.cidr"), Some(&block.cidr), text::cidr);
            for (path, range) in items(&format!("{path}.ipBlock.except"), &block.except) {
                self.check(&path, Some(range), text::cidr);
            }
        }
    }

    fn check_callers(&mut self, Callers { api_keys, jwt, open_paths }: &Callers) {
        let (path, mut issuers) = ("spec.security.callers", BTreeSet::new());
        if api_keys.is_none() && jwt.as_ref().is_none_or(Vec::is_empty) {
            self.fault(path, "lets nobody in; add apiKeys or jwt");
        }
        let secret = api_keys.as_ref().map(|it| &it.secret_name);
        self.check(&format!("{path}.apiKeys.secretName"), secret, text::subdomain);
        for (path, open) in items(&format!("{path}.openPaths"), open_paths) {
            open.parse::<OpenPath>().err().inspect(|cause| self.fault(&path, *cause));
        }
        for (path, jwt) in items(&format!("{path}.jwt"), jwt) {
            let (field, keys_url) = match &jwt.jwks_url {
                Some(url) => (format!("{path}.jwksURL"), url),
                None => (format!("{path}.issuer"), &jwt.issuer),
            };
            self.check(&field, Some(keys_url), text::url);
            if keys_url.starts_with("http:") {
                self.warn(
                    &field,
                    "is not HTTPS, so whoever can answer in its place can make tokens",
                );
            }
            if jwt.issuer.is_empty() || !issuers.insert(&jwt.issuer) {
                self.fault(
                    &format!("{path}.issuer"),
                    "is empty or listed twice; list each issuer once",
                );
            }
            if jwt.audiences.is_empty() || jwt.audiences.iter().any(String::is_empty) {
                let message =
                    "is empty, or has an empty one; write what the tokens for this set have in aud";
                self.fault(&format!("{path}.audiences"), message);
            }
            if let Err(message) = jwt.check_require() {
                self.fault(&format!("{path}.require"), message);
            }
            let secret = jwt.ca_secret_name.as_ref();
            self.check(&format!("{path}.caSecretName"), secret, text::subdomain);
            if jwt.claim.as_deref() == Some("") {
                self.fault(&format!("{path}.claim"), "is empty; leave it out for sub");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::AgentSet;

    #[test]
    fn a_setting_that_could_not_protect_anything_is_a_fault() {
        let issuer = json!({"issuer": "https://login.test", "audiences": ["team"]});
        let github = |require| {
            let issuer = "https://token.actions.githubusercontent.com";
            json!({"callers": {"jwt": [{"issuer": issuer, "audiences": ["a"], "require": require}]}})
        };
        for (security, faults) in [
            (json!({"isolateTasks": true, "callers": {"jwt": [issuer]}}), &[][..]),
            (json!({"isolateTasks": true, "topology": "Enforce"}), &["isolateTasks"]),
            (github(json!({"repository_owner_id": ["65"]})), &[]),
            (github(json!({})), &["callers.jwt[0].require"]),
            (github(json!({"aud": ["a"]})), &["callers.jwt[0].require"]),
            (github(json!({"repository_owner_id": []})), &["callers.jwt[0].require"]),
            (
                json!({"allowFrom": {"traffic": [{"podSelector": {}}, {}], "metrics": [{"ipBlock": {"cidr": "::/0", "except": ["10.0.0.1"]}}]}}),
                &["allowFrom.traffic[1]", "allowFrom.metrics[0].ipBlock.except[0]"],
            ),
            (json!({"callers": {"jwt": []}}), &["callers"]),
            (
                json!({"callers": {"apiKeys": {"secretName": "A B"}}}),
                &["callers.apiKeys.secretName"],
            ),
            (json!({"callers": {"jwt": [issuer, issuer]}}), &["callers.jwt[1].issuer"]),
            (
                json!({"callers": {"jwt": [{"issuer": "login", "audiences": []}]}}),
                &["callers.jwt[0].issuer", "callers.jwt[0].audiences"],
            ),
        ] {
            let agents = json!([{"name": "a", "container": {"image": "a"}}]);
            let spec = json!({"pattern": "Supervisor", "entry": "a", "agents": agents, "security": security});
            let found = AgentSet::new("s", serde_json::from_value(spec).unwrap()).validate().faults;
            let found: Vec<_> =
                found.iter().map(|it| it.path.trim_start_matches("spec.security.")).collect();
            assert_eq!(found, faults);
        }
    }
}

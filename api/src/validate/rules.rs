//! Checks `security.rules`.

use super::{Findings, items};
use crate::{AgentSet, Security};

const PATH: &str = "spec.security.rules";

impl Findings {
    pub(super) fn check_rules(&mut self, security: &Security) {
        for (path, rule) in items(PATH, &security.rules) {
            if let Err((field, cause)) = rule.check() {
                self.fault(&format!("{path}.{field}"), cause);
            }
            if rule.require.is_some() && security.issuers().is_empty() {
                self.fault(&format!("{path}.require"), "needs spec.security.callers.jwt");
            }
            if rule.keys.is_some() && security.api_keys_secret().is_none() {
                self.fault(&format!("{path}.keys"), "needs spec.security.callers.apiKeys");
            }
        }
    }

    /// A misspelt name would leave its agent with no rule, and so open to every caller.
    pub(super) fn check_agents_in_rules(&mut self, set: &AgentSet) {
        let Some(security) = set.spec.security.as_ref().filter(|it| it.rules.is_some()) else {
            return;
        };
        for (path, rule) in items(PATH, &security.rules) {
            for (field, names) in [("agents", &rule.agents), ("fromAgents", &rule.from_agents)] {
                for (path, name) in items(&format!("{path}.{field}"), names) {
                    if set.spec.agents.iter().all(|agent| agent.name != *name) {
                        self.fault(&path, format!("{name:?} is no agent of this set"));
                    }
                }
            }
        }
        for deploy in set.deploys() {
            let agent = &deploy.spec.agent.name;
            let rules: Vec<_> = security.rules_for(agent).collect();
            for caller in deploy.spec.security.iter().flat_map(|it| &it.called_by) {
                if !rules.is_empty() && !rules.iter().any(|rule| rule.admits_agent(caller)) {
                    let message = format!(
                        "{caller} cannot call {agent}, as the pattern would have it; \
                         add a rule with fromAgents: [{caller}]"
                    );
                    self.warn(PATH, message);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::AgentSet;

    #[test]
    fn a_rule_that_could_be_misread_is_a_fault_and_one_that_shuts_out_a_peer_a_warning() {
        let at_b = json!({"agents": ["b"], "keys": ["ann"]});
        for (rules, faults, warnings) in [
            (json!([at_b, {"fromAgents": ["a"]}]), &[][..], 0),
            (json!([at_b]), &[], 1),
            (json!([{"agents": ["billing"]}]), &["[0].agents[0]"], 0),
            (json!([{"agents": ["a"], "keys": []}]), &["[0].keys"], 0),
            (json!([{"operations": []}]), &["[0].operations"], 0),
            (json!([{"agents": ["a"], "require": {"groups": ["x"]}}]), &["[0].require"], 0),
        ] {
            let agents = ["a", "b"].map(|name| json!({"name": name, "container": {"image": "a"}}));
            let security = json!({"callers": {"apiKeys": {"secretName": "keys"}}, "rules": rules});
            let spec = json!({"pattern": "Supervisor", "entry": "a", "agents": agents, "security": security});
            let found = AgentSet::new("s", serde_json::from_value(spec).unwrap()).validate();
            let paths = found.faults.iter().map(|it| it.path.trim_start_matches(super::PATH));
            assert_eq!((&*Vec::from_iter(paths), found.warnings.len()), (faults, warnings));
        }
    }
}

//! What a set expands to: one AgentDeploy for each agent, with the templates and its peers.

use kube::ResourceExt;

use crate::{
    Agent, AgentDeploy, AgentDeploySpec, AgentSecurity, AgentSet, AgentSetSpec, ContainerTemplate,
    Pattern, Peer, PeerKind, Topology, merge::merge_options, names,
};

impl AgentSet {
    /// The set's agents, in order. Managed peers have no URL yet: that depends on where they run.
    pub fn deploys(&self) -> Vec<AgentDeploy> {
        let set = self.name_any();
        let agents = self.spec.agents.iter();
        let topologies: Vec<_> =
            agents.clone().enumerate().map(|(at, it)| self.spec.topology(at, it)).collect();
        let callers_of = |agent: &Agent| {
            let callers = agents.clone().zip(&topologies);
            let callers =
                callers.filter(|(_, it)| it.peers.iter().any(|peer| peer.name == agent.name));
            callers.map(|(caller, _)| caller.name.clone()).collect()
        };
        let deploy = |(index, agent): (usize, &Agent)| {
            let spec = AgentDeploySpec {
                agent: self.spec.with_templates(agent.clone()),
                agent_set_name: Some(set.clone()),
                replicas: None,
                topology: Some(topologies[index].clone()),
                security: self
                    .spec
                    .security
                    .clone()
                    .map(|settings| AgentSecurity { settings, called_by: callers_of(agent) }),
                journal: self.spec.journal().for_agent(),
                max_hops: self.spec.max_hops,
            };
            let mut deploy = AgentDeploy::new(&names::child_name(&set, &agent.name), spec);
            deploy.metadata.namespace = self.namespace();
            deploy
        };
        self.spec.agents.iter().enumerate().map(deploy).collect()
    }
}

impl AgentSetSpec {
    fn with_templates(&self, agent: Agent) -> Agent {
        let template =
            self.templates.as_ref().and_then(|all| all.agent.clone()).unwrap_or_default();
        let container = |own, template| merge_options(own, template, ContainerTemplate::or);
        Agent {
            pod: agent.pod.or(template.pod),
            broker_container: container(agent.broker_container, template.broker_container),
            init_container: container(agent.init_container, template.init_container),
            drift_reload: (agent.drift_reload.filter(|own| own.enabled.is_some()))
                .or_else(|| self.drift_reload.clone()),
            ..agent
        }
    }

    fn topology(&self, index: usize, agent: &Agent) -> Topology {
        let managed = self.agents.iter().map(|agent| Peer {
            name: agent.name.clone(),
            kind: Some(PeerKind::Managed),
            url: None,
        });
        let external = self.external_agents.iter().flatten().map(|agent| Peer {
            name: agent.name.clone(),
            kind: Some(PeerKind::External),
            url: Some(agent.url.clone()),
        });
        let everyone = managed.chain(external);
        let is_entry = agent.name == self.entry;
        let peers = match self.pattern {
            Pattern::Supervisor if !is_entry => Vec::new(),
            Pattern::Supervisor | Pattern::Handoff => {
                everyone.filter(|peer| peer.name != agent.name).collect()
            }
            Pattern::Sequential => everyone.skip(index + 1).take(1).collect(),
        };
        Topology { pattern: Some(self.pattern), is_entry, peers }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn deploys(spec: Value) -> Vec<AgentDeploy> {
        AgentSet::new("team", serde_json::from_value(spec).unwrap()).deploys()
    }

    #[test]
    fn each_pattern_gives_its_peers_in_order() {
        for (pattern, entry, expected) in [
            ("Supervisor", "b", ["", "a c far", ""]),
            ("Handoff", "b", ["b c far", "a c far", "a b far"]),
            ("Sequential", "a", ["b", "c", "far"]),
        ] {
            let agents = ["a", "b", "c"].map(|name| json!({"name": name, "container": {}}));
            let far = json!([{"name": "far", "url": "https://far.test"}]);
            let spec = json!({"pattern": pattern, "entry": entry, "agents": agents, "externalAgents": far});
            for (deploy, expected) in deploys(spec).into_iter().zip(expected) {
                let topology = deploy.spec.topology.unwrap();
                let names: Vec<_> = topology.peers.iter().map(|peer| &*peer.name).collect();
                assert_eq!(names.join(" "), expected, "{pattern}");
                assert_eq!(topology.is_entry, deploy.spec.agent.name == entry);
            }
        }
    }

    #[test]
    fn the_template_fills_only_what_an_agent_leaves_unset() {
        let env = |pairs: &[(&str, &str)]| {
            Value::from_iter(
                pairs.iter().map(|(name, value)| json!({"name": name, "value": value})),
            )
        };
        let template = json!({
            "metadata": {"labels": {"a": "template", "b": "template"}},
            "nodeSelector": {"a": "template"},
            "serviceAccountName": "template",
            "brokerContainer": {
                "env": env(&[("A", "template"), ("B", "$(A)")]),
                "resources": {"limits": {"cpu": "1", "memory": "1Gi"}},
            },
        });
        let agent = json!({
            "name": "a",
            "container": {},
            "metadata": {"labels": {"a": "own"}},
            "nodeSelector": {"b": "own"},
            "brokerContainer": {"env": env(&[("C", "own"), ("A", "own")]), "resources": {"limits": {"cpu": "2"}}},
        });
        let spec = json!({
            "pattern": "Supervisor", "entry": "a", "agents": [agent],
            "templates": {"agent": template}, "driftReload": {"enabled": true},
        });
        let expected = json!({
            "name": "a",
            "container": {},
            "metadata": {"labels": {"a": "own", "b": "template"}},
            "nodeSelector": {"b": "own"},
            "serviceAccountName": "template",
            "brokerContainer": {
                "env": env(&[("A", "own"), ("B", "$(A)"), ("C", "own")]),
                "resources": {"limits": {"cpu": "2", "memory": "1Gi"}},
            },
            "driftReload": {"enabled": true},
        });
        assert_eq!(json!(deploys(spec)[0].spec.agent), expected);
    }
}

//! Rules for a whole object: names, and what each pattern needs.

use std::collections::BTreeSet;

use kube::core::ObjectMeta;

use super::{Findings, MAX_AGENTS, items, text};
use crate::{
    Agent, AgentDeploy, AgentSecurity, AgentSet, AgentSetSpec, Pattern, PeerKind, RateLimitScope,
    TopologyMode, names,
};

/// Leaves room in a 63-character name for a pod's suffix.
const MAX_DEPLOY_NAME_LENGTH: usize = 50;

impl AgentSet {
    /// Checks the rules that apply both on a cluster and under `kynomesh up`.
    pub fn validate(&self) -> Findings {
        let (mut found, spec) = (Findings::default(), &self.spec);
        let set = found.check_metadata(&self.metadata);
        found.check_names(set, spec);
        found.check_pattern(spec);
        for (index, agent) in spec.agents.iter().enumerate() {
            let path = format!("spec.agents[{index}]");
            found.check_agent(&path, agent);
            spec.security.iter().for_each(|it| found.check_secured_agent(&path, agent, it));
            if spec.max_hops.is_some()
                || spec.security.as_ref().is_some_and(|it| it.identifies_agents())
            {
                found.check_peer_ports(&path, agent);
            }
        }
        if spec.max_hops == Some(0) {
            found.fault("spec.maxHops", "would refuse every call between agents; give 1 or more");
        }
        spec.security.iter().for_each(|it| found.check_security(it));
        found.check_agents_in_rules(self);
        spec.journal.iter().for_each(|it| found.check_journal(it));
        for (path, external) in items("spec.externalAgents", &spec.external_agents) {
            found.check(&format!("{path}.url"), Some(&external.url), text::url);
        }

        let templates = spec.templates.clone().unwrap_or_default();
        if let Some(agent) = templates.agent {
            found.check_pod("spec.templates.agent", &agent.pod);
            found.check_container("spec.templates.agent.brokerContainer", &agent.broker_container);
            found.check_container("spec.templates.agent.initContainer", &agent.init_container);
        }
        if let Some(daemon) = templates.daemon {
            found.check_pod("spec.templates.daemon", &daemon.pod);
            found.check_container("spec.templates.daemon.container", &daemon.container);
        }
        found
    }
}

impl AgentDeploy {
    /// Checks the rules that apply wherever the agent runs.
    pub fn validate(&self) -> Findings {
        let (mut found, spec) = (Findings::default(), &self.spec);
        if found.check_metadata(&self.metadata).len() > MAX_DEPLOY_NAME_LENGTH {
            found.fault(
                "metadata.name",
                format!("shorten it to {MAX_DEPLOY_NAME_LENGTH} characters"),
            );
        }
        found.check("spec.name", Some(&spec.agent.name), text::name);
        let set = spec.agent_set_name.as_ref().filter(|name| !name.is_empty());
        found.check("spec.agentSetName", set, text::name);
        found.check_agent("spec", &spec.agent);
        if spec.calls_through_broker() {
            found.check_peer_ports("spec", &spec.agent);
        }
        if let Some(AgentSecurity { settings, .. }) = &spec.security {
            found.check_security(settings);
            found.check_secured_agent("spec", &spec.agent, settings);
            if set.is_none() && settings.topology() != TopologyMode::Off {
                found.fault("spec.security.topology", "needs a set; remove it");
            }
        }
        if let Some(journal) = &spec.journal {
            found.check_credential_headers(&Some(journal.credential_headers.clone()));
            if set.is_none() {
                found.warn("spec.journal", "has no effect with no set");
            }
        }
        let limit = spec.agent.rate_limit.unwrap_or_default();
        let needs_a_daemon =
            limit.scope != Some(RateLimitScope::Replica) || limit.count_tasks == Some(true);
        if set.is_none() && limit.cap().is_some() && needs_a_daemon {
            found.warn(
                "spec.rateLimit",
                "with no set, each replica has the whole cap, and counts only requests",
            );
        }
        if set.is_none()
            && spec.agent.drift_reload.as_ref().is_some_and(|it| it.enabled == Some(true))
        {
            found.warn("spec.driftReload", "has no effect with no set");
        }
        if set.is_none() && spec.agent.may_sleep() {
            found
                .fault("spec.scale.min", "is 0, but only a set can wake an agent; write 1 or more");
        }
        let strategy = spec.agent.strategy();
        let trial = [("halt", strategy.halt.is_some()), ("canary", strategy.canary.is_some())];
        for (field, _) in trial.iter().filter(|(_, is_given)| *is_given && set.is_none()) {
            found.warn(&format!("spec.updateStrategy.{field}"), "has no effect with no set");
        }
        for (index, peer) in spec.topology.iter().flat_map(|it| &it.peers).enumerate() {
            let path = format!("spec.topology.peers[{index}]");
            found.check(&format!("{path}.name"), Some(&peer.name), text::name);
            found.check(&format!("{path}.url"), peer.url.as_ref(), text::url);
            if peer.url.is_none() && (peer.kind == Some(PeerKind::External) || set.is_none()) {
                found.fault(&format!("{path}.url"), "is missing; a peer outside a set needs one");
            }
        }
        found
    }
}

impl Findings {
    /// Checks the name and the namespace, and returns the name.
    fn check_metadata<'a>(&mut self, metadata: &'a ObjectMeta) -> &'a str {
        if metadata.name.is_none() {
            self.fault("metadata.name", "is missing; give the object a name");
        }
        self.check("metadata.name", metadata.name.as_ref(), text::name);
        self.check("metadata.namespace", metadata.namespace.as_ref(), text::label);
        metadata.name.as_deref().unwrap_or_default()
    }

    fn check_names(&mut self, set: &str, spec: &AgentSetSpec) {
        let (mut taken, agents) = (BTreeSet::new(), spec.agents.iter().map(|it| it.name.as_str()));
        let agents: BTreeSet<_> = agents.collect();
        let mut check = |found: &mut Self, path: &str, name: &String| {
            found.check(path, Some(name), text::name);
            let is_activator = name == names::ACTIVATOR && spec.agents.iter().any(Agent::may_sleep);
            if is_activator || [names::INGRESS, names::DAEMON].contains(&name.as_str()) {
                found.fault(path, format!("{name} is reserved; choose another name"));
            }
            if !taken.insert(name.clone()) {
                found.fault(path, format!("{name:?} names another agent too; choose another name"));
            }
        };
        for (index, agent) in spec.agents.iter().enumerate() {
            let (path, name) = (format!("spec.agents[{index}].name"), &agent.name);
            check(self, &path, name);
            if set.len() + 1 + name.len() > MAX_DEPLOY_NAME_LENGTH {
                let room = MAX_DEPLOY_NAME_LENGTH - 1;
                self.fault(
                    &path,
                    format!("shorten it or the set's name, to {room} characters in all"),
                );
            }
            if let Some(other) = name.strip_suffix(&format!("-{}", names::HEADLESS))
                && agents.contains(other)
            {
                self.fault(&path, format!("a Service of {other:?} has this name; choose another"));
            }
        }
        for (path, external) in items("spec.externalAgents", &spec.external_agents) {
            check(self, &format!("{path}.name"), &external.name);
        }
    }

    fn check_pattern(&mut self, spec: &AgentSetSpec) {
        let AgentSetSpec { pattern, entry, .. } = spec;
        let names: Vec<_> = spec.agents.iter().map(|agent| agent.name.as_str()).collect();
        let Some(first) = names.first() else {
            return self.fault("spec.agents", "is empty; list at least one agent");
        };
        if names.len() > MAX_AGENTS {
            self.fault("spec.agents", format!("has over {MAX_AGENTS} agents; split the set"));
        }
        if !names.contains(&entry.as_str()) {
            self.fault(
                "spec.entry",
                format!("{entry:?} is not in spec.agents; write one of {names:?}"),
            );
        } else if *pattern == Pattern::Sequential && entry != first {
            self.fault(
                "spec.entry",
                format!("Sequential begins with the first agent; write {first:?}"),
            );
        }
        if *pattern != Pattern::Supervisor && names.len() < 2 {
            self.fault(
                "spec.agents",
                format!("{pattern:?} needs two agents; add one, or use Supervisor"),
            );
        }
        if *pattern == Pattern::Sequential && spec.external_agents.iter().flatten().count() > 1 {
            self.fault("spec.externalAgents", "Sequential can end in one external agent; keep one");
        }
    }
}

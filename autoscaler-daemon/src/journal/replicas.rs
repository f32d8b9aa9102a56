//! Which replicas exist. The journal ends the tasks of any other, so in doubt nothing is said.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_api::AgentDeploy;
use kynomesh_proto::journal::{Replicas, SetReplicas};

/// A list that the backend has not confirmed for this long is not passed on.
const LIST_LIFETIME: Duration = Duration::from_secs(4);
/// How long after its last report a replica counts as existing, if no list has had it yet.
const UNLISTED_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct ReplicaList {
    /// Each agent of the set, with its replicas' names if they are known.
    by_agent: BTreeMap<String, Option<Vec<String>>>,
    confirmed_at: Option<Duration>,
    /// By agent and replica.
    reporters: BTreeMap<(String, String), Reporter>,
}

#[derive(Default)]
struct Reporter {
    at: Duration,
    /// Until it has, the list is behind, as it is while the controller is down.
    has_been_listed: bool,
}

impl ReplicaList {
    pub(super) fn on_report(&mut self, agent: &str, replica: &str, now: Duration) {
        self.reporters.entry((agent.to_owned(), replica.to_owned())).or_default().at = now;
    }

    pub(super) fn on_listing(&mut self, deploys: &[AgentDeploy], now: Duration) {
        let names = |it: &AgentDeploy| it.status.as_ref()?.replica_names.clone();
        self.by_agent = deploys.iter().map(|it| (it.spec.agent.name.clone(), names(it))).collect();
        self.confirmed_at = Some(now);
        for ((agent, replica), reporter) in &mut self.reporters {
            let names = self.by_agent.get(agent).and_then(Option::as_ref);
            reporter.has_been_listed |= names.is_some_and(|names| names.contains(replica));
        }
    }

    pub(super) fn expire(&mut self, now: Duration) {
        self.reporters.retain(|_, it| now.saturating_sub(it.at) < UNLISTED_LIFETIME);
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = &String> {
        self.by_agent.keys()
    }

    /// `recorded` are the agents that the journal has tasks of. Those that have left the set have
    /// no replicas.
    pub(super) fn message<'a>(
        &self,
        recorded: impl Iterator<Item = &'a String>,
        now: Duration,
    ) -> SetReplicas {
        let mut message = SetReplicas::default();
        if self.confirmed_at.is_none_or(|at| now.saturating_sub(at) > LIST_LIFETIME) {
            return message;
        }
        let removed = recorded.filter(|agent| !self.by_agent.contains_key(*agent));
        message.agents.extend(removed.map(|agent| (agent.clone(), Replicas::default())));
        for (agent, names) in &self.by_agent {
            message.agents.extend(names.clone().map(|names| (agent.clone(), Replicas { names })));
        }
        for ((agent, replica), _) in self.reporters.iter().filter(|(_, it)| !it.has_been_listed) {
            if let Some(Replicas { names }) = message.agents.get_mut(agent)
                && !names.contains(replica)
            {
                names.push(replica.clone());
            }
        }
        message
    }
}

//! Tells each agent's autoscaler of the other agents of its set.

use std::{collections::BTreeMap, time::Duration};

use kynomesh_api::{AgentDeploy, Pattern};

use crate::{agent_state::AgentState, autoscaler::forecast::TeamView};

/// As of the other agents' last assessments.
#[derive(Default)]
pub(crate) struct TeamNews {
    view: TeamView,
    has_slow_peer: bool,
    /// Whether the entry has a call that is likely to lead to this agent.
    expects_call: bool,
}

impl TeamNews {
    pub(crate) fn gather(
        deploy: &AgentDeploy,
        entry: Option<&AgentDeploy>,
        agents: &BTreeMap<String, AgentState>,
    ) -> Self {
        let name = &deploy.spec.agent.name;
        let (Some(own), Some(topology)) = (agents.get(name), &deploy.spec.topology) else {
            return Self::default();
        };
        let entry =
            entry.filter(|_| !topology.is_entry).and_then(|it| agents.get(&it.spec.agent.name));
        // Under Handoff each agent is the others' peer, so none could be said to wait for another.
        let peers = topology.peers.iter().filter(|_| topology.pattern != Some(Pattern::Handoff));
        let peers = Vec::from_iter(peers.filter_map(|peer| agents.get(&peer.name)));
        let autoscalers = Vec::from_iter(peers.iter().map(|it| &it.autoscaler));
        let is_called = |it: &AgentState| {
            it.activators.held_calls() > Some(0) || it.autoscaler.forecaster.has_new_calls()
        };
        let is_in_chain = topology.pattern == Some(Pattern::Sequential);
        Self {
            view: own.autoscaler.team_view(entry.map(|it| &it.autoscaler), &autoscalers),
            has_slow_peer: peers.iter().flat_map(|it| &it.latest).any(|(_, it)| it.may_be_slow),
            expects_call: entry.is_some_and(is_called)
                && own.autoscaler.forecaster.follows_entry(is_in_chain),
        }
    }

    pub(crate) fn tell(self, agent: &mut AgentState, now: Duration) {
        (agent.autoscaler.team, agent.autoscaler.has_slow_peer) = (self.view, self.has_slow_peer);
        if self.expects_call {
            agent.sleep.note_activity(now);
        }
    }
}

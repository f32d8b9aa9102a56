//! Traces an agent's trouble to the peer where it begins.

use std::collections::{BTreeMap, VecDeque};

use kynomesh_api::{Peer, VerdictState};

use super::monitor::Health;

/// Each agent's health and the peers that it may call, by its name.
pub(crate) type Agents<'a> = BTreeMap<&'a str, (&'a mut Health, &'a [Peer])>;

/// Names the peer in each verdict that it may explain. Call it once after each assessment.
pub(crate) fn name_troubled_peers(mut agents: Agents) {
    let origins: Vec<_> = agents.keys().map(|name| origin(name, &agents)).collect();
    for ((health, _), origin) in agents.values_mut().zip(origins) {
        if let Some((peer, state)) = origin {
            health.verdict.cause += &format!("; it depends on {peer}, which is {}", state.label());
            health.troubled_peer = Some(peer.to_owned());
        }
    }
}

/// The nearest agent whose trouble is its own, on a path of calls between agents in trouble. Agents
/// that only call each other have none.
fn origin<'a>(name: &'a str, agents: &Agents<'a>) -> Option<(&'a str, VerdictState)> {
    let suspects = |name: &str| -> Vec<&'a str> {
        let Some((_, peers)) = agents.get(name).filter(|(it, _)| it.may_come_from_peer) else {
            return Vec::new();
        };
        let harms = |peer: &&str| agents.get(peer).is_some_and(|(it, _)| harms_callers(it));
        peers.iter().map(|peer| &*peer.name).filter(harms).collect()
    };
    let (mut seen, mut next) = (vec![name], VecDeque::from(suspects(name)));
    while let Some(peer) = next.pop_front() {
        if !seen.contains(&peer) {
            seen.push(peer);
            match suspects(peer) {
                further if further.is_empty() => return Some((peer, agents[peer].0.verdict.state)),
                further => next.extend(further),
            }
        }
    }
    None
}

/// An agent that is rolled back serves as before, and one that does not report may well do.
fn harms_callers(health: &Health) -> bool {
    use VerdictState::*;
    matches!(health.verdict.state, Failing | Crashing | Refusing | Saturated | Looping)
}

#[cfg(test)]
mod tests {
    use kynomesh_api::{AgentDeploy, AgentDeploySpec, VerdictState::*};

    use super::{super::monitor::HealthMonitor, *};

    /// Each agent has a letter for its name, a verdict, and the letters of its peers.
    fn troubled_peers(agents: &[(&str, VerdictState, &str)]) -> String {
        let deploy = AgentDeploy::new("s-a", AgentDeploySpec::default());
        let agent = |(name, state, peers): &(&str, VerdictState, &str)| {
            let mut health = HealthMonitor::default().assess(&deploy, false, Default::default());
            (health.verdict.state, health.may_come_from_peer) = (*state, *state == Failing);
            let peer = |name| serde_json::from_value(serde_json::json!({"name": name})).unwrap();
            (name.to_string(), health, peers.chars().map(peer).collect::<Vec<Peer>>())
        };
        let mut agents: Vec<_> = agents.iter().map(agent).collect();
        name_troubled_peers(agents.iter_mut().map(|it| (&*it.0, (&mut it.1, &*it.2))).collect());
        agents.iter().map(|it| it.1.troubled_peer.as_deref().unwrap_or("-")).collect()
    }

    #[test]
    fn trouble_is_traced_to_the_end_of_a_chain_but_not_through_a_healthy_agent() {
        let chain = |b| troubled_peers(&[("a", Failing, "b"), ("b", b, "c"), ("c", Failing, "")]);
        assert_eq!([Failing, Crashing].map(chain), ["cc-", "b--"]);
        assert_eq!([Healthy, RolledBack].map(chain), ["---"; 2]);
    }

    #[test]
    fn among_agents_that_all_call_each_other_only_one_with_trouble_of_its_own_is_named() {
        let mesh =
            |c| troubled_peers(&[("a", Failing, "bc"), ("b", Failing, "ac"), ("c", c, "ab")]);
        assert_eq!([Failing, Crashing].map(mesh), ["---", "cc-"]);
    }
}

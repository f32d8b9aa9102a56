//! Tracks each agent's card, and decides when an agent must restart because it has read an older
//! card of a peer.
//!
//! Two rules prevent endless restarts. An agent restarts at most once for each card of a peer. And
//! a card that results from such restarts never restarts an agent that caused them.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kynomesh_api::{AgentDeploy, CardStatus, PeerKind};
use kynomesh_proto::daemon::LoadReport;

/// How long a card must stay the same to count as settled: two polls of it by a broker.
const SETTLE_TIME: Duration = Duration::from_secs(10);

/// An agent, and the latest report of each of its brokers.
pub(crate) type AgentReports<'a> = (&'a AgentDeploy, Vec<&'a LoadReport>);

/// What must stay the same for an agent to settle: the version of its pods, and the hash of the
/// card that all replicas serve, if they agree.
type Version = (String, Option<String>);

/// For each agent, its current version and the time since which it has had that.
#[derive(Default)]
pub(crate) struct DriftDetector(HashMap<String, (Version, Duration)>);

impl DriftDetector {
    /// For each of `agents`, its new card status, or `None` if that has not changed. `now` is the
    /// time since 1970.
    pub(crate) fn update(
        &mut self,
        agents: &[AgentReports],
        now: Duration,
    ) -> Vec<Option<CardStatus>> {
        let mut before = std::mem::take(&mut self.0);
        let mut settled = HashMap::new();
        for reported @ (deploy, _) in agents {
            let (name, Some(version)) = (&deploy.spec.agent.name, version(reported)) else {
                continue;
            };
            let since =
                before.remove(name).filter(|(old, _)| *old == version).map_or(now, |old| old.1);
            let old = status(deploy);
            if now - since >= SETTLE_TIME && old.replacing.as_ref() != Some(&version.0) {
                settled.insert(name, with_card(old, version.1.clone(), now));
            }
            self.0.insert(name.clone(), (version, since));
        }
        let changed = |reported @ (deploy, _): &AgentReports| {
            let own = settled.get(&deploy.spec.agent.name)?;
            Some(with_reload(own.clone(), reported, &settled)).filter(|new| *new != status(deploy))
        };
        agents.iter().map(changed).collect()
    }
}

fn status(deploy: &AgentDeploy) -> CardStatus {
    deploy.status.as_ref().and_then(|status| status.card.clone()).unwrap_or_default()
}

/// The agent's current version. It is `None` during a rollout, and while a ready replica has not
/// reported yet.
fn version((deploy, reports): &AgentReports) -> Option<Version> {
    let status = deploy.status.as_ref()?;
    let ready: Vec<_> = reports.iter().filter(|report| report.ready).collect();
    let is_steady = status.observed_generation == deploy.metadata.generation
        && status.updated_replicas == status.replicas
        && ready.len() >= status.ready_replicas?.max(1) as usize;
    let card = ready.first().map(|report| &report.card_hash);
    let card =
        card.filter(|card| !card.is_empty() && ready.iter().all(|it| it.card_hash == **card));
    Some((status.update_hash.clone().filter(|_| is_steady)?, card.cloned()))
}

/// Records the settled card in the status, and marks any restart as finished.
fn with_card(mut status: CardStatus, hash: Option<String>, now: Duration) -> CardStatus {
    let has_reloaded = status.replacing.take().is_some();
    if hash != status.hash {
        status.since = Timestamp::from_second(now.as_secs() as i64).ok().map(Time);
        status.hash = hash;
        if !has_reloaded {
            status.causes.clear();
        }
    }
    status
}

/// Requests a restart in the status if the agent has read an outdated card of a peer.
fn with_reload(
    mut own: CardStatus,
    (deploy, reports): &AgentReports,
    settled: &HashMap<&String, CardStatus>,
) -> CardStatus {
    let agent = &deploy.spec.agent;
    let is_on = agent.drift_reload.as_ref().is_some_and(|setting| setting.enabled == Some(true));
    let peers = deploy.spec.topology.iter().flat_map(|topology| &topology.peers);
    let mut causes = BTreeSet::new();
    for peer in peers.filter(|peer| is_on && peer.kind != Some(PeerKind::External)) {
        let Some(CardStatus { hash: Some(hash), since: Some(since), causes: earlier, .. }) =
            settled.get(&peer.name)
        else {
            continue;
        };
        let serving = reports.iter().filter(|report| !report.draining);
        let mut recorded = serving.filter_map(|report| report.peer_card_hashes.get(&peer.name));
        if recorded.any(|recorded| recorded != hash)
            && own.reloaded_for.get(&peer.name) != Some(since)
            && !earlier.contains(&agent.name)
        {
            own.reloaded_for.insert(peer.name.clone(), since.clone());
            causes.extend(earlier.iter().chain([&peer.name]).cloned());
        }
    }
    if !causes.is_empty() {
        own.causes = causes.into_iter().collect();
        own.replacing = deploy.status.as_ref().and_then(|status| status.update_hash.clone());
    }
    own
}

#[cfg(test)]
mod tests;

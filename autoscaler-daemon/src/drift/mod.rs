//! Follows each agent's card, and says when an agent that has read an older one should restart.
//!
//! Two rules end every chain of restarts. An agent restarts at most once for one card of a peer. And
//! a card that comes of such restarts never restarts an agent that led to it.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kynomesh_api::{AgentDeploy, CardStatus, PeerKind};
use kynomesh_proto::daemon::LoadReport;

/// Two of a broker's looks at its agent's card.
const SETTLE_TIME: Duration = Duration::from_secs(10);

/// An agent, and the latest report of each of its brokers.
pub(crate) type Seen<'a> = (&'a AgentDeploy, Vec<&'a LoadReport>);

/// What has to stay the same for an agent to settle: its pods' version, and the card that all serve.
type Look = (String, Option<String>);

#[derive(Default)]
pub(crate) struct Drift(HashMap<String, (Look, Duration)>);

impl Drift {
    /// The new status of each agent whose status changes. `now` is the time since 1970.
    pub(crate) fn follow(&mut self, agents: &[Seen], now: Duration) -> Vec<Option<CardStatus>> {
        let mut before = std::mem::take(&mut self.0);
        let mut settled = HashMap::new();
        for seen @ (deploy, _) in agents {
            let (name, Some(look)) = (&deploy.spec.agent.name, look(seen)) else { continue };
            let since =
                before.remove(name).filter(|(old, _)| *old == look).map_or(now, |old| old.1);
            let old = status(deploy);
            if now - since >= SETTLE_TIME && old.replacing.as_ref() != Some(&look.0) {
                settled.insert(name, with_card(old, look.1.clone(), now));
            }
            self.0.insert(name.clone(), (look, since));
        }
        let changed = |seen @ (deploy, _): &Seen| {
            let own = settled.get(&deploy.spec.agent.name)?;
            Some(with_reload(own.clone(), seen, &settled)).filter(|new| *new != status(deploy))
        };
        agents.iter().map(changed).collect()
    }
}

fn status(deploy: &AgentDeploy) -> CardStatus {
    deploy.status.as_ref().and_then(|status| status.card.clone()).unwrap_or_default()
}

/// Nothing during a rollout, or while a ready replica has yet to tell of its card.
fn look((deploy, reports): &Seen) -> Option<Look> {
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

fn with_reload(
    mut own: CardStatus,
    (deploy, reports): &Seen,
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

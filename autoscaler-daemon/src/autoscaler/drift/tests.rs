use kynomesh_api::{AgentDeployStatus, AgentSet};
use serde_json::json;

use super::*;

/// A Handoff set, with one replica of each agent. A reload is rolled out five seconds later.
struct Simulation {
    drift: DriftDetector,
    agents: Vec<(AgentDeploy, LoadReport)>,
    restarts: Vec<u32>,
    second: u64,
    /// Whether the card changes with each start, as one with a timestamp in it would.
    card_changes_on_start: bool,
}

impl Simulation {
    fn new(count: usize, is_on: bool, card_changes_on_start: bool) -> Self {
        let agents: Vec<_> =
            (0..count).map(|n| json!({"name": format!("a{n}"), "container": {}})).collect();
        let spec = json!({"pattern": "Handoff", "entry": "a0", "agents": agents, "driftReload": {"enabled": is_on}});
        let agent = |mut deploy: AgentDeploy| {
            let (update_hash, ready_replicas) = (Some("first".into()), Some(1));
            deploy.status =
                Some(AgentDeployStatus { update_hash, ready_replicas, ..Default::default() });
            (deploy, LoadReport { ready: true, card_hash: "old".into(), ..LoadReport::default() })
        };
        let agents = AgentSet::new("s", serde_json::from_value(spec).unwrap())
            .deploys()
            .into_iter()
            .map(agent);
        let mut simulation = Self {
            drift: DriftDetector::default(),
            agents: agents.collect(),
            restarts: vec![0; count],
            second: 0,
            card_changes_on_start,
        };
        (0..count).for_each(|n| simulation.read_cards(n));
        simulation.advance(60);
        simulation
    }

    fn read_cards(&mut self, reader: usize) {
        let cards = self
            .agents
            .iter()
            .map(|(deploy, report)| (deploy.spec.agent.name.clone(), report.card_hash.clone()));
        self.agents[reader].1.peer_card_hashes = cards.collect();
    }

    fn advance(&mut self, seconds: u64) -> &[u32] {
        for _ in 0..seconds {
            self.second += 1;
            let reported: Vec<_> =
                self.agents.iter().map(|(deploy, report)| (deploy, vec![report])).collect();
            let changes = self.drift.update(&reported, Duration::from_secs(self.second));
            for (n, change) in changes.into_iter().enumerate() {
                let (deploy, report) = &mut self.agents[n];
                let status = deploy.status.as_mut().unwrap();
                status.card = change.or(status.card.take());
                if self.second.is_multiple_of(5)
                    && status.card.as_ref().is_some_and(|it| it.replacing == status.update_hash)
                {
                    status.update_hash = Some(self.second.to_string());
                    if self.card_changes_on_start {
                        report.card_hash = self.second.to_string();
                    }
                    self.restarts[n] += 1;
                    self.read_cards(n);
                }
            }
        }
        &self.restarts
    }
}

#[test]
fn a_settled_change_restarts_each_caller_that_has_a_record_once() {
    let mut simulation = Simulation::new(3, true, false);
    simulation.agents[2].1.peer_card_hashes.clear();
    simulation.agents[0].1.card_hash = "new".into();
    assert_eq!(simulation.advance(9), [0, 0, 0]);
    assert_eq!(simulation.advance(600), [0, 1, 0]);

    let mut simulation = Simulation::new(2, false, false);
    simulation.agents[0].1.card_hash = "new".into();
    assert_eq!(simulation.advance(600), [0, 0]);
}

#[test]
fn a_card_is_not_settled_during_a_rollout_or_while_replicas_differ() {
    let mut simulation = Simulation::new(2, true, false);
    simulation.agents[0].1.card_hash = "new".into();
    simulation.agents[0].0.status.as_mut().unwrap().updated_replicas = Some(1);
    assert_eq!(simulation.advance(600), [0, 0]);

    let (deploy, report) = &simulation.agents[1];
    let other = LoadReport { card_hash: "other".into(), ..report.clone() };
    assert_eq!(version(&(deploy, vec![report, &other])), Some(("first".into(), None)));
}

#[test]
fn a_stale_hash_that_a_restart_does_not_fix_causes_one_restart_even_with_a_new_daemon() {
    let mut simulation = Simulation::new(2, true, false);
    for _ in 0..5 {
        simulation.agents[1].1.peer_card_hashes.insert("a0".into(), "never right".into());
        simulation.drift = DriftDetector::default();
        assert_eq!(simulation.advance(600), [0, 1]);
    }
}

#[test]
fn peers_whose_cards_change_with_each_start_come_to_rest_and_still_follow_a_real_change() {
    for count in 2..=6 {
        let mut simulation = Simulation::new(count, true, true);
        simulation.agents[0].1.card_hash = "new".into();
        let restarts = simulation.advance(600).to_vec();
        assert!(
            restarts[0] == 0 && restarts[1..].iter().all(|it| (1..count as u32).contains(it)),
            "{restarts:?}"
        );
        assert_eq!(simulation.advance(600), restarts);
        simulation.agents[1].1.card_hash = "newer".into();
        assert!(simulation.advance(600)[0] > 0);
    }
}

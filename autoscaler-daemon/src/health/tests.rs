use std::time::Duration;

use kynomesh_api::{AgentDeploy, AgentDeployStatus, VerdictState, VerdictState::*};
use kynomesh_proto::daemon::{LoadReport, Results, Work};
use serde_json::json;

use super::monitor::{Health, HealthMonitor};

/// An agent whose brokers report each second.
struct Agent {
    monitor: HealthMonitor,
    deploy: AgentDeploy,
    brokers: Vec<LoadReport>,
    is_saturated: bool,
    second: u64,
}

impl Agent {
    /// It has a replica for each of `versions`, and the last of those is the one that is wanted.
    fn new(versions: &[&str]) -> Self {
        let spec = json!({
            "name": "a", "container": {}, "replicas": versions.len(),
        });
        let broker = |(at, version): (usize, &&str)| LoadReport {
            replica: format!("a-{at}"),
            version: version.to_string(),
            ready: true,
            results: Some(Results::default()),
            work: Some(Work::default()),
            ..LoadReport::default()
        };
        let mut agent = Self {
            monitor: HealthMonitor::default(),
            deploy: AgentDeploy::new("s-a", serde_json::from_value(spec).unwrap()),
            brokers: versions.iter().enumerate().map(broker).collect(),
            is_saturated: false,
            second: 1000,
        };
        agent.status().ready_replicas = Some(versions.len() as u32);
        agent.status().update_hash = versions.last().map(|it| it.to_string());
        agent.run(1, &[]);
        agent
    }

    fn status(&mut self) -> &mut AgentDeployStatus {
        self.deploy.status.get_or_insert_default()
    }

    /// In each second, each broker has so many calls that succeed and so many that fail.
    fn run(&mut self, seconds: u64, calls: &[(u32, u32)]) -> Health {
        let mut run_second = || {
            self.second += 1;
            for (broker, (good, bad)) in self.brokers.iter_mut().zip(calls) {
                let results = broker.results.as_mut().unwrap();
                (0..*bad).for_each(|_| results.add(Duration::from_millis(100), Some(false)));
                (0..*good).for_each(|_| results.add(Duration::from_secs(2), Some(true)));
                results.failures_in_a_row =
                    if *good > 0 { 0 } else { results.failures_in_a_row + bad };
            }
            let now = Duration::from_secs(self.second);
            self.brokers.iter().for_each(|report| self.monitor.on_report(report, now));
            self.monitor.assess(&self.deploy, self.is_saturated, now)
        };
        (0..seconds).map(|_| run_second()).fold(None, |_, health| Some(health)).unwrap()
    }
}

#[track_caller]
fn assert_verdict(health: Health, state: VerdictState, words: &str) {
    assert!(health.verdict.state == state && health.verdict.cause.contains(words), "{health:?}");
}

#[test]
fn failures_show_within_seconds_and_end_with_their_cause() {
    let mut agent = Agent::new(&["v1"; 2]);
    assert_verdict(agent.run(600, &[(99, 1); 2]), Healthy, "2 of 2");
    assert_verdict(
        agent.run(2, &[(0, 100); 2]),
        Failing,
        "416 of the last 2000 calls failed, on version v1",
    );
    assert_verdict(agent.run(10, &[(100, 0); 2]), Healthy, "");
}

#[test]
fn three_failures_show_on_a_quiet_agent_and_are_forgotten_in_time() {
    let mut agent = Agent::new(&["v1"]);
    for state in [Healthy, Healthy, Failing] {
        agent.run(1, &[(0, 1)]);
        assert_verdict(agent.run(60, &[]), state, "");
    }
    assert_verdict(agent.run(300, &[]), Healthy, "");
}

#[test]
fn a_sick_replica_is_named_though_its_broker_keeps_calls_away() {
    let mut agent = Agent::new(&["v1"; 3]);
    agent.run(60, &[(100, 0); 3]);
    agent.run(1, &[(100, 0), (0, 5), (100, 0)]);
    assert_verdict(agent.run(30, &[(150, 0), (0, 0), (150, 0)]), Failing, "calls fail on a-1, and");
    assert_verdict(agent.run(1, &[(100, 0); 3]), Healthy, "");
}

#[test]
fn a_failing_version_is_named_and_no_longer_counts_once_it_has_gone() {
    let mut agent = Agent::new(&["old", "old", "new"]);
    let health = agent.run(5, &[(1, 0), (1, 0), (0, 2)]);
    assert_verdict(health, Failing, "on version new (a-2)");
    agent.brokers[2].draining = true;
    assert_verdict(agent.run(1, &[]), Healthy, "");
}

#[test]
fn durations_are_within_a_tenth() {
    let recent = Agent::new(&["v1"]).run(20, &[(1, 9)]).recent.unwrap();
    assert_eq!((recent.count, recent.failure_ratio), (100, 0.9));
    let errors = [recent.median_seconds / 0.1, recent.p95_seconds / 2.0].map(|it| (it - 1.0).abs());
    assert!(errors.iter().all(|error| *error < 0.1), "{recent:?}");
}

#[test]
fn an_exit_counts_until_its_recovery_and_for_longer_if_it_is_not_the_first() {
    for (restarts, has_recovered, age, state) in [
        (0, false, 500, Crashing),
        (1, true, 5, Healthy),
        (2, true, 5, Crashing),
        (2, true, 500, Healthy),
    ] {
        let mut agent = Agent::new(&["v1"]);
        let exit = json!({
            "replica": "a-0", "container": "agent", "code": 3, "restarts": restarts,
            "at": "1970-01-01T00:16:40Z", "hasRecovered": has_recovered,
        });
        agent.status().last_exit = serde_json::from_value(exit).unwrap();
        let words = if state == Crashing { "agent process of a-0 exited with code 3" } else { "" };
        assert_verdict(agent.run(age, &[]), state, words);
    }
}

#[test]
fn a_short_gap_is_no_trouble_and_a_long_one_is() {
    let cases: [(fn(&mut Agent), _, _, _, _); 5] = [
        (|it| drop(it.brokers.pop()), 7, Healthy, NotReporting, "from a-1"),
        (|it| it.brokers[1].ready = false, 4, Healthy, Failing, "passing on a-1"),
        (|it| it.is_saturated = true, 9, Healthy, Saturated, "scale.max is 2"),
        (|it| it.deploy.spec.replicas = Some(3), 89, Starting, Failing, "2 of 3 replicas"),
        (|it| (it.monitor, it.brokers) = Default::default(), 29, Starting, NotReporting, "0 of 2"),
    ];
    for (change, seconds, before, after, words) in cases {
        let mut agent = Agent::new(&["v1"; 2]);
        change(&mut agent);
        assert_verdict(agent.run(seconds, &[]), before, "");
        assert_verdict(agent.run(3, &[]), after, words);
    }
}

#[test]
fn refusals_show_for_half_a_minute() {
    let mut agent = Agent::new(&["v1"]);
    agent.brokers[0].work.as_mut().unwrap().refused = 4;
    agent.run(1, &[(6, 0)]);
    assert_verdict(agent.run(29, &[]), Refusing, "4 of 10 calls");
    assert_verdict(agent.run(1, &[]), Healthy, "");
}

#[test]
fn a_pod_that_waits_for_a_node_is_starting_at_first() {
    let mut agent = Agent::new(&["v1"]);
    agent.deploy.spec.replicas = Some(2);
    let status = json!({"phase": "Failed", "reason": "Unschedulable", "message": "no cpu", "readyReplicas": 1});
    *agent.status() = serde_json::from_value(status).unwrap();
    assert_verdict(agent.run(60, &[]), Starting, "");
    assert_verdict(agent.run(60, &[]), Failing, "no cpu");
}

#[test]
fn a_stopped_rollout_is_trouble_and_a_rollback_hides_no_other() {
    for (phase, failures, state) in
        [("Halted", 0, Failing), ("RolledBack", 0, RolledBack), ("RolledBack", 9, Failing)]
    {
        let mut agent = Agent::new(&["v1"]);
        agent.status().rollout = serde_json::from_value(json!({"phase": phase})).unwrap();
        assert_verdict(agent.run(3, &[(1, failures)]), state, "");
    }
}

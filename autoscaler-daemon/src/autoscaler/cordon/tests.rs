use kynomesh_proto::daemon::{Conversations, Work};

use super::*;

/// Replicas "a", "b" and so on, whose brokers follow their plans.
struct Agent {
    cordons: Cordons,
    reports: Vec<LoadReport>,
    status: AgentDeployStatus,
    count: u32,
    is_complete: bool,
    now: Duration,
}

impl Agent {
    fn with_tasks(tasks: &[u32]) -> Self {
        let report = |(name, &inflight): (char, &u32)| LoadReport {
            replica: name.into(),
            ready: true,
            is_cordoned: Some(false),
            work: Some(Work { inflight, ..Work::default() }),
            ..LoadReport::default()
        };
        let mut agent = Self {
            cordons: Cordons::default(),
            reports: ('a'..).zip(tasks).map(report).collect(),
            status: AgentDeployStatus::default(),
            count: tasks.len() as u32,
            is_complete: true,
            now: Duration::ZERO,
        };
        agent.run(10, agent.count);
        agent
    }

    /// Returns the count and the cordoned replicas after so many seconds.
    fn run(&mut self, seconds: u32, needed: u32) -> (u32, String) {
        for _ in 0..seconds {
            self.now += Duration::from_secs(1);
            let Self { now, count, is_complete, ref status, .. } = *self;
            let staying = &Vec::from_iter(&self.reports);
            let input = CordonInput { now, count, needed, staying, is_complete, status };
            self.count = self.cordons.update(&input).0;
            for report in self.reports.iter_mut().filter(|it| it.is_cordoned.is_some()) {
                report.is_cordoned = Some(self.cordons.contains(&report.replica));
            }
        }
        (self.count, self.cordons.list().into_iter().map(|it| it.name).collect())
    }

    fn set_next_to_go(&mut self, names: &str) {
        (self.status.replicas, self.status.updated_replicas) = (Some(self.count), Some(self.count));
        self.status.next_to_go = Some(names.chars().map(String::from).collect());
    }
}

#[test]
fn a_replica_goes_only_once_it_has_nothing_however_long_that_takes() {
    let mut agent = Agent::with_tasks(&[3, 1, 2]);
    assert_eq!(agent.run(100_000, 1), (3, "bc".into()));
    agent.reports[1].work = None;
    agent.reports[1].conversations = Some(Conversations { live: 1, ..Conversations::default() });
    assert_eq!(agent.run(10, 1).0, 3);
    (agent.reports[1].conversations, agent.reports[1].has_pending_work) = (None, true);
    assert_eq!(agent.run(10, 1).0, 3);
    agent.reports[1].has_pending_work = false;
    assert_eq!((agent.run(1, 1).0, agent.run(1, 1).0, agent.run(10, 1).0), (3, 2, 2));
}

#[test]
fn load_that_returns_takes_the_cordoned_back_before_any_is_started() {
    let mut agent = Agent::with_tasks(&[3, 1, 2]);
    agent.run(5, 1);
    assert_eq!(
        [2, 3, 4].map(|it| agent.run(1, it)),
        [(3, "b".into()), (3, "".into()), (4, "".into())]
    );
}

#[test]
fn a_cordon_moves_only_to_a_replica_that_has_nothing() {
    let mut agent = Agent::with_tasks(&[3, 2]);
    agent.run(5, 1);
    agent.reports[0].work = Some(Work { inflight: 1, ..Work::default() });
    assert_eq!(agent.run(5, 1), (2, "b".into()));
    agent.reports[0].work = None;
    assert_eq!(agent.run(3, 1), (1, "a".into()));
}

#[test]
fn a_cordoned_replica_stands_in_for_one_that_has_gone_and_the_replacement_is_not_awaited() {
    let mut agent = Agent::with_tasks(&[3, 2]);
    agent.run(5, 1);
    agent.reports.remove(0);
    assert_eq!(agent.run(1, 1), (1, "".into()));
}

#[test]
fn a_broker_that_knows_no_cordons_is_left_to_retire() {
    let mut agent = Agent::with_tasks(&[3, 2]);
    agent.reports[1].is_cordoned = None;
    assert_eq!(agent.run(2, 1).0, 1);
}

#[test]
fn on_a_cluster_the_count_falls_only_if_the_empty_pod_would_be_the_one_to_go() {
    let mut agent = Agent::with_tasks(&[1, 1, 0]);
    for (next, count) in [("", 3), ("a", 3), ("ac", 3), ("c", 2)] {
        agent.set_next_to_go(next);
        assert_eq!(agent.run(5, 2), (count, "c".into()), "{next}");
    }
}

#[test]
fn a_pod_that_has_not_reported_goes_only_if_it_is_unready() {
    let mut agent = Agent::with_tasks(&[1, 0]);
    agent.reports.pop();
    for (next, count) in [("", 2), ("b", 1)] {
        agent.set_next_to_go(next);
        assert_eq!(agent.run(5, 1).0, count);
    }
}

#[test]
fn nothing_goes_during_a_rollout_or_while_a_report_is_missing_and_a_rise_still_lifts() {
    let obstacles: [fn(&mut Agent); 3] = [
        |agent| agent.status.update_hash = Some("new".into()),
        |agent| (agent.status.replicas, agent.status.updated_replicas) = (Some(4), Some(3)),
        |agent| agent.is_complete = false,
    ];
    for obstacle in obstacles {
        let mut agent = Agent::with_tasks(&[3, 1, 2]);
        agent.run(5, 1);
        obstacle(&mut agent);
        agent.reports[1].work = None;
        assert_eq!([agent.run(9, 1), agent.run(1, 2)], [(3, "bc".into()), (3, "b".into())]);
    }
}

#[test]
fn a_new_daemon_keeps_the_cordon_of_a_replica_that_reports_late() {
    let mut agent = Agent::with_tasks(&[3, 2]);
    agent.run(5, 1);
    agent.cordons = Cordons { saved: agent.cordons.saved, ..Cordons::default() };
    let late = agent.reports.pop();
    assert_eq!(agent.run(3, 1), (2, "b".into()));
    agent.reports.extend(late);
    assert_eq!(agent.run(60, 1), (2, "b".into()));
    assert_eq!(agent.cordons.age("b", agent.now), Some(Duration::from_secs(67)));
}

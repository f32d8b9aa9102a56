use kynomesh_api::AgentSet;
use serde_json::{Value, json};

use super::*;

struct Gate {
    config: Configuration,
    sets: Vec<Candidate>,
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl Gate {
    /// The sets are in the queue `q`, and the first is the oldest.
    fn new(config: Value, count: i64) -> Self {
        let set = |n| Candidate {
            name: format!("{}", count - n),
            created: at(n - count),
            queue: Some("q".into()),
            is_covered: true,
            ..Candidate::default()
        };
        Self {
            config: serde_json::from_value(config).unwrap(),
            sets: (0..count).map(set).collect(),
        }
    }

    fn blocking(count: i64) -> Self {
        Self::new(json!({"waitForPodsReady": {"enable": true, "timeout": "1m"}}), count)
    }

    /// Each set's reason and position.
    fn run_pass(
        &mut self,
        second: i64,
        updates_positions: bool,
        has_freed_resources: bool,
    ) -> String {
        GatePass { config: &self.config, now: at(second), updates_positions, has_freed_resources }
            .decide(&mut self.sets);
        let shown = |Candidate { gate_status, .. }: &Candidate| {
            let reason = gate_status.admitted.as_ref().map_or("-", |it| &it.reason);
            let passes = !["Queued", "NoQueue", "InvalidSpec", TIMED_OUT].contains(&reason);
            assert_eq!(
                gate_status.gate_decision(&self.config) == GateDecision::Open,
                passes,
                "{reason}"
            );
            format!(
                "{reason}{}",
                gate_status.admission.position.map(|at| at.to_string()).unwrap_or_default()
            )
        };
        self.sets.iter().map(shown).collect::<Vec<_>>().join(" ")
    }

    fn at(&mut self, second: i64) -> String {
        self.run_pass(second, true, false)
    }
}

#[test]
fn sets_start_one_at_a_time_and_time_alone_writes_nothing() {
    let mut gate = Gate::blocking(3);
    assert_eq!(gate.sets[0].gate_status.gate_decision(&gate.config), GateDecision::Undecided);
    assert_eq!(gate.at(0), "Starting Queued1 Queued2");
    let statuses =
        |gate: &Gate| gate.sets.iter().map(|it| it.gate_status.clone()).collect::<Vec<_>>();
    let before = statuses(&gate);
    gate.at(60);
    assert_eq!(statuses(&gate), before);
    gate.sets[0].is_ready = true;
    assert_eq!(gate.at(60), "Started Starting Queued1");
}

#[test]
fn without_blocking_all_start_and_each_is_timed() {
    let mut gate =
        Gate::new(json!({"waitForPodsReady": {"enable": true, "blockAdmission": false}}), 2);
    assert_eq!(gate.at(0), "Starting Starting");
    gate.sets[1].is_ready = true;
    assert_eq!(gate.at(301), "PodsReadyTimeout1 Started");
}

#[test]
fn sets_that_time_out_go_to_the_back() {
    let mut gate = Gate::blocking(3);
    gate.at(0);
    assert_eq!(gate.at(61), "PodsReadyTimeout2 Starting Queued1");
    assert_eq!(gate.at(122), "Queued1 PodsReadyTimeout2 Starting");
}

#[test]
fn the_backoff_doubles_to_a_limit_and_ends_with_an_edit_or_with_more_room() {
    let (mut gate, mut second) = (Gate::blocking(1), 0);
    gate.at(second);
    for backoff in [10, 20, 40, 80, 160, 320, 600, 600] {
        assert_eq!(gate.at(second + 61), "PodsReadyTimeout1");
        second += 61 + backoff;
        assert_eq!([gate.at(second - 1), gate.at(second)], ["PodsReadyTimeout1", "Starting"]);
    }
    gate.at(second + 61);
    assert_eq!(gate.run_pass(second + 62, true, true), "Starting");
    assert_eq!(gate.at(second + 123), "PodsReadyTimeout1");
    gate.sets[0].generation = Some(2);
    assert_eq!(gate.at(second + 124), "Starting");
}

#[test]
fn a_set_that_was_once_ready_is_never_taken_down() {
    let mut gate = Gate::new(json!({}), 3);
    (gate.sets[0].is_ready, gate.sets[0].queue) = (true, None);
    assert_eq!(gate.at(0), "- - -");
    (gate.sets[0].is_ready, gate.sets[2].is_ready) = (false, true);
    gate.config = Gate::blocking(0).config;
    gate.config.manage_jobs_without_queue_name = true;
    assert_eq!(gate.at(1), "Started Starting Started");
    (gate.sets[2].is_ready, gate.sets[2].is_invalid) = (false, true);
    assert_eq!(gate.at(999), "Started PodsReadyTimeout1 Started");
    gate.sets[1].is_ready = true;
    assert_eq!(gate.at(999), "Started PodsReadyTimeout1 Started", "its pods are going");
    gate.config = Configuration::default();
    assert_eq!(gate.at(999), "- - -");
}

#[test]
fn only_valid_covered_sets_with_a_queue_take_turns() {
    let mut gate = Gate::blocking(4);
    (gate.sets[0].queue, gate.sets[1].is_covered, gate.sets[2].is_invalid) = (None, false, true);
    assert_eq!(gate.at(0), "NotGated NotGated InvalidSpec Starting");
    gate.config.manage_jobs_without_queue_name = true;
    assert_eq!(gate.at(1), "NoQueue NotGated InvalidSpec Starting");
    gate.config.wait_for_pods_ready.enable = false;
    assert_eq!(gate.at(999), "NoQueue NotGated HasQueue HasQueue");
    gate.config.wait_for_pods_ready.enable = true;
    gate.at(2000);
    assert_eq!(gate.at(2060), "NoQueue NotGated InvalidSpec Starting", "its turn began at 2000");
}

#[test]
fn the_first_of_each_queue_get_positions_when_they_are_due() {
    let mut gate = Gate::blocking(5);
    gate.sets[2].queue = Some("other".into());
    gate.config.queue_visibility.cluster_queues.max_count = 2;
    assert_eq!(gate.run_pass(0, false, false), "Starting Queued Queued Queued Queued");
    assert_eq!(gate.at(1), "Starting Queued1 Queued1 Queued2 Queued");
    gate.sets.remove(0);
    assert_eq!(gate.run_pass(2, false, false), "Starting Queued1 Queued2 Queued");
    gate.config.queue_visibility.cluster_queues.max_count = 0;
    assert_eq!(gate.at(3), "Starting Queued Queued Queued");
}

#[test]
fn a_sets_requests_count_replicas_limits_and_the_largest_init_container() {
    let agent = json!({
        "name": "a",
        "scale": {"min": 3},
        "container": {"resources": {"limits": {"gpu": "2", "cpu": "9"}, "requests": {"cpu": "490m"}}},
        "initContainers": [{"name": "i", "resources": {"requests": {"memory": "1Gi", "gpu": "1"}}}],
    });
    let spec = json!({"pattern": "Supervisor", "entry": "a", "agents": [agent]});
    let set = AgentSet::new("s", serde_json::from_value(spec).unwrap());
    let found = requests(&crate::render_set(&set, &crate::Image::named("i")));
    let mebibytes = found["memory"] / f64::from(1 << 20);
    assert_eq!((found["gpu"], (found["cpu"] * 1e3).round(), mebibytes), (6.0, 1520.0, 3136.0));
}

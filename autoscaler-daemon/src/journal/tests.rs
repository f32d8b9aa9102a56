use std::{collections::BTreeMap, time::Duration};

use kynomesh_api::AgentDeploy;
use kynomesh_proto::{
    daemon::{JournalReport, LoadReport},
    journal::{AgentRecords, JournalStatus},
};
use serde_json::{Value, json};

use super::{summary::JournalState, tracker::JournalTracker};

fn at(second: u64) -> Duration {
    Duration::from_secs(second)
}

fn deploy(name: &str, replicas: Option<&[&str]>) -> AgentDeploy {
    let mut deploy = AgentDeploy::new(name, Default::default());
    deploy.spec.agent.name = name.into();
    deploy.status.get_or_insert_default().replica_names =
        replicas.map(|names| names.iter().map(|it| it.to_string()).collect());
    deploy
}

fn report(replica: &str, id: u64, lag_seconds: f64, dropped: u64) -> LoadReport {
    let journal = Some(JournalReport { lag_seconds, dropped, is_unreachable: false });
    LoadReport { agent: "a".into(), replica: replica.into(), id, journal, ..Default::default() }
}

fn status(agent: &str, records: AgentRecords) -> JournalStatus {
    JournalStatus { size_bytes: 7, agents: [(agent.into(), records)].into(), ..Default::default() }
}

fn told(tracker: &mut JournalTracker, second: u64) -> Value {
    tracker.expire(at(second));
    let agents = tracker.replicas(at(second)).agents.into_iter();
    json!(agents.map(|(agent, it)| (agent, it.names)).collect::<BTreeMap<_, _>>())
}

#[test]
fn the_journal_is_told_only_what_is_known_and_current() {
    let mut tracker = JournalTracker::default();
    tracker.on_answer(Ok(status("removed", AgentRecords::default())), at(0));
    assert_eq!(told(&mut tracker, 0), json!({}));
    let deploys = [deploy("a", Some(&["a-1"])), deploy("asleep", Some(&[])), deploy("new", None)];
    tracker.on_listing(&deploys, at(1));
    assert_eq!(told(&mut tracker, 2), json!({"a": ["a-1"], "asleep": [], "removed": []}));
    assert_eq!(told(&mut tracker, 6), json!({}));
}

#[test]
fn a_replica_that_reports_exists_until_a_list_has_had_it_and_lost_it() {
    let mut tracker = JournalTracker::default();
    tracker.on_report(&report("a-1", 1, 0.0, 0), at(0));
    tracker.on_report(&report("a-2", 2, 0.0, 0), at(0));
    tracker.on_listing(&[deploy("a", Some(&["a-1"]))], at(0));
    assert_eq!(told(&mut tracker, 0), json!({"a": ["a-1", "a-2"]}));
    for (second, expected) in [(30, json!(["a-2"])), (60, json!([]))] {
        tracker.on_listing(&[deploy("a", Some(&[]))], at(second));
        assert_eq!(told(&mut tracker, second)["a"], expected);
    }
}

#[test]
fn each_drop_counts_once_and_outlasts_its_broker() {
    let mut tracker = JournalTracker::default();
    tracker.on_listing(&[deploy("a", None)], at(0));
    for (second, report) in [
        (0, report("had drops before this daemon", 1, 0.0, 1)),
        (0, report("is frozen", 2, 0.0, 10)),
        (0, report("restarts", 3, 0.0, 200)),
        (1, report("restarts", 4, 0.0, 100)),
        (900, report("is frozen", 2, 0.0, 30)),
    ] {
        tracker.expire(at(second));
        tracker.on_report(&report, at(second));
    }
    tracker.expire(at(2000));
    assert_eq!(tracker.summary().agents[0].dropped_by_brokers, 331);
}

#[test]
fn a_broker_that_dies_while_it_is_behind_is_counted() {
    let mut tracker = JournalTracker::default();
    tracker.on_listing(&[deploy("a", None)], at(0));
    for report in [
        report("dies behind", 1, 3.0, 0),
        report("dies with the usual lag", 2, 0.05, 0),
        report("catches up", 3, 3.0, 0),
        report("catches up", 3, 0.0, 0),
        LoadReport { has_ended: true, ..report("counts its own drops", 4, 3.0, 2) },
    ] {
        tracker.on_report(&report, at(0));
    }
    for (second, expected) in [(14, 0), (15, 1), (16, 1)] {
        tracker.expire(at(second));
        assert_eq!(tracker.summary().agents[0].vanished_brokers, expected);
    }
}

#[test]
fn the_state_follows_the_answers_and_the_last_figures_stand() {
    use JournalState::*;
    let (mut tracker, refused) = (JournalTracker::default(), || Err("refused".to_owned()));
    let full = JournalStatus { problem: "full".into(), ..Default::default() };
    for (second, answer, state, size) in [
        (0, refused(), Starting, None),
        (59, refused(), Starting, None),
        (60, refused(), Unreachable, None),
        (61, Ok(status("a", AgentRecords::default())), Healthy, Some(7)),
        (62, Ok(full), Failing, Some(7)),
        (63, refused(), Unreachable, Some(7)),
    ] {
        tracker.on_answer(answer, at(second));
        let summary = tracker.summary();
        assert_eq!((summary.state, summary.size_bytes), (state, size), "at {second}");
    }
    assert_eq!(tracker.summary().trouble().unwrap(), "the journal is unreachable: refused");
}

#[test]
fn the_lag_is_that_of_the_slowest_broker_that_still_reports() {
    let mut tracker = JournalTracker::default();
    tracker.on_answer(Ok(status("a", AgentRecords::default())), at(0));
    tracker.on_report(&report("a-1", 1, 12.0, 0), at(0));
    tracker.on_report(&report("a-2", 2, 0.5, 0), at(4));
    let trouble = "the journal is lagging: a broker of a has waited 12 s to write";
    assert_eq!(tracker.summary().trouble().unwrap(), trouble);
    tracker.expire(at(5));
    assert_eq!((tracker.summary().trouble(), tracker.summary().agents[0].lag_seconds), (None, 0.5));
}

#[test]
fn only_losses_give_warnings() {
    let (mut tracker, fine) =
        (JournalTracker::default(), AgentRecords { tasks: 9, unfinished: 2, ..Default::default() });
    tracker.on_answer(Ok(status("a", fine)), at(0));
    assert_eq!(tracker.summary().warnings, [""; 0]);
    tracker.on_answer(Ok(status("a", AgentRecords { replica_lost: 1, hidden: 3, ..fine })), at(2));
    let [lost, hidden] = tracker.summary().warnings.try_into().unwrap();
    assert_eq!(lost, "a: 1 task failed with a lost replica");
    assert!(hidden.starts_with("a: 3 tasks hidden") && hidden.ends_with("credentialHeaders"));
}

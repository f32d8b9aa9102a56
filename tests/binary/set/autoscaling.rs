//! The real daemon, brokers and sample agent under load.

use std::{fs, time::Duration};

use futures::future::join_all;
use http::Response;
use kynomesh_daemon::{AGENTS_PATH, Overview};
use rustix::process::{Signal, kill_process};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Keeps `callers` calls in flight until `done` is. Any call that fails, fails the test.
async fn under_load<T>(set: &Set, callers: usize, done: impl Future<Output = T>) -> T {
    set.under_load(callers, |answer| assert_eq!(passed(&answer), ["a"]), done).await
}

#[tokio::test]
async fn replicas_rise_to_a_hidden_capacity_and_fall_again_with_no_failed_call() {
    let scale = json!({"max": 8, "scaleDownCooldownSeconds": 1});
    let set = Set::of(&[sample("a", &["--work-time=300ms", "--capacity=3"], scale)]).await;
    // The first guess would settle for two replicas. Only the knee calls for more.
    let risen =
        set.until("a", "the knee", |it| it.knee_at_least.is_none() && it.ready_replicas >= 4);
    let risen = under_load(&set, 12, risen).await;
    assert!(risen.reason.contains("learned knee"), "{risen:?}");

    let fallen = set.until("a", "a fall", |it| it.ready_replicas < risen.ready_replicas);
    under_load(&set, 2, async {
        fallen.await;
        set.runner.line_with("has drained and gone").await
    })
    .await;
    let metrics = set.page("/metrics").await;
    for direction in ["up", "down"] {
        let series = format!(
            r#"autoscaler_scale_events_total{{agentDeploy="a",agentSet="s",direction="{direction}""#
        );
        assert!(sum_of(metrics.text(), &series) > 0.0, "{}", metrics.text());
    }
}

#[tokio::test]
async fn killing_the_daemon_costs_no_call_no_replica_and_nothing_learned() {
    let set =
        Set::of(&[sample("a", &["--work-time=300ms", "--capacity=3"], json!({"max": 3}))]).await;
    let state = set.run_directory().unwrap().join("autoscaler.json");
    under_load(&set, 12, async {
        set.until("a", "the knee", |it| it.knee_at_least.is_none() && it.ready_replicas == 3).await;
        let before = fs::read(&state).unwrap();
        until("the state to be stored", async || fs::read(&state).unwrap() != before).await;
        kill_process(set.pids("daemon")[0], Signal::KILL).unwrap();
        until("a restart", async || set.pids("daemon").len() == 2).await;

        let first = set.until("a", "the new daemon", |_| true).await;
        assert_eq!((first.knee_at_least, first.desired_replicas), (None, 3), "{first:?}");
        set.until("a", "the brokers", |it| it.reporting_replicas == 3).await;
    })
    .await;
    assert_eq!(set.runner.lines_with("has drained and gone"), [""; 0]);
}

#[tokio::test]
async fn an_agent_that_refuses_its_fifth_call_is_found_to_take_four() {
    let mut group = Group::of(1).await;
    let overview = format!("{}{AGENTS_PATH}", group.daemon_url);
    let mut open = Vec::new();
    for _ in 0..3 {
        open.push((start(group.send(0, json!({}))), group.next().await));
    }
    until("a knee of 4", async || {
        let (fourth, (_, taken)) = (start(group.send(0, json!({}))), group.next().await);
        let (fifth, (_, shed)) = (start(group.send(0, json!({}))), group.next().await);
        let _request = shed.answer(Response::builder().status(503), "");
        assert_eq!(fifth.answer().await.status, 503);
        answer(taken, &json!({"task": task("COMPLETED")})).await;
        fourth.answer().await;
        let page = fetch(plain_client().get(&overview)).await.json();
        let agent = serde_json::from_value::<Overview>(page).unwrap().agentdeploys.remove(0);
        agent.knee_at_least.is_none() && agent.knee == 4.0
    })
    .await;
}

#[tokio::test]
async fn while_the_knee_is_unknown_one_replica_is_given_more_than_its_share() {
    let set = Set::of(&[sample("a", &["--work-time=1h"], json!({"max": 2}))]).await;
    let (first, new) = (set.replicas("a", 1).await.remove(0), Task::default());
    for _ in 0..5 {
        first.send(Binding::Rest, "hello", &new, false).await;
    }
    let second = set.replicas("a", 2).await.remove(1);
    // An even balance would leave all of these where they arrive.
    for load in 6..=10 {
        second.send(Binding::Rest, "hello", &new, false).await;
        set.until("a", "the load", |it| it.inflight > f64::from(load) - 0.01).await;
    }
    assert!(first.metric("broker_background_tasks").await > 5.0);
}

#[tokio::test]
async fn a_broker_with_no_cap_reports_no_more_often_under_load() {
    let set = Set::of(&[sample("a", &["--work-time=30ms"], json!({"max": 1}))]).await;
    let count = async || sum_of(set.page("/metrics").await.text(), "autoscaler_samples_total");
    let (began, before) = (Instant::now(), count().await);
    let callers = async |_| loop {
        set.call().await;
        // So that the calls in flight keep changing.
        sleep(Duration::from_millis(fastrand::u64(..60))).await;
    };
    tokio::select! {
        () = until("six reports", async || count().await >= before + 6.0) => {}
        _ = join_all((0..8).map(callers)) => unreachable!(),
    }
    assert!(began.elapsed() > Duration::from_secs(3), "a slow machine only makes this longer");
}

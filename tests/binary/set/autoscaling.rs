//! The real daemon, brokers and sample agent under load.

use std::fs;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::support::{
    set::{Set, passed, sample},
    sum_of, until,
};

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

//! The autoscaler's own scale-down: a replica is cordoned, and goes only once it is empty.

use rustix::process::{Signal, kill_process};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::*;

async fn start_task(replica: &Replica) -> Task {
    replica.send(Binding::Rest, "hello", &Task::default(), false).await
}

async fn cancel(replica: &Replica, task: &Task) {
    let canceled = replica.jsonrpc("CancelTask", json!({"id": task.id})).await;
    assert_eq!(canceled["status"]["state"], "TASK_STATE_CANCELED");
}

async fn until_states(set: &Set, states: [&str; 2]) {
    let what = states.join(" and ");
    set.until("a", &what, |agent| agent.replicas.iter().map(|it| &it.state).eq(states)).await;
}

/// Two replicas with one endless task each, of which the first is cordoned. A retirement would end
/// its task within three seconds.
async fn cordoned(file: &NamedTempFile) -> (Set, Vec<Replica>, Task) {
    let write = |min| {
        let scale = json!({"min": min, "max": 2, "replicaCapacity": 5});
        let mut agent = sample("a", &["--work-time=1h"], scale);
        agent["conversations"]["holdSeconds"] = json!(1);
        agent["terminationGracePeriodSeconds"] = json!(2);
        kynomesh_os::file::replace(file.path(), manifest(&[agent]).as_bytes()).unwrap();
    };
    write(2);
    let set = Set::start(&["up", "--watch", file.path().to_str().unwrap()]).await;
    let all = set.replicas("a", 2).await;
    let task = start_task(&all[0]).await;
    start_task(&all[1]).await;
    write(1);
    set.until("a", "the edit", |it| !it.reason.contains("min is")).await;
    // This spares the half minute in which a daemon makes sure that the load has fallen.
    set.restart_daemon_with(|saved| saved["cordons"] = json!({"needed": 1})).await;
    until_states(&set, ["cordoned", "ready"]).await;
    (set, all, task)
}

#[tokio::test]
async fn it_outlasts_the_hold_and_the_daemon_and_goes_when_its_task_has_ended() {
    let file = NamedTempFile::new().unwrap();
    let (set, all, task) = cordoned(&file).await;
    until("the cordon to be saved", async || set.saved()["cordons"]["since"]["a-1"].is_u64()).await;
    let since = set.saved()["cordons"]["since"].take();
    set.restart_daemon_with(|_| {}).await;
    set.until("a", "a long wait", |agent| {
        agent.replicas.iter().any(|it| it.cordoned_seconds >= Some(6))
    })
    .await;
    assert_eq!(set.saved()["cordons"]["since"], since);
    until("the status", async || {
        let (_, status, _) = output_of(&["status", "--daemon", &set.daemon], "");
        status.contains("waits for 1 running task and 1 conversation")
    })
    .await;
    cancel(&all[1], &task).await;
    assert_eq!(set.runner.logged("has drained and gone").await["replica"], "a-1");
}

#[tokio::test]
async fn it_passes_new_work_on_unless_no_sibling_answers_and_takes_it_again_in_a_surge() {
    let file = NamedTempFile::new().unwrap();
    let (set, all, _) = cordoned(&file).await;
    let passed_on = async || all[0].metric("broker_forwarded_total{reason=\"load\"}").await;
    // Without the cordon, equally busy replicas would each serve their own calls.
    until("a call to be passed on", async || {
        cancel(&all[0], &start_task(&all[0]).await).await;
        passed_on().await > 0.0
    })
    .await;

    let sibling = set.pids("a-2 broker")[0];
    kill_process(sibling, Signal::STOP).unwrap();
    until("the sibling to be missed", async || {
        set.until("a", "the daemon", |_| true).await.reporting_replicas == 1
    })
    .await;
    cancel(&all[0], &start_task(&all[0]).await).await;
    kill_process(sibling, Signal::CONT).unwrap();

    for _ in 0..6 {
        start_task(&all[1]).await;
    }
    until_states(&set, ["ready", "ready"]).await;
    let before = all[0].metric("broker_background_tasks").await;
    until("new work", async || {
        start_task(&all[0]).await;
        all[0].metric("broker_background_tasks").await > before
    })
    .await;
}

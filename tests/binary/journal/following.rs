//! Each task is followed to its end, whatever its caller and its broker do.

use rustix::process::Signal;
use serde_json::json;

use super::keeper::*;
use crate::support::*;

#[tokio::test]
async fn a_blocking_send_whose_caller_has_left_is_finished_and_its_own() {
    let keys = Keys::new();
    let mut keeper = Keeper::start(ANYONE, &[&keys.flag(), "--max-in-flight=1"]).await;
    let call = start(keeper.send("block").bearer_auth(ALICE));
    until("the send", async || keeper.store().made == 1).await;
    drop(call);
    let page = async |keeper: &Keeper| fetch(keeper.list().bearer_auth(ALICE)).await;
    until("its slot", async || page(&keeper).await.is_ok()).await;

    keeper.broker.process.signal(Signal::TERM);
    assert_eq!(keeper.broker.process.logged("\"draining\"").await["inflight"], 1);
    let task = keeper.end_task("COMPLETED");
    keeper.broker.process.exit().await;
    keeper.replace().await;
    assert_eq!(page(&keeper).await.json()["tasks"][0]["id"], task["id"]);
    assert_eq!(fetch(keeper.get(&task).bearer_auth(ALICE)).await.json(), task);
}

#[tokio::test]
async fn an_agent_that_wants_a_token_is_asked_with_the_senders() {
    let mut keeper = Keeper::start(|it| header(it, "authorization"), &["--access-log"]).await;
    sent(keeper.send("run").bearer_auth("t")).await;
    keeper.until_polled().await;
    let task = keeper.end_task("FAILED");
    let line = keeper.broker.process.logged("\"message\":\"task\"").await;
    assert_eq!((&line["task"], &line["outcome"]), (&task["id"], &json!("failed")));
    assert!(fetch(keeper.get(&task).bearer_auth("t")).await.is_ok());
    keeper.replace().await;
    assert_eq!(fetch(keeper.get(&task).bearer_auth("t")).await.json(), task);
}

#[tokio::test]
async fn a_token_that_has_expired_loses_no_task_and_its_successor_takes_over() {
    // It takes a caller whose token it does not know for a stranger, who has no tasks.
    let user_of: UserOf = |it| Some(header(it, "authorization").unwrap_or_default());
    let mut keeper = Keeper::start(user_of, &[]).await;
    sent(keeper.send("run").bearer_auth("old")).await;
    keeper.until_polled().await;
    keeper.store().tasks[0].0 = "Bearer new".into();
    keeper.until_polled().await;
    assert_eq!(keeper.broker.metric("broker_background_tasks").await, 1.0);
    let task = keeper.end_task("COMPLETED");
    assert_eq!(fetch(keeper.get(&task).bearer_auth("new")).await.json(), task);
    keeper.replace().await;
    assert_eq!(fetch(keeper.get(&task).bearer_auth("new")).await.json(), task);
    assert_eq!(fetch(keeper.get(&task).bearer_auth("old")).await.status, 404);
}

#[tokio::test]
async fn a_broker_that_was_killed_follows_its_tasks_again_and_its_drain_waits() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    sent(keeper.send("run")).await;
    keeper.until_polled().await;
    until("the commit", async || keeper.broker.metric("broker_journal_buffer_bytes").await == 0.0)
        .await;
    keeper.restart_broker().await;
    keeper.broker.process.signal(Signal::TERM);
    keeper.until_polled().await;
    let task = keeper.end_task("COMPLETED");
    keeper.broker.process.exit().await;
    keeper.replace().await;
    assert_eq!(fetch(keeper.get(&task)).await.json(), task);
}

#[tokio::test]
async fn an_end_that_a_caller_has_seen_outlasts_a_kill_of_the_broker() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    sent(keeper.send("ask")).await;
    until("the check", async || keeper.store().lists > 0).await;
    until("the commit", async || keeper.broker.metric("broker_journal_buffer_bytes").await == 0.0)
        .await;
    let task = keeper.end_task("COMPLETED");
    assert_eq!(fetch(keeper.get(&task)).await.json(), task);
    keeper.broker.process.signal(Signal::KILL);
    keeper.replace().await;
    assert_eq!(fetch(keeper.get(&task)).await.json(), task);
}

#[tokio::test]
async fn an_end_that_a_poll_has_seen_just_before_its_caller_outlasts_a_kill_too() {
    let mut keeper = Keeper::start(ANYONE, &["--access-log"]).await;
    sent(keeper.send("run")).await;
    keeper.until_polled().await;
    let task = keeper.end_task("COMPLETED");
    let read = keeper.get(&task);
    keeper.broker.process.line_with("\"message\":\"task\"").await;
    assert_eq!(fetch(read).await.json(), task);
    keeper.broker.process.signal(Signal::KILL);
    keeper.replace().await;
    assert_eq!(fetch(keeper.get(&task)).await.json(), task);
}

#[tokio::test]
async fn a_reply_that_leaves_out_the_history_takes_none_from_the_record() {
    let mut keeper = Keeper::start(ANYONE, &[]).await;
    let send = json!({"message": message("hello", &Task::default()), "configuration": {"historyLength": 0}});
    let mut task = sent(keeper.broker.post("/rest/message:send").json(&send)).await;
    assert!(task["history"].is_null());
    keeper.replace().await;
    let shortened = fetch(keeper.broker.get("/rest/tasks/task-1?historyLength=0")).await.json();
    assert_eq!(shortened, task);
    task["history"] = json!([send["message"]]);
    assert_eq!(fetch(keeper.get(&task)).await.json(), task);
}

#[tokio::test]
async fn with_no_journal_a_task_that_is_no_longer_found_frees_its_slot() {
    let mut group = Group::with(1, json!({"maxInFlight": 1, "countTasks": true}), &[]).await;
    group.make_task(0, "WORKING").await;
    answer(group.next().await.1, &task("WORKING")).await;
    let not_found =
        json!({"error": {"code": 404, "status": "NOT_FOUND", "message": "Task not found"}});
    group.next().await.1.answer(http::Response::builder().status(404), not_found.to_string());
    // If it asked again, that question would wait here.
    tokio::select! {
        () = until("the slot", async || group.brokers[0].metric("broker_saturation_ratio").await == 0.0) => {}
        _ = group.agents[0].next() => panic!("the task is still followed"),
    }
}

#[tokio::test]
async fn an_end_that_a_list_has_shown_outlasts_a_crash_also_after_the_broker_has_lost_the_token() {
    let mut keeper = Keeper::start(|it| header(it, "authorization"), &[]).await;
    sent(keeper.send("ask").bearer_auth("t")).await;
    keeper.broker.process.signal(Signal::TERM);
    keeper.broker.process.exit().await;
    keeper.restart_broker().await;
    until("the new broker", async || {
        keeper.broker.probe("/readyz").await == 200
            && keeper.broker.metric("broker_background_tasks").await == 0.0
    })
    .await;
    let task = keeper.end_task("COMPLETED");
    let listed = fetch(keeper.list().bearer_auth("t")).await.json();
    assert_eq!(listed["tasks"][0]["status"], task["status"]);
    keeper.replace().await;
    assert_eq!(fetch(keeper.get(&task).bearer_auth("t")).await.json(), task);
}

#[tokio::test]
async fn a_later_send_of_the_same_caller_lets_a_restarted_broker_follow_again() {
    let mut keeper = Keeper::start(|it| header(it, "authorization"), &["--access-log"]).await;
    sent(keeper.send("run").bearer_auth("t")).await;
    keeper.until_polled().await;
    keeper.until_polled().await;
    keeper.restart_broker().await;
    let task = keeper.end_task("COMPLETED");
    until("the resumed task", async || {
        keeper.broker.probe("/readyz").await == 200
            && keeper.broker.metric("broker_background_tasks").await == 1.0
    })
    .await;
    sent(keeper.send("hello").bearer_auth("t")).await;
    assert_eq!(keeper.broker.process.logged("\"message\":\"task\"").await["task"], task["id"]);
}

#[tokio::test]
async fn a_new_broker_lists_each_task_of_its_live_agent_once() {
    let mut keeper = Keeper::start(|it| header(it, "authorization"), &[]).await;
    let mut tasks = vec![sent(keeper.send("hello").bearer_auth("t")).await["id"].take()];
    keeper.replace().await;
    for _ in 0..3 {
        tasks.insert(0, sent(keeper.send("hello").bearer_auth("t")).await["id"].take());
    }
    keeper.broker.process.signal(Signal::TERM);
    keeper.broker.process.exit().await;
    keeper.restart_broker().await;
    let mut token = String::new();
    for expected in tasks.chunks(2) {
        let path = format!("/rest/tasks?pageSize=2&pageToken={token}");
        let page = fetch(keeper.broker.get(&path).bearer_auth("t")).await.json();
        let ids = page["tasks"].as_array().unwrap().iter().map(|it| it["id"].clone());
        assert_eq!((ids.collect::<Vec<_>>(), &page["totalSize"]), (expected.into(), &json!(4)));
        token = page["nextPageToken"].as_str().unwrap().into();
    }
    assert_eq!(token, "");
}

//! A task whose process has gone ends, and its webhook is told.

use axum::{Json, Router, routing::post};
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::keeper::*;
use crate::support::*;

pub(super) const REASON: &str = "kynomesh.kyno.sh/reason";
const LOOPBACK: &str = "--webhook-range=127.0.0.0/8";

/// A webhook's URL, and the token and the body of each notification.
async fn webhook() -> (String, mpsc::UnboundedReceiver<(String, Value)>) {
    let (to_test, notifications) = mpsc::unbounded_channel();
    let take = async move |headers: HeaderMap, Json(body): Json<Value>| {
        let token = headers["x-a2a-notification-token"].to_str().unwrap();
        to_test.send((token.to_owned(), body)).unwrap();
    };
    let address = serve_routes(|_| Router::new().route("/", post(take))).await;
    (format!("http://{address}/"), notifications)
}

#[track_caller]
fn assert_lost(task: &Value, text: &str) {
    assert_eq!(task["status"]["state"], "TASK_STATE_FAILED", "{task}");
    assert_eq!(task["metadata"][REASON], "REPLICA_LOST");
    assert_eq!(task["artifacts"][0]["parts"][0]["text"], text);
}

#[tokio::test]
async fn after_a_crash_a_task_has_failed_and_its_webhook_is_told() {
    let (mut keeper, (url, mut notifications)) =
        (Keeper::start(ANYONE, &[LOOPBACK]).await, webhook().await);
    let config = json!({"taskPushNotificationConfig": {"url": url, "token": "in the send"}});
    let send = json!({"message": message("run", &Task::default()), "configuration": config});
    let task = sent(keeper.broker.post("/rest/message:send").json(&send)).await;
    let configs = format!("/rest/tasks/{}/pushNotificationConfigs", task["id"].as_str().unwrap());
    for id in ["added", "deleted"] {
        let config = json!({"id": id, "url": url, "token": id});
        assert!(fetch(keeper.broker.post(&configs).json(&config)).await.is_ok());
    }
    let deletion = keeper.broker.request(http::Method::DELETE, &format!("{configs}/deleted"));
    assert!(fetch(deletion).await.is_ok());
    // These must not replace the first: one is another caller's, and one may be for another task.
    let other = json!({"id": "added", "url": url, "token": "another's"});
    assert!(fetch(keeper.broker.post(&configs).json(&other).bearer_auth("bob")).await.is_ok());
    let unclear = json!({"id": "added", "url": url, "token": "unclear", "task_id": "other"});
    assert!(fetch(keeper.broker.post(&configs).json(&unclear)).await.is_ok());
    keeper.until_polled().await;

    keeper.crash().await;
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let (token, body) = soon("a notification", notifications.recv()).await.unwrap();
        assert_lost(&body["task"], "the answer to run");
        tokens.push(token);
    }
    tokens.sort();
    assert_eq!(tokens, ["added", "in the send"]);
    assert_lost(&fetch(keeper.get(&task)).await.json(), "the answer to run");
    assert!(notifications.is_empty());
}

#[tokio::test]
async fn a_webhook_after_a_large_compressed_message_is_told() {
    let (mut keeper, (url, mut notifications)) =
        (Keeper::start(ANYONE, &[LOOPBACK]).await, webhook().await);
    let (message, padding) = (message("run", &Task::default()), " ".repeat(2 << 20));
    let config = json!({"taskPushNotificationConfig": {"url": url, "token": "t"}});
    let send = format!(r#"{{"message": {message}{padding}, "configuration": {config}}}"#);
    let request = keeper.broker.post("/rest/message:send").header("content-encoding", "gzip");
    sent(request.header("content-type", "application/json").body(pack("gzip", send))).await;
    keeper.until_polled().await;
    keeper.crash().await;
    assert_eq!(soon("a notification", notifications.recv()).await.unwrap().0, "t");
}

#[tokio::test]
async fn a_restart_between_two_polls_ends_the_tasks_that_ran_and_those_that_waited() {
    let (keeper, (url, mut notifications)) =
        (Keeper::start(ANYONE, &[LOOPBACK]).await, webhook().await);
    let config = json!({"taskPushNotificationConfig": {"url": url, "token": "t"}});
    for text in ["ask", "run"] {
        let send = json!({"message": message(text, &Task::default()), "configuration": config});
        sent(keeper.broker.post("/rest/message:send").json(&send)).await;
    }
    keeper.until_polled().await;
    keeper.store().tasks.clear();
    for text in ["the answer to run", "the answer to ask"] {
        assert_lost(&soon("a notification", notifications.recv()).await.unwrap().1["task"], text);
    }
    assert_eq!(keeper.broker.metric("broker_background_tasks").await, 0.0);
}

#[tokio::test]
async fn a_task_that_waited_when_both_were_stopped_has_failed_when_it_is_read() {
    let mut keeper = Keeper::start(|it| header(it, "authorization"), &[]).await;
    let task = sent(keeper.send("ask").bearer_auth("t")).await;
    keeper.replace().await;
    assert_lost(&fetch(keeper.get(&task).bearer_auth("t")).await.json(), "the answer to ask");
}

async fn stream_some_output(broker: &Broker, agent: &mut Agent) -> (Reply, Stream) {
    let json = || http::Response::builder().header("content-type", "application/json");
    agent.serve("/rest/tasks/t?historyLength=0", json(), task("WORKING").to_string());
    agent.serve("/rest/tasks/t", json(), task("WORKING").to_string());
    let (mut reply, stream) = broker.open(agent, Binding::Rest).await;
    // The check ends with a list.
    answer(agent.next().await, &json!({"error": {"code": -32004}})).await;
    for (text, append) in [("one ", false), ("two", true), (&"x".repeat(3000), true)] {
        let artifact = json!({"artifactId": "a", "parts": [{"text": text}]});
        let update =
            json!({"artifactUpdate": {"taskId": "t", "artifact": artifact, "append": append}});
        stream.send(Binding::Rest.event(&update.to_string())).await;
        reply.expect(&Binding::Rest.event(&update.to_string())).await;
    }
    (reply, stream)
}

async fn assert_output_is_kept(broker: &Broker) {
    let read = async || fetch(broker.get("/rest/tasks/t")).await.json();
    until("the task's end", async || read().await["metadata"].is_object()).await;
    assert_lost(&read().await, "one ");
    assert_eq!(read().await["artifacts"][0]["parts"][1]["text"], "two");
}

#[tokio::test]
async fn a_stream_that_a_crash_cuts_leaves_its_output_so_far() {
    let directory = tempfile::TempDir::new().unwrap();
    let (broker, mut agent) =
        brokered(&[&format!("--journal-dir={}", directory.path().display())]).await;
    let (reply, _stream) = stream_some_output(&broker, &mut agent).await;
    drop(agent);
    assert!(reply.rest().await.was_aborted);
    assert_output_is_kept(&broker).await;
}

#[tokio::test]
async fn a_quiet_streams_output_outlasts_a_kill_of_the_broker() {
    let directory = tempfile::TempDir::new().unwrap();
    let flag = format!("--journal-dir={}", directory.path().display());
    let (mut broker, mut agent) = brokered(&[&flag]).await;
    let (_reply, _stream) = stream_some_output(&broker, &mut agent).await;
    let waiting = async || broker.metric("broker_journal_buffer_bytes").await;
    // Changes with no output take less. On a busy machine this may miss the second that it waits.
    let recorded = until("the output to be recorded", async || waiting().await > 3000.0);
    let _ = tokio::time::timeout(std::time::Duration::from_secs(5), recorded).await;
    until("its commit", async || waiting().await == 0.0).await;
    broker.process.signal(rustix::process::Signal::KILL);
    broker.process.exit().await;
    assert_output_is_kept(&Broker::start(&[&flag]).await).await;
}

#[tokio::test]
async fn a_restart_behind_an_open_socket_is_noticed_at_an_agent_that_refuses_strangers() {
    let keeper = Keeper::start(|it| header(it, "authorization"), &[]).await;
    let done = sent(keeper.send("hello").bearer_auth("t")).await;
    let running = sent(keeper.send("run").bearer_auth("t")).await;
    keeper.until_polled().await;
    until("the check", async || keeper.store().lists > 0).await;
    keeper.until_polled().await;
    keeper.store().tasks.clear();
    assert_eq!(fetch(keeper.get(&done).bearer_auth("t")).await.json(), done);
    assert_lost(&fetch(keeper.get(&running).bearer_auth("t")).await.json(), "the answer to run");
}

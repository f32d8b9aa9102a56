//! One cap over all replicas, measured behind the agents.

use std::sync::Arc;

use axum::{
    Json, Router,
    routing::{get, post},
};
use futures::future::join_all;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Duration, sleep},
};

use crate::support::*;

/// The calls that are at the model, the most that there have been, and how many have ended.
type Usage = Arc<watch::Sender<(u32, u32, u32)>>;

/// An external agent that stands for a model with a quota. Each of the set's tasks calls it.
async fn model() -> (String, Usage) {
    let usage = Usage::default();
    let card = |address: &str| {
        json!({
            "name": "", "description": "", "version": "", "capabilities": {}, "skills": [],
            "defaultInputModes": [], "defaultOutputModes": [],
            "supportedInterfaces": [{"url": format!("http://{address}"), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        })
    };
    let counted = usage.clone();
    let work = async move || {
        counted.send_modify(|(now, peak, _)| (*now, *peak) = (*now + 1, (*now + 1).max(*peak)));
        sleep(Duration::from_millis(400)).await;
        counted.send_modify(|(now, _, ended)| (*now, *ended) = (*now - 1, *ended + 1));
        Json(json!({"result": {"task": task("COMPLETED")}}))
    };
    let routes = |at: &str| Router::new().route(CARD, get(Json(card(at)))).route("/", post(work));
    (format!("http://{}", serve_routes(routes).await), usage)
}

async fn capped(limit: Value, replicas: u32) -> (Set, Vec<Replica>, Usage) {
    let (url, usage) = model().await;
    let mut agent = sample("a", &[], json!({"min": replicas, "max": replicas}));
    agent["rateLimit"] = limit;
    let mut set: Value = serde_json::from_str(&manifest(&[agent])).unwrap();
    set["spec"]["externalAgents"] = json!([{"name": "model", "url": url}]);
    let set = Set::of_manifest(&set.to_string()).await;
    let all = set.replicas("a", replicas).await;
    (set, all, usage)
}

/// Twelve callers that all use one broker, until `done`.
async fn overloaded(replica: &Replica, is_blocking: bool, done: impl Future<Output = ()>) {
    let caller = async |binding: &Binding| loop {
        replica.try_send(*binding, "hello", &Task::default(), is_blocking).await;
        sleep(Duration::from_millis(30)).await;
    };
    tokio::select! {
        () = done => {}
        _ = join_all(Binding::ALL.iter().cycle().take(12).map(caller)) => unreachable!(),
    }
}

/// Waits for some rounds of calls and for the whole cap to be in use, and checks that it has held.
async fn assert_holds(usage: &Usage, cap: u32) {
    let ended = usage.borrow().2;
    until("the whole cap in use", async || {
        usage.borrow().0 >= cap && usage.borrow().2 > ended + 4 * cap
    })
    .await;
    assert_eq!(usage.borrow().1, cap);
}

async fn the_cap_holds_through_churn(limit: Value, is_blocking: bool) {
    let (set, all, usage) = capped(limit, 4).await;
    overloaded(&all[0], is_blocking, async {
        assert_holds(&usage, 3).await;
        kill_process(set.pids("a-2 broker")[0], Signal::TERM).unwrap();
        kill_process(set.pids("daemon")[0], Signal::KILL).unwrap();
        until("both to restart", async || {
            set.pids("a-2 broker").len() + set.pids("daemon").len() == 4
        })
        .await;
        set.until("a", "all to report", |agent| agent.reporting_replicas == 4).await;
        assert_holds(&usage, 3).await;

        let has_seven = async || {
            set.edit(|agent| agent["rateLimit"]["maxInFlight"] = json!(7));
            usage.borrow().1 >= 7
        };
        until("the new cap", has_seven).await;
        assert_holds(&usage, 7).await;
    })
    .await;
}

#[tokio::test]
async fn all_of_the_cap_and_no_more_is_used_through_one_broker() {
    the_cap_holds_through_churn(json!({"maxInFlight": 3}), true).await;
}

#[tokio::test]
async fn tasks_that_outlive_their_requests_keep_their_slots_when_they_count() {
    the_cap_holds_through_churn(json!({"maxInFlight": 3, "countTasks": true}), false).await;
}

#[tokio::test]
async fn a_cap_for_each_replica_adds_up() {
    let (_set, all, usage) = capped(json!({"maxInFlight": 2, "scope": "Replica"}), 2).await;
    overloaded(&all[0], true, assert_holds(&usage, 4)).await;
}

#[tokio::test]
async fn at_the_cap_no_header_helps_and_tasks_can_be_read_and_cancelled() {
    let mut agent = sample("a", &["--work-time=1h"], json!({"min": 2, "max": 2}));
    agent["rateLimit"] = json!({"maxInFlight": 1, "countTasks": true});
    let set = Set::of(&[agent]).await;
    let all = set.replicas("a", 2).await;
    let shares =
        async || join_all(all.iter().map(|it| it.metric("broker_max_inflight_requests"))).await;
    until("the shares", async || shares().await.iter().sum::<f64>() == 1.0).await;
    let holder = &all[usize::from(shares().await[1] == 1.0)];
    let task = holder.send(Binding::Rest, "hello", &Task::default(), false).await;
    for (replica, question) in all.iter().zip(["serve", "lend"]) {
        let send = replica
            .rest("/message:send", Some(json!({"message": message("hello", &Task::default())})));
        let refusal = fetch(send.header("kynomesh-sibling", question)).await;
        refusal.assert_fault(Binding::Rest, 429, "OVERLOADED");
        assert_eq!(replica.get(Binding::Grpc, &task.id).await.id, task.id);
    }
    all[1].jsonrpc("CancelTask", json!({"id": task.id})).await;
    until("the slot", async || {
        all[1].try_send(Binding::Rest, "hello", &Task::default(), false).await.is_some()
    })
    .await;
}

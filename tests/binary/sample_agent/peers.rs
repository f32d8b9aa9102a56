//! Tasks that include the work of other agents.

use std::collections::HashSet;

use axum::{
    Json, Router,
    routing::{get, post},
};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use super::client::{Client, message, state};
use crate::support::*;

on_each_binding!(artifacts_of_peers_get_ids_of_their_own, a_peer_that_fails_fails_the_task);

/// Starts a supervisor with two peers, which both answer every message with `task`.
async fn supervisor(binding: Binding, task: Value) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let peers = ["a", "b"].map(|name| json!({"name": name, "kind": "Managed", "url": url}));
    let file = NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &json!({"pattern": "Supervisor", "peers": peers})).unwrap();
    let flag = format!("--topology-file={}", file.path().display());
    let client = Client::start(binding, &["--name=supervisor", &flag]).await;

    // Any valid card will do for the peers, once it has their URL.
    let mut card = fetch(client.http(Method::GET, "/.well-known/agent-card.json")).await.json();
    card["supportedInterfaces"][0]["url"] = url.into();
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": {"task": task}});
    let routes = Router::new()
        .route("/.well-known/agent-card.json", get(Json(card)))
        .route("/", post(Json(reply)));
    tokio::spawn(axum::serve(listener, routes).into_future());
    client
}

fn task_in(state: &str) -> Value {
    let artifact = json!({"artifactId": "result", "name": "peer", "parts": [{"text": "a"}]});
    json!({"id": "1", "contextId": "1", "status": {"state": state}, "artifacts": [artifact]})
}

/// An artifact's id has to be unique within its task, and two peers may choose the same one.
async fn artifacts_of_peers_get_ids_of_their_own(binding: Binding) {
    let client = supervisor(binding, task_in("TASK_STATE_COMPLETED")).await;
    let task = client.send(message("hello")).await;
    let artifacts = task["artifacts"].as_array().unwrap();
    let field = |name: &'static str| artifacts.iter().map(move |it| it[name].as_str().unwrap());
    assert_eq!(field("name").collect::<Vec<_>>(), ["supervisor", "peer", "peer"]);
    assert_eq!(field("artifactId").collect::<HashSet<_>>().len(), 3);
}

async fn a_peer_that_fails_fails_the_task(binding: Binding) {
    let client = supervisor(binding, task_in("TASK_STATE_REJECTED")).await;
    let task = client.send(message("hello")).await;
    assert_eq!(state(&task), "FAILED");
    let reason = task["status"]["message"]["parts"][0]["text"].as_str().unwrap();
    assert!(reason.starts_with("cannot call") && reason.contains("Rejected"), "{reason}");
}

//! An agent on REST that keeps each user's tasks apart, behind a broker that has its own journal.
//!
//! Like the stock SDKs, it says "task not found" of another user's task. It takes any webhook.

use std::{
    io::BufReader,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Json, Router,
    extract::Request,
    response::{IntoResponse, Response},
};
use flate2::read::GzDecoder;
use http::{Method, StatusCode, request::Parts};
use http_body_util::BodyExt;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use reqwest::RequestBuilder;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::UnixListener, task::JoinSet, time::sleep};

use crate::support::*;

/// The user that a request is of. A request with none gets 401.
pub(super) type UserOf = fn(&Parts) -> Option<String>;

/// The one origin whose pages may read its replies.
pub(super) const PAGE: &str = "https://page.test";

pub(super) const ANYONE: UserOf = |_| Some(String::new());

pub(super) fn header(request: &Parts, name: &str) -> Option<String> {
    Some(request.headers.get(name)?.to_str().unwrap().to_owned())
}

#[derive(Default)]
pub(super) struct Store {
    /// Each with its user, the oldest first.
    pub(super) tasks: Vec<(String, Value)>,
    /// How many tasks it has ever made, and how many `GetTask` and `ListTasks` it has had.
    pub(super) made: usize,
    pub(super) gets: usize,
    pub(super) lists: usize,
    /// How many requests have got 401.
    pub(super) refusals: usize,
    pub(super) refuses_lists: bool,
}

pub(super) struct Keeper {
    pub(super) broker: Broker,
    pub(super) journal: TempDir,
    store: Arc<Mutex<Store>>,
    user_of: UserOf,
    schemes: Value,
    flags: Vec<String>,
    server: JoinSet<()>,
}

impl Keeper {
    pub(super) async fn start(user_of: UserOf, flags: &[&str]) -> Self {
        Self::with_schemes(user_of, flags, json!({})).await
    }

    /// `schemes` are its card's `securitySchemes`.
    pub(super) async fn with_schemes(user_of: UserOf, flags: &[&str], schemes: Value) -> Self {
        let journal = TempDir::new().unwrap();
        let mut flags: Vec<_> = flags.iter().map(ToString::to_string).collect();
        flags.push(format!("--journal-dir={}/store", journal.path().display()));
        flags.push(format!("--agent=unix:{}/agent.sock", journal.path().display()));
        let broker = Broker::start(&flags.iter().map(String::as_str).collect::<Vec<_>>()).await;
        let (store, server) = Default::default();
        let mut this = Self { broker, journal, store, user_of, schemes, flags, server };
        this.listen().await;
        this
    }

    async fn listen(&mut self) {
        let socket = self.journal.path().join("agent.sock");
        let _ = std::fs::remove_file(&socket);
        let listener = UnixListener::bind(socket).unwrap();
        let interface = json!({"url": "http://localhost/rest", "protocolBinding": "HTTP+JSON"});
        let card = json!({"supportedInterfaces": [interface], "securitySchemes": self.schemes});
        let (store, user_of) = (self.store.clone(), self.user_of);
        let routes = Router::new()
            .route(CARD, axum::routing::get(Json(card)))
            .fallback(move |request| serve(store.clone(), user_of, request));
        self.server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let service = TowerToHyperService::new(routes.clone());
                let http = hyper::server::conn::http1::Builder::new();
                connections.spawn(http.serve_connection(TokioIo::new(stream), service));
            }
        });
        until("the agent to be ready", async || self.broker.probe("/readyz").await == 200).await;
    }

    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }

    /// Ends the agent's process. The broker is not told.
    pub(super) async fn crash(&mut self) {
        self.server.shutdown().await;
        self.store().tasks.clear();
    }

    /// Waits until the journal has all that it needs, and then replaces the broker and the agent.
    pub(super) async fn replace(&mut self) {
        if self.broker.process.is_running() {
            self.broker.process.signal(Signal::TERM);
        }
        self.broker.process.exit().await;
        self.crash().await;
        self.restart_broker().await;
        self.listen().await;
    }

    /// Kills the broker, unless it has exited.
    pub(super) async fn restart_broker(&mut self) {
        if self.broker.process.is_running() {
            self.broker.process.signal(Signal::KILL);
            self.broker.process.exit().await;
        }
        self.broker =
            Broker::start(&self.flags.iter().map(String::as_str).collect::<Vec<_>>()).await;
    }

    /// Its task ends at once, unless `text` is "run" or "ask". "block" also waits for that end.
    pub(super) fn send(&self, text: &str) -> RequestBuilder {
        self.broker
            .post("/rest/message:send")
            .json(&json!({"message": message(text, &Task::default())}))
    }

    pub(super) fn get(&self, task: &Value) -> RequestBuilder {
        self.broker.get(&format!("/rest/tasks/{}", task["id"].as_str().unwrap()))
    }

    pub(super) fn list(&self) -> RequestBuilder {
        self.broker.get("/rest/tasks")
    }

    /// Ends the latest task, and returns it.
    pub(super) fn end_task(&self, state: &str) -> Value {
        let mut store = self.store();
        let (_, task) = store.tasks.last_mut().unwrap();
        task["status"]["state"] = format!("TASK_STATE_{state}").into();
        task.clone()
    }

    /// Returns when the agent has answered a `GetTask` that has begun after now.
    pub(super) async fn until_polled(&self) {
        let before = self.store().gets;
        until("two polls", async || self.store().gets > before + 1).await;
    }
}

/// The task with which a send is answered.
pub(super) async fn sent(request: RequestBuilder) -> Value {
    let answer = fetch(request).await;
    assert!(answer.is_ok(), "{}", answer.text());
    answer.json()["task"].take()
}

async fn serve(store: Arc<Mutex<Store>>, user_of: UserOf, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    if head.method == Method::OPTIONS {
        return [("access-control-allow-origin", PAGE)].into_response();
    }
    let Some(user) = user_of(&head) else {
        store.lock().unwrap().refusals += 1;
        return StatusCode::UNAUTHORIZED.into_response();
    };
    let path = head.uri.path();
    let body = match head.headers.get("content-encoding") {
        Some(_) => serde_json::from_reader(BufReader::new(GzDecoder::new(&body[..]))),
        None => serde_json::from_slice(&body),
    };
    let mut body: Value = body.unwrap_or_default();
    if path.ends_with("/message:send") && body["message"]["taskId"].is_null() {
        let mut task = send(&store, user, body["message"].take()).await;
        if body["configuration"]["historyLength"] == 0 {
            task.as_object_mut().unwrap().remove("history");
        }
        return Json(json!({"task": task})).into_response();
    }
    let mut store = store.lock().unwrap();
    (store.gets, store.lists) = match (&head.method, path.ends_with("/tasks")) {
        (&Method::GET, false) => (store.gets + 1, store.lists),
        (_, is_list) => (store.gets, store.lists + usize::from(is_list)),
    };
    let mut own = store.tasks.iter().rev().filter(|it| it.0 == user).map(|it| &it.1);
    if path.ends_with("/tasks") {
        if store.refuses_lists {
            return StatusCode::FORBIDDEN.into_response();
        }
        return Json(page(own.collect(), head.uri.query().unwrap_or_default())).into_response();
    }
    if path.contains("/pushNotificationConfigs") {
        return Json(body).into_response();
    }
    let is_named = |task: &&Value| path.split(['/', ':']).any(|it| task["id"] == it);
    let not_found = json!({"error": {"code": 404, "status": "NOT_FOUND", "message": "Task not found", "details": [
        {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "TASK_NOT_FOUND", "domain": "a2a-protocol.org"},
    ]}});
    match own.find(is_named) {
        Some(task) => Json(task).into_response(),
        None => (StatusCode::NOT_FOUND, Json(not_found)).into_response(),
    }
}

fn page(mut tasks: Vec<&Value>, query: &str) -> Value {
    let field = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
    tasks.retain(|task| field("contextId=").is_none_or(|it| task["contextId"] == it));
    let [start, size] =
        ["pageToken=", "pageSize="].map(|it| field(it).and_then(|it| it.parse().ok()));
    let (start, total) = (start.unwrap_or(0), tasks.len());
    let end = total.min(start + size.unwrap_or(50));
    let token = if end < total { end.to_string() } else { String::new() };
    json!({"tasks": tasks[start..end], "nextPageToken": token, "totalSize": total})
}

async fn send(store: &Mutex<Store>, user: String, message: Value) -> Value {
    let text = message["parts"][0]["text"].as_str().unwrap();
    let state = match text {
        "run" | "block" => "TASK_STATE_WORKING",
        "ask" => "TASK_STATE_INPUT_REQUIRED",
        _ => "TASK_STATE_COMPLETED",
    };
    let at = {
        let mut store = store.lock().unwrap();
        store.made += 1;
        let number = store.made;
        let task = json!({
            "id": format!("task-{number}"),
            "contextId": message["contextId"].as_str().map_or(format!("context-{number}"), Into::into),
            "status": {"state": state, "timestamp": format!("2027-01-01T00:00:00.{number:06}Z")},
            "artifacts": [{"artifactId": "a", "parts": [{"text": format!("the answer to {text}")}]}],
            "history": [message],
        });
        store.tasks.push((user, task));
        store.tasks.len() - 1
    };
    let task = || store.lock().unwrap().tasks[at].1.clone();
    while text == "block" && task()["status"]["state"] == state {
        sleep(Duration::from_millis(10)).await;
    }
    task()
}

//! A controller in front of a fake API server, which holds fixed objects and notes each write.

use std::{fs, future::pending};

use axum::{
    Json, Router,
    body::Bytes,
    http::{Method, StatusCode, Uri},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{sync::watch, task::JoinSet};

use super::record;
use crate::support::*;

/// The image of the pod in which the controller is told that it runs.
pub(super) const OWN_IMAGE: &str = "kynomesh:from-its-pod";

pub(super) struct Controller {
    pub(super) process: Process,
    pub(super) webhook_port: u16,
    writes: watch::Receiver<Vec<Value>>,
    _directory: TempDir,
    _api_server: JoinSet<std::io::Result<()>>,
}

/// A set of one agent, its AgentDeploy, their Secrets, and the webhook's Secret.
pub(super) fn stored_objects() -> Vec<Value> {
    serde_json::from_str(&record::sample("test-only-certificates-1.json")).unwrap()
}

impl Controller {
    /// Returns when it is ready. Its cluster holds [`stored_objects`] and its own pod.
    pub(super) async fn start() -> Self {
        let mut objects = stored_objects();
        objects.push(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "own", "namespace": "test"},
            "spec": {"containers": [{"name": "controller", "image": OWN_IMAGE}]},
        }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let (written, writes) = watch::channel(Vec::new());
        let routes = Router::new().fallback(async move |method: Method, uri: Uri, body: Bytes| {
            if method == Method::GET {
                return read(&objects, &uri).await;
            }
            let object: Value = serde_json::from_slice(&body).unwrap();
            written.send_modify(|all| all.push(object.clone()));
            (StatusCode::OK, Json(object))
        });
        let mut api_server = JoinSet::new();
        api_server.spawn(axum::serve(listener, routes).into_future());

        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "namespace": "test"}}],
            "clusters": [{"name": "c", "cluster": {"server": server}}],
        });
        let webhook_port = free_port();
        let config = json!({
            "apiVersion": "config.kynomesh.kyno.sh/v1beta1", "kind": "Configuration",
            "namespace": "test",
            "health": {"healthProbeBindAddress": "127.0.0.1:0"},
            "metrics": {"bindAddress": "127.0.0.1:0", "enableClusterQueueResources": true},
            "pprofBindAddress": "127.0.0.1:0",
            "webhook": {"host": "127.0.0.1", "port": webhook_port},
        });
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        fs::write(directory.path().join("config"), config.to_string()).unwrap();
        let mut command = kynomesh(&["controller", "--config=config"]);
        command.current_dir(&directory).env_clear().env("POD_NAME", "own");
        let process =
            Process::start(command.env("KUBECONFIG", directory.path().join("kubeconfig")));
        process.line_with(r#""message":"ready""#).await;
        Self { process, webhook_port, writes, _directory: directory, _api_server: api_server }
    }

    /// The address of the port that this field of the Configuration sets.
    pub(super) async fn address(&self, field: &str) -> String {
        let listening = self.process.logged(&format!(r#""field":"{field}""#)).await;
        listening["address"].as_str().unwrap().to_owned()
    }

    /// Waits for the first write of an object, and returns what was written.
    pub(super) async fn written(&self, kind: &str, name: &str) -> Value {
        let is_it = |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
        let mut writes = self.writes.clone();
        let found = writes.wait_for(|all| all.iter().any(|object| is_it(&object)));
        let all = soon(&format!("a write of {kind} {name}"), found).await.unwrap();
        all.iter().find(is_it).unwrap().clone()
    }
}

/// Answers a list or a get. A watch never has news.
async fn read(objects: &[Value], uri: &Uri) -> (StatusCode, Json<Value>) {
    if uri.query().is_some_and(|query| query.contains("watch=true")) {
        return pending().await;
    }
    let plural = |object: &Value| format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
    // A list has a query, if only for its page size.
    if uri.query().is_some_and(|query| !query.is_empty()) {
        let is_listed = |object: &&Value| uri.path().ends_with(&format!("/{}", plural(object)));
        let items: Vec<_> = objects.iter().filter(is_listed).collect();
        return (
            StatusCode::OK,
            Json(json!({"metadata": {"resourceVersion": "1"}, "items": items})),
        );
    }
    let is_named = |object: &&Value| {
        let name = object["metadata"]["name"].as_str().unwrap();
        uri.path().ends_with(&format!("/{}/{name}", plural(object)))
    };
    let absent = json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404});
    match objects.iter().find(is_named) {
        Some(object) => (StatusCode::OK, Json(object.clone())),
        None => (StatusCode::NOT_FOUND, Json(absent)),
    }
}

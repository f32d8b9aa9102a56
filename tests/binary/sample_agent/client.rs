//! Starts a sample agent and calls it. Requests and results are JSON on every binding.

use a2a_pb::protojson as pb;
use prost::Message;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{errors::Reason, reply::Reply};
use crate::support::*;

/// With this flag a task runs until the test cancels it.
pub(super) const NEVER_FINISH: &str = "--work-time=1h";

pub(super) struct Client {
    pub(super) binding: Binding,
    /// The `A2A-Version` header that it sends.
    pub(super) version: Option<&'static str>,
    pub(super) http_url: String,
    pub(super) grpc_url: String,
    _agent: Process,
}

/// The parameters of a send, for a message with one text part.
pub(super) fn message(text: &str) -> Value {
    json!({"message": {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}})
}

/// The same, for a message that continues `task`.
pub(super) fn follow_up(text: &str, task: &Value) -> Value {
    let mut params = message(text);
    params["message"]["taskId"] = task["id"].clone();
    params
}

/// The parameters of a call that only names a task.
pub(super) fn id_of(task: &Value) -> Value {
    json!({"id": task["id"]})
}

/// The state of a task or a status update, without `TASK_STATE_`.
#[track_caller]
pub(super) fn state(task: &Value) -> &str {
    let state = task["status"]["state"].as_str().and_then(|it| it.strip_prefix("TASK_STATE_"));
    state.unwrap_or_else(|| panic!("no state in {task}"))
}

impl Client {
    pub(super) async fn start(binding: Binding, flags: &[&str]) -> Self {
        let (agent, [http_url, grpc_url]) = start_sample_agent(flags).await;
        Self { binding, version: Some("1.0"), http_url, grpc_url, _agent: agent }
    }

    /// Sends a message, and returns the task in the reply.
    pub(super) async fn send(&self, params: Value) -> Value {
        self.call("SendMessage", params).await.unwrap()["task"].take()
    }

    /// Starts a task, and does not wait for it to finish.
    pub(super) async fn submit(&self, text: &str) -> Value {
        let mut params = message(text);
        params["configuration"] = json!({"returnImmediately": true});
        self.send(params).await
    }

    pub(super) async fn get(&self, task: &Value) -> Value {
        self.call("GetTask", id_of(task)).await.unwrap()
    }

    /// The result of a call. For a stream, that is its first event.
    pub(super) async fn call(&self, method: &str, params: Value) -> Result<Value, Reason> {
        self.open(method, params).await.next().await.expect("a result or an error")
    }

    pub(super) async fn open(&self, method: &str, params: Value) -> Reply {
        self.execute(method, self.request(method, params)).await
    }

    pub(super) async fn execute(&self, method: &str, request: RequestBuilder) -> Reply {
        Reply::new(self.binding, method, soon("a reply", request.send()).await.unwrap())
    }

    pub(super) fn request(&self, method: &str, params: Value) -> RequestBuilder {
        match self.binding {
            Binding::JsonRpc => self
                .http(Method::POST, "/a2a/jsonrpc")
                .json(&json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})),
            Binding::Rest => self.rest(method, params),
            Binding::Grpc => self.grpc(method, &to_protobuf(method, params)),
        }
    }

    pub(super) fn http(&self, verb: Method, path: &str) -> RequestBuilder {
        let url = format!("{}{path}", self.http_url);
        self.with_version(plain_client().request(verb, url))
    }

    pub(super) fn grpc(&self, method: &str, message: &[u8]) -> RequestBuilder {
        let url = format!("{}/lf.a2a.v1.A2AService/{method}", self.grpc_url);
        let request = client().http2_prior_knowledge().build().unwrap().post(url);
        let request = request.header("content-type", "application/grpc").header("te", "trailers");
        self.with_version(request.body(grpc_frame(message)))
    }

    /// The routes are those of §5.3. A `GET` or a `DELETE` has its parameters in the query.
    fn rest(&self, method: &str, mut params: Value) -> RequestBuilder {
        let [id, task] = ["id", "taskId"].map(|field| {
            let value = params.as_object_mut().unwrap().remove(field);
            value.as_ref().map(unquoted).unwrap_or_default()
        });
        let configs = format!("/tasks/{task}/pushNotificationConfigs");
        let (verb, path) = match method {
            "SendMessage" => (Method::POST, "/message:send".to_owned()),
            "SendStreamingMessage" => (Method::POST, "/message:stream".to_owned()),
            "GetTask" => (Method::GET, format!("/tasks/{id}")),
            "ListTasks" => (Method::GET, "/tasks".to_owned()),
            "CancelTask" => (Method::POST, format!("/tasks/{id}:cancel")),
            "SubscribeToTask" => (Method::POST, format!("/tasks/{id}:subscribe")),
            "CreateTaskPushNotificationConfig" => (Method::POST, configs),
            "GetTaskPushNotificationConfig" => (Method::GET, format!("{configs}/{id}")),
            "ListTaskPushNotificationConfigs" => (Method::GET, configs),
            "DeleteTaskPushNotificationConfig" => (Method::DELETE, format!("{configs}/{id}")),
            "GetExtendedAgentCard" => (Method::GET, "/extendedAgentCard".to_owned()),
            _ => panic!("no route for {method}"),
        };
        if verb == Method::POST {
            let request = self.http(verb, &format!("/a2a/rest{path}"));
            return request.header("content-type", "application/a2a+json").body(params.to_string());
        }
        let pairs = params.as_object().unwrap().iter();
        let query =
            Vec::from_iter(pairs.map(|(name, value)| format!("{name}={}", unquoted(value))));
        self.http(verb, &format!("/a2a/rest{path}?{}", query.join("&")))
    }

    fn with_version(&self, request: RequestBuilder) -> RequestBuilder {
        match self.version {
            Some(version) => request.header("a2a-version", version),
            None => request,
        }
    }
}

fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn to_protobuf(method: &str, params: Value) -> Vec<u8> {
    fn encode<T: DeserializeOwned + Message>(params: Value) -> Vec<u8> {
        serde_json::from_value::<T>(params).unwrap().encode_to_vec()
    }
    let encode = match method {
        "SendMessage" | "SendStreamingMessage" => encode::<pb::SendMessageRequest>,
        "GetTask" => encode::<pb::GetTaskRequest>,
        "ListTasks" => encode::<pb::ListTasksRequest>,
        "CancelTask" => encode::<pb::CancelTaskRequest>,
        "SubscribeToTask" => encode::<pb::SubscribeToTaskRequest>,
        "CreateTaskPushNotificationConfig" => encode::<pb::TaskPushNotificationConfig>,
        "GetTaskPushNotificationConfig" => encode::<pb::GetTaskPushNotificationConfigRequest>,
        "ListTaskPushNotificationConfigs" => encode::<pb::ListTaskPushNotificationConfigsRequest>,
        "DeleteTaskPushNotificationConfig" => encode::<pb::DeleteTaskPushNotificationConfigRequest>,
        "GetExtendedAgentCard" => encode::<pb::GetExtendedAgentCardRequest>,
        _ => panic!("no request type for {method}"),
    };
    encode(params)
}

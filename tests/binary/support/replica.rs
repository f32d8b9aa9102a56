//! One replica of a sample agent in a set, called past the set's own balancer.

use a2a_pb::{
    a2a_service_client::A2aServiceClient,
    proto::{self, part::Content, send_message_response::Payload},
};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tonic::transport::{Channel, Endpoint};

use super::{
    caller::{Binding, client, fetch},
    set::Set,
    sum_of, until,
};

#[derive(Clone)]
pub(crate) struct Replica {
    pub(crate) url: String,
    pub(crate) sibling_port: String,
    admin: String,
}

/// A task, as any binding gives it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Task {
    pub(crate) id: String,
    pub(crate) context: String,
    /// Without `TASK_STATE_`.
    pub(crate) state: String,
    /// The name on its first artifact.
    pub(crate) by: String,
}

impl Set {
    /// Waits until `agent` has this many, and each knows that the others are ready.
    pub(crate) async fn replicas(&self, agent: &str, count: u32) -> Vec<Replica> {
        self.until(agent, "the replicas", |it| {
            [it.ready_replicas, it.reporting_replicas] == [count; 2]
        })
        .await;
        let mut replicas = Vec::new();
        for name in (1..=count).map(|number| format!("{agent}-{number}")) {
            let listening = || {
                self.runner
                    .lines_with(&format!("[{name} broker] "))
                    .into_iter()
                    .find(|it| it.contains("\"listening\""))
            };
            until("a broker's address", async || listening().is_some()).await;
            let record: Value =
                serde_json::from_str(listening().unwrap().split_once("] ").unwrap().1).unwrap();
            let [url, admin, sibling_port] = ["listen", "admin", "siblings"]
                .map(|field| record[field].as_str().unwrap().to_owned());
            let replica = Replica { url: format!("http://{url}"), admin, sibling_port };
            until("its siblings", async || {
                replica.metric("broker_ready_siblings").await == f64::from(count - 1)
            })
            .await;
            replicas.push(replica);
        }
        replicas
    }
}

pub(crate) fn message(text: &str, ids: &Task) -> Value {
    let mut message = json!({"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}]});
    for (field, id) in
        [("taskId", &ids.id), ("contextId", &ids.context)].into_iter().filter(|it| !it.1.is_empty())
    {
        message[field] = json!(id);
    }
    message
}

impl Replica {
    /// Whichever replica this URL leads to. It takes calls, and has no metrics.
    pub(crate) fn at(url: &str) -> Self {
        Self { url: url.to_owned(), sibling_port: String::new(), admin: String::new() }
    }

    pub(crate) async fn metric(&self, series: &str) -> f64 {
        sum_of(
            fetch(client().build().unwrap().get(format!("http://{}/metrics", self.admin)))
                .await
                .text(),
            series,
        )
    }

    pub(crate) fn rest(&self, path: &str, body: Option<Value>) -> RequestBuilder {
        let (client, url) = (client().build().unwrap(), format!("{}/a2a/rest{path}", self.url));
        body.map_or(client.get(&url), |body| client.post(&url).json(&body))
            .header("a2a-version", "1.0")
    }

    pub(crate) async fn jsonrpc(&self, method: &str, params: Value) -> Value {
        let request = client().build().unwrap().post(format!("{}/a2a/jsonrpc", self.url));
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        fetch(request.header("a2a-version", "1.0").json(&call)).await.json()["result"].take()
    }

    pub(crate) fn grpc(&self) -> A2aServiceClient<Channel> {
        A2aServiceClient::new(Endpoint::new(self.url.clone()).unwrap().connect_lazy())
    }

    /// Only a blocking send waits for the end.
    pub(crate) async fn send(
        &self,
        binding: Binding,
        text: &str,
        ids: &Task,
        is_blocking: bool,
    ) -> Task {
        self.try_send(binding, text, ids, is_blocking).await.expect("the send has failed")
    }

    pub(crate) async fn try_send(
        &self,
        binding: Binding,
        text: &str,
        ids: &Task,
        is_blocking: bool,
    ) -> Option<Task> {
        let send = json!({"message": message(text, ids), "configuration": {"returnImmediately": !is_blocking}});
        let reply = match binding {
            Binding::JsonRpc => self.jsonrpc("SendMessage", send).await,
            Binding::Rest => fetch(self.rest("/message:send", Some(send))).await.json(),
            Binding::Grpc => {
                let reply = self.grpc().send_message(grpc_send(text, ids, is_blocking)).await;
                let Payload::Task(task) = reply.ok()?.into_inner().payload? else { return None };
                return Some(Task::of_grpc(task));
            }
        };
        reply.get("task").map(Task::of_json)
    }

    pub(crate) async fn get(&self, binding: Binding, id: &str) -> Task {
        match binding {
            Binding::JsonRpc => Task::of_json(&self.jsonrpc("GetTask", json!({"id": id})).await),
            Binding::Rest => {
                Task::of_json(&fetch(self.rest(&format!("/tasks/{id}"), None)).await.json())
            }
            Binding::Grpc => {
                let request =
                    versioned(proto::GetTaskRequest { id: id.into(), ..Default::default() });
                self.grpc()
                    .get_task(request)
                    .await
                    .map_or(Task::default(), |it| Task::of_grpc(it.into_inner()))
            }
        }
    }

    /// The ids on a page, the next page's token, and the total.
    pub(crate) async fn list(
        &self,
        binding: Binding,
        size: i32,
        token: &str,
    ) -> (Vec<String>, String, i64) {
        let page = match binding {
            Binding::JsonRpc => {
                self.jsonrpc("ListTasks", json!({"pageSize": size, "pageToken": token})).await
            }
            Binding::Rest => {
                fetch(self.rest(&format!("/tasks?pageSize={size}&pageToken={token}"), None))
                    .await
                    .json()
            }
            Binding::Grpc => {
                let request = proto::ListTasksRequest {
                    page_size: Some(size),
                    page_token: token.into(),
                    ..Default::default()
                };
                let page = self.grpc().list_tasks(versioned(request)).await.unwrap().into_inner();
                return (
                    page.tasks.into_iter().map(|it| it.id).collect(),
                    page.next_page_token,
                    page.total_size.into(),
                );
            }
        };
        let ids =
            page["tasks"].as_array().unwrap().iter().map(|task| Task::of_json(task).id).collect();
        (ids, page["nextPageToken"].as_str().unwrap().into(), page["totalSize"].as_i64().unwrap())
    }
}

pub(crate) fn grpc_send(
    text: &str,
    ids: &Task,
    is_blocking: bool,
) -> tonic::Request<proto::SendMessageRequest> {
    let message = proto::Message {
        message_id: "1".into(),
        role: proto::Role::User.into(),
        parts: vec![proto::Part {
            content: Some(Content::Text(text.into())),
            ..Default::default()
        }],
        task_id: ids.id.clone(),
        context_id: ids.context.clone(),
        ..Default::default()
    };
    let configuration = Some(proto::SendMessageConfiguration {
        return_immediately: !is_blocking,
        ..Default::default()
    });
    versioned(proto::SendMessageRequest {
        message: Some(message),
        configuration,
        ..Default::default()
    })
}

fn versioned<T>(message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("a2a-version", "1.0".parse().unwrap());
    request
}

impl Task {
    fn of_json(task: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().replace("TASK_STATE_", "");
        let [id, context, state, by] = [
            &task["id"],
            &task["contextId"],
            &task["status"]["state"],
            &task["artifacts"][0]["name"],
        ]
        .map(text);
        Self { id, context, state, by }
    }

    fn of_grpc(task: proto::Task) -> Self {
        let state = task.status.unwrap().state().as_str_name().replace("TASK_STATE_", "");
        let by = task.artifacts.first().map(|it| it.name.clone()).unwrap_or_default();
        Self { id: task.id, context: task.context_id, state, by }
    }
}

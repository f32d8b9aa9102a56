//! One replica of a sample agent in a set, called past the set's own balancer.

use a2a::{GetTaskRequest, ListTasksRequest, SendMessageRequest, SendMessageResponse};
use a2a_pb::{a2a_service_client::A2aServiceClient, proto, protojson_conv::*};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tonic::transport::{Channel, Endpoint};

use super::*;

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
        let page = fetch(plain_client().get(format!("http://{}/metrics", self.admin))).await;
        sum_of(page.text(), series)
    }

    pub(crate) fn rest(&self, path: &str, body: Option<Value>) -> RequestBuilder {
        let (client, url) = (plain_client(), format!("{}/a2a/rest{path}", self.url));
        body.map_or(client.get(&url), |body| client.post(&url).json(&body))
            .header("a2a-version", "1.0")
    }

    pub(crate) async fn jsonrpc(&self, method: &str, params: Value) -> Value {
        let request = plain_client().post(format!("{}/a2a/jsonrpc", self.url));
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        fetch(request.header("a2a-version", "1.0").json(&call)).await.json()["result"].take()
    }

    pub(crate) fn grpc(&self) -> A2aServiceClient<Channel> {
        A2aServiceClient::new(Endpoint::new(self.url.clone()).unwrap().connect_lazy())
    }

    /// Only a blocking send waits for the end.
    pub(crate) async fn send(&self, on: Binding, text: &str, ids: &Task, blocks: bool) -> Task {
        self.try_send(on, text, ids, blocks).await.expect("the send has failed")
    }

    pub(crate) async fn try_send(
        &self,
        on: Binding,
        text: &str,
        ids: &Task,
        blocks: bool,
    ) -> Option<Task> {
        let send = send_params(text, ids, blocks);
        let reply = match on {
            Binding::JsonRpc => self.jsonrpc("SendMessage", send).await,
            Binding::Rest => fetch(self.rest("/message:send", Some(send))).await.json(),
            Binding::Grpc => from_grpc::<SendMessageResponse>(
                self.grpc().send_message(to_grpc::<SendMessageRequest>(send)).await,
            ),
        };
        reply.get("task").map(Task::of_json)
    }

    pub(crate) async fn get(&self, binding: Binding, id: &str) -> Task {
        let params = json!({"id": id});
        Task::of_json(&match binding {
            Binding::JsonRpc => self.jsonrpc("GetTask", params).await,
            Binding::Rest => fetch(self.rest(&format!("/tasks/{id}"), None)).await.json(),
            Binding::Grpc => from_grpc::<a2a::Task>(
                self.grpc().get_task(to_grpc::<GetTaskRequest>(params)).await,
            ),
        })
    }

    /// The ids on a page, the next page's token, and the total.
    pub(crate) async fn list(
        &self,
        on: Binding,
        size: i32,
        token: &str,
    ) -> (Vec<String>, String, i64) {
        let params = json!({"pageSize": size, "pageToken": token});
        let path = format!("/tasks?pageSize={size}&pageToken={token}");
        let page = match on {
            Binding::JsonRpc => self.jsonrpc("ListTasks", params).await,
            Binding::Rest => fetch(self.rest(&path, None)).await.json(),
            Binding::Grpc => {
                let request = to_grpc::<ListTasksRequest>(params);
                let page = self.grpc().list_tasks(request).await.unwrap().into_inner();
                let ids = page.tasks.into_iter().map(|it| it.id).collect();
                return (ids, page.next_page_token, page.total_size.into());
            }
        };
        let ids =
            page["tasks"].as_array().unwrap().iter().map(|task| Task::of_json(task).id).collect();
        (ids, page["nextPageToken"].as_str().unwrap().into(), page["totalSize"].as_i64().unwrap())
    }
}

fn send_params(text: &str, ids: &Task, blocks: bool) -> Value {
    json!({"message": message(text, ids), "configuration": {"returnImmediately": !blocks}})
}

/// A send that waits for its task's end.
pub(crate) fn grpc_send(text: &str, ids: &Task) -> tonic::Request<proto::SendMessageRequest> {
    to_grpc::<SendMessageRequest>(send_params(text, ids, true))
}

fn to_grpc<T: ProtoJsonPayload>(params: Value) -> tonic::Request<T::Proto> {
    let mut request = tonic::Request::new(T::to_proto(&from_value::<T>(params).unwrap()));
    request.metadata_mut().insert("a2a-version", "1.0".parse().unwrap());
    request
}

/// An error becomes null.
fn from_grpc<T: ProtoJsonPayload>(reply: tonic::Result<tonic::Response<T::Proto>>) -> Value {
    reply.map_or(Value::Null, |it| to_value(&T::try_from_proto(it.get_ref()).unwrap()).unwrap())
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
}

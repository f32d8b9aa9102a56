//! The sample agent, on TCP behind a broker that learns its gRPC port from its card.

use a2a_pb::{
    a2a_service_client::A2aServiceClient,
    proto::{TaskState, stream_response::Payload},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tonic::transport::Endpoint;
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::support::*;

async fn sample(flags: &[&str]) -> (Broker, Process) {
    let ports = [("PORT", "0"), ("GRPC_PORT", "0")];
    let agent = Process::start(kynomesh(&["sample-agent"]).args(flags).envs(ports));
    let address = agent.logged("\"listening\"").await["http"].as_str().unwrap().to_owned();
    (Broker::start(&[&format!("--agent=http://{address}")]).await, agent)
}

fn message(text: &str) -> Value {
    json!({"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]})
}

async fn rpc(broker: &Broker, method: &str, params: Value) -> Value {
    Replica::at(&format!("http://{}", broker.address)).jsonrpc(method, params).await
}

#[tokio::test]
async fn it_asks_for_input_on_one_binding_and_takes_the_answer_on_another() {
    let (broker, _agent) = sample(&[]).await;
    let task = rpc(&broker, "SendMessage", json!({"message": message("ask")})).await["task"].take();
    assert_eq!(task["status"]["state"], "TASK_STATE_INPUT_REQUIRED");

    let mut answer = message("hello");
    answer["taskId"] = task["id"].clone();
    let request = broker.post("/a2a/rest/message:send").header("a2a-version", "1.0");
    let done = fetch(request.json(&json!({"message": answer}))).await.json()["task"].take();
    assert_eq!(done["id"], task["id"]);
    assert_eq!(done["artifacts"][0]["parts"][0]["text"], "hello");
}

#[tokio::test]
async fn a_non_blocking_task_runs_on_until_it_is_cancelled() {
    let (broker, _agent) = sample(&["--work-time=1h"]).await;
    let send = json!({"message": message("hello"), "configuration": {"returnImmediately": true}});
    let task = json!({"id": rpc(&broker, "SendMessage", send).await["task"]["id"]});
    for method in ["CancelTask", "GetTask"] {
        let state = rpc(&broker, method, task.clone()).await["status"]["state"].take();
        assert_eq!(state, "TASK_STATE_CANCELED", "{method}");
    }
}

#[tokio::test]
async fn it_streams_over_grpc_and_the_broker_describes_the_service() {
    let (broker, _agent) = sample(&[]).await;
    let channel = Endpoint::new(format!("http://{}", broker.address)).unwrap().connect_lazy();
    let request = grpc_send("hello", &Task::default());
    let events = A2aServiceClient::new(channel.clone()).send_streaming_message(request).await;
    let mut events: Vec<_> = events.unwrap().into_inner().try_collect().await.unwrap();
    let Some(Payload::StatusUpdate(last)) = events.pop().unwrap().payload else {
        panic!("the stream ends with no status");
    };
    assert_eq!(last.status.unwrap().state(), TaskState::Completed);

    let message_request = Some(MessageRequest::ListServices(String::new()));
    let question = stream::iter([ServerReflectionRequest { message_request, host: String::new() }]);
    let answers = ServerReflectionClient::new(channel).server_reflection_info(question).await;
    let answer = answers.unwrap().into_inner().next().await.unwrap().unwrap();
    let Some(MessageResponse::ListServicesResponse(list)) = answer.message_response else {
        panic!("no list of services");
    };
    assert!(list.service.iter().any(|service| service.name == "lf.a2a.v1.A2AService"));
}

//! `--translate`, in front of a scripted agent. `tests/interop` has every operation with real SDKs.

use std::{io, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Response;
use http_body_util::BodyExt;
use kynomesh_a2a::{
    Version,
    client::{Call, Target, UserMessage},
};
use reqwest::{Body, RequestBuilder};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::time::timeout;
use tonic::{Code, Status};

use crate::support::*;

/// The agent speaks only JSON-RPC of 0.3, at `/rpc`.
async fn translating(flags: &[&str]) -> (Broker, Agent) {
    let broker = Broker::start(&[flags, &["--translate"]].concat()).await;
    let agent = Agent::start(&broker.agent_socket());
    agent.serve(CARD, Response::builder(), json!({"url": "http://localhost/rpc"}).to_string());
    let is_offered = async || fetch(broker.get(CARD)).await.text().contains("/kynomesh/rest");
    until("the added interfaces", is_offered).await;
    (broker, agent)
}

/// A call of A2A 1.0.
fn request(broker: &Broker, binding: Binding, call: Call) -> RequestBuilder {
    use kynomesh_a2a::Binding::*;
    let (binding, path) =
        [(JsonRpc, "/rpc"), (Rest, "/kynomesh/rest"), (Grpc, "")][binding as usize];
    let target =
        Target { url: path.to_owned(), binding, version: Version::V1_0, tenant: String::new() };
    let (head, body) = target.request(call).unwrap().into_parts();
    let request = match binding {
        Grpc => broker.grpc(head.uri.path()),
        _ => broker.request(head.method, head.uri.path()).headers(head.headers),
    };
    // The support code expects this id in each error.
    request.body(
        str::from_utf8(&body)
            .map_or(body.clone(), |it| it.replace(r#""id":1,"#, r#""id":"call-7","#).into()),
    )
}

fn hello() -> UserMessage {
    UserMessage { id: "m".to_owned(), text: "hello".to_owned(), ..UserMessage::default() }
}

fn task(state: &str) -> Value {
    json!({"result": {"kind": "task", "id": "t", "contextId": "c", "status": {"state": state}}})
}

/// Both ends of a stream whose first event has been sent.
async fn open(broker: &Broker, agent: &mut Agent, binding: Binding) -> (Reply, Stream) {
    let pending = start(request(broker, binding, Call::Stream(&hello())));
    let mut exchange = agent.next().await;
    assert!(str::from_utf8(&exchange.body().await).unwrap().contains("message/stream"));
    let stream = exchange.stream();
    stream.send(format!("data: {}\n\n", task("working"))).await;
    (pending.head().await, stream)
}

#[tokio::test]
async fn a_call_in_the_agents_dialect_passes_byte_for_byte_and_is_not_held_back() {
    let (broker, mut agent) = translating(&[]).await;
    let start_of_body =
        format!(r#"{{ "method": "message/send", "odd": [1e999, "{}"#, "x".repeat(100_000));
    let endless = stream::iter([io::Result::Ok(start_of_body.clone())]).chain(stream::pending());
    let call = start(broker.post("/rpc").body(Body::wrap_stream(endless)));
    let (mut exchange, mut arrived) = (agent.next().await, Vec::new());
    while arrived.len() < start_of_body.len() {
        let frame = exchange.request.body_mut().frame().await.unwrap().unwrap();
        arrived.extend(frame.into_data().unwrap());
    }
    assert_eq!(arrived, start_of_body.as_bytes());
    let _request = exchange.answer(Response::builder(), "{ not A2A");
    assert_eq!(call.answer().await.text(), "{ not A2A");
}

#[tokio::test]
async fn a_large_call_whose_method_comes_last_is_translated_only_if_it_has_to_be() {
    let (broker, mut agent) = translating(&[]).await;
    let message =
        json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x".repeat(2 << 20)}]});
    for method in ["SendMessage", "message/send"] {
        let body = format!(
            r#"{{"params":{{"message":{message}}},"jsonrpc":"2.0","id":1,"method":"{method}"}}"#
        );
        let _call = start(broker.post("/rpc").body(body.clone()));
        let arrived = agent.next().await.body().await;
        assert_eq!(arrived == body, method == "message/send");
        assert_eq!(serde_json::from_slice::<Value>(&arrived).unwrap()["method"], "message/send");
    }
}

#[tokio::test]
async fn what_cannot_be_read_or_is_too_large_never_reaches_the_agent() {
    let (broker, agent) = translating(&[]).await;
    let cut_short = r#"{"jsonrpc":"2.0","id":4,"method":"GetTask","params":{"#;
    for path in ["/rpc", "/kynomesh/jsonrpc"] {
        let refusal = fetch(broker.post(path).body(cut_short)).await.json();
        assert_eq!((&refusal["id"], &refusal["error"]["code"]), (&json!(4), &json!(-32700)));
    }
    let refusal = fetch(broker.get("/kynomesh/rest/tasks/t?historyLength=many")).await;
    let details = refusal.json()["error"]["details"].take();
    assert_eq!(details[1]["fieldViolations"][0]["field"], "historyLength");
    let refusal = fetch(broker.grpc("/lf.a2a.v1.A2AService/GetTask")).await;
    assert_eq!(Status::from_header_map(&refusal.headers).unwrap().code(), Code::InvalidArgument);
    assert_eq!(broker.errors("UNTRANSLATABLE").await, 4.0);

    // The refusal does not wait for the rest of it.
    let start_of_body =
        stream::iter([io::Result::Ok(vec![b' '; 100_000])]).chain(stream::pending());
    let large = broker.post("/kynomesh/rest/message:send").header("content-length", 33 << 20);
    let refusal = fetch(large.body(Body::wrap_stream(start_of_body))).await;
    refusal.assert_fault(Binding::Rest, 413, "TOO_LARGE_TO_TRANSLATE");
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn events_go_on_one_at_a_time_and_an_error_ends_them_in_the_callers_form() {
    let (broker, mut agent) = translating(&[]).await;
    let (mut reply, stream) = open(&broker, &mut agent, Binding::Rest).await;
    reply.expect(b"data: {\"task\":{\"contextId\":\"c\",\"id\":\"t\",\"status\":{\"state\":\"TASK_STATE_WORKING\"}}}\n\n").await;
    stream.send(": ping\n\n").await;
    reply.expect(b": keep-alive\n\n").await;
    drop(reply);
    stream.closed().await;

    for (binding, words) in Binding::ALL.into_iter().zip([r#""code":-32005"#, "event: error\n", ""])
    {
        let (reply, stream) = open(&broker, &mut agent, binding).await;
        stream.send("data: {\"jsonrpc\":\"2.0\",\"error\":{\"code\":-32005,\"message\":\"No PDF\"}}\n\n").await;
        let ended = reply.rest().await;
        let text = String::from_utf8_lossy(&ended.body);
        match Status::from_header_map(&ended.headers) {
            Some(status) => {
                assert_eq!((status.code(), status.message()), (Code::InvalidArgument, "No PDF"))
            }
            None => assert!(text.contains(words) && text.contains("No PDF"), "{text}"),
        }
    }
}

#[tokio::test]
async fn a_stream_that_breaks_or_whose_agent_stops_looks_broken_on_every_binding() {
    for binding in Binding::ALL {
        let (broker, mut agent) = translating(&[]).await;
        let (reply, stream) = open(&broker, &mut agent, binding).await;
        stream.abort().await;
        reply.rest().await.assert_broken(binding, "AGENT_FAILED");

        let (reply, stream) = open(&broker, &mut agent, binding).await;
        std::fs::remove_file(broker.agent_socket()).unwrap();
        stream.end().await;
        reply.rest().await.assert_broken(binding, "AGENT_FAILED");
    }
}

#[tokio::test]
async fn a_caller_that_does_not_read_holds_the_agent_back() {
    let (broker, mut agent) = translating(&[]).await;
    let artifact = json!({"parts": [{"text": "~".repeat(32 << 10)}]});
    let event = Bytes::from(format!("data: {}\n\n", json!({"result": {"artifact": artifact}})));
    for binding in [Binding::JsonRpc, Binding::Grpc] {
        let ((reply, stream), mut sent) = (open(&broker, &mut agent, binding).await, 0);
        // A slow machine can only make this stop early.
        while timeout(Duration::from_millis(500), stream.send(event.clone())).await.is_ok() {
            sent += event.len();
            assert!(sent < 24 << 20, "that is more than the sockets hold");
        }
        let end = async {
            stream.send(format!("data: {}\n\n", task("completed"))).await;
            stream.end().await;
        };
        let (answer, ()) = tokio::join!(reply.rest(), end);
        let text_bytes = answer.body.iter().filter(|byte| **byte == b'~').count();
        assert!(answer.is_ok() && text_bytes >= sent / event.len() * (32 << 10));
    }
}

#[tokio::test]
async fn translated_calls_share_the_cap_and_its_queue_and_a_drain_waits_for_them() {
    let (broker, mut agent) =
        translating(&["--max-in-flight=1", "--queue-seconds=100", "--queue-length=1"]).await;
    let (reply, stream) = open(&broker, &mut agent, Binding::Grpc).await;
    let waiting = start(request(&broker, Binding::Rest, Call::Send(&hello())));
    until("a call to wait", async || broker.metric("broker_queue_length").await == 1.0).await;
    for binding in Binding::ALL {
        let refusal = fetch(request(&broker, binding, Call::Send(&hello()))).await;
        refusal.assert_fault(binding, 429, "OVERLOADED");
    }
    stream.send(format!("data: {}\n\n", task("failed"))).await;
    stream.end().await;
    assert!(reply.rest().await.is_ok());

    let exchange = agent.next().await;
    assert_eq!(broker.counted(Binding::Grpc).await, 1.0);
    assert_eq!(broker.metric(&Binding::Grpc.series("broker_stream_messages_total")).await, 2.0);
    let failed =
        broker.metric(r#"broker_task_outcomes_total{outcome="failed",transport="grpc"}"#).await;
    assert_eq!(failed, 1.0);
    broker.process.signal(Signal::TERM);
    broker.process.line_with("draining").await;
    answer(exchange, &task("completed")).await;
    assert_eq!(waiting.answer().await.json()["task"]["status"]["state"], "TASK_STATE_COMPLETED");
}

#[tokio::test]
async fn a_private_task_begun_in_one_dialect_is_its_callers_alone_in_all() {
    let keys = Keys::new();
    let (broker, mut agent) = translating(&[&keys.flag()]).await;
    let send = start(request(&broker, Binding::Grpc, Call::Send(&hello())).bearer_auth(ALICE));
    let exchange = agent.next().await;
    assert_eq!(exchange.request.headers()["x-kynomesh-caller"], "key:alice");
    answer(exchange, &task("input-required")).await;
    assert!(send.answer().await.is_ok());

    let answering = UserMessage { task: "t".to_owned(), ..hello() };
    let in_0_3 = json!({"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": "t"}});
    let calls = || {
        let in_1_0 = Binding::ALL.map(|it| {
            [Call::GetTask("t"), Call::Send(&answering)].map(|call| request(&broker, it, call))
        });
        in_1_0.into_iter().flatten().chain([broker.post("/rpc").json(&in_0_3)])
    };
    for (bobs, alices) in calls().zip(calls()) {
        let refusal = fetch(bobs.bearer_auth(BOB)).await;
        let is_in_grpc_status = format!("{refusal:?}").contains("not%20found");
        assert!(is_in_grpc_status || refusal.text().contains("TASK_NOT_FOUND"));
        assert!(agent.was_not_called());
        let call = start(alices.bearer_auth(ALICE));
        answer(agent.next().await, &task("input-required")).await;
        assert!(call.answer().await.is_ok());
    }
    let for_1_0 = fetch(broker.get(CARD).header("a2a-version", "1.0")).await;
    assert_eq!(for_1_0.headers["vary"], "a2a-version");
    assert_eq!(for_1_0.json()["securitySchemes"]["kynomeshApiKey"].get("type"), None);
    let card = fetch(broker.get(CARD)).await.json();
    assert_eq!(card["security"][0]["kynomeshApiKey"], json!([]));
    assert_eq!(card["securityRequirements"][0]["schemes"]["kynomeshApiKey"], json!({}));
}

#[tokio::test]
async fn it_says_so_if_the_card_gives_it_nothing_to_translate_to() {
    let broker = Broker::start(&["--translate"]).await;
    let agent = Agent::start(&broker.agent_socket());
    agent.serve(CARD, Response::builder().status(401), "");
    broker.process.line_with("nothing is translated").await;
}

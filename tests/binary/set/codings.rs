//! A compressed call or reply is routed as a plain one is.

use http::Response;
use serde_json::json;

use crate::support::*;

const CODINGS: [&str; 2] = ["gzip", "deflate"];

#[tokio::test]
async fn the_ids_in_a_compressed_request_are_read_and_its_bytes_pass_unchanged() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    for coding in CODINGS {
        let json = pack(coding, json!({"method": "GetTask", "params": {"id": "t"}}).to_string());
        let grpc = packed_frame(coding, b"\x12\x01t");
        let broker = &group.brokers[1];
        for (request, body) in [
            (broker.post("/rpc").header("content-encoding", coding), json),
            (broker.grpc("/lf.a2a.v1.A2AService/GetTask").header("grpc-encoding", coding), grpc),
        ] {
            let _call = start(request.body(body.clone()));
            let (agent, mut exchange) = group.next().await;
            assert_eq!((agent, exchange.body().await), (0, body.into()), "{coding}");
        }
    }
}

#[tokio::test]
async fn the_ids_in_a_compressed_reply_are_recorded() {
    let mut group = Group::of(2).await;
    for coding in CODINGS {
        let json = json!({"task": {"id": coding, "status": {"state": "TASK_STATE_COMPLETED"}}});
        let call = start(group.send(0, json!({})));
        let head = Response::builder().header("content-encoding", coding);
        group.agents[0].next().await.answer(head, pack(coding, json.to_string()));
        call.answer().await;

        // A `SendMessageResponse` with a task whose id is one letter.
        let (letter, send) =
            (&coding[..1], group.brokers[0].grpc("/lf.a2a.v1.A2AService/SendMessage"));
        let message = [b"\x0a\x07\x0a\x01", letter.as_bytes(), b"\x1a\x02\x08\x03"].concat();
        let call = start(send);
        let head = Response::builder().header("content-type", "application/grpc");
        group.agents[0]
            .next()
            .await
            .answer(head.header("grpc-encoding", coding), packed_frame(coding, &message));
        call.answer().await;
        for id in [coding, letter] {
            let get = group.brokers[1].get(&format!("/rest/tasks/{id}"));
            assert_eq!(group.serve(get, &json!({})).await, 0, "{id}");
        }
    }
}

#[tokio::test]
async fn a_compressed_listing_keeps_its_filter_and_one_that_cannot_be_read_is_not_rewritten() {
    let mut group = Group::of(2).await;
    let (filter, path) = (b"\x12\x01c", "/lf.a2a.v1.A2AService/ListTasks");
    let list = |group: &Group, coding| {
        group.brokers[0]
            .grpc(path)
            .header("grpc-encoding", coding)
            .body(packed_frame("deflate", filter))
    };
    let call = start(list(&group, "deflate"));
    for agent in &mut group.agents {
        let mut exchange = agent.next().await;
        assert!(exchange.body().await[5..].starts_with(filter));
        exchange.ok(grpc_frame(b"")).await;
    }
    assert!(call.answer().await.is_ok());

    let _call = start(list(&group, "snappy"));
    assert_eq!(group.agents[0].next().await.body().await, packed_frame("deflate", filter));

    let call = start(group.brokers[0].get("/rest/tasks"));
    let page = json!({"tasks": [task("WORKING")]}).to_string();
    let head = Response::builder().header("content-encoding", "gzip");
    group.agents[0].next().await.answer(head, pack("gzip", page));
    answer(group.agents[1].next().await, &json!({"tasks": [{"id": "other"}]})).await;
    assert_eq!(call.answer().await.json()["tasks"].as_array().unwrap().len(), 2);
}

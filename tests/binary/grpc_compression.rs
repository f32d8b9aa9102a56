//! A gRPC message whose flag says that it is compressed is never read as a plain one.

use axum::{
    Json, Router,
    routing::{get, post},
};
use http::Response;
use serde_json::json;

use crate::support::*;

const HEADERS: [(&str, &str); 2] =
    [("content-type", "application/grpc"), ("grpc-encoding", "gzip")];

#[tokio::test(flavor = "multi_thread")]
async fn call_reads_a_compressed_reply() {
    let card =
        |url: &str| json!({"supportedInterfaces": [{"url": url, "protocolBinding": "GRPC"}]});
    // A message with one part, whose text is "hi".
    let reply =
        (HEADERS, [("grpc-status", "0")], packed_frame("gzip", b"\x12\x06\x2a\x04\x0a\x02hi"));
    let routes = Router::new().route("/lf.a2a.v1.A2AService/SendMessage", post(reply));
    let address = serve_routes(|address| routes.route(CARD, get(Json(card(address))))).await;
    let output = kynomesh(&["call", &address, "hello"]).output().unwrap();
    assert_eq!(output.stdout, b"hi\n", "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn the_broker_reads_a_compressed_health_check() {
    let (broker, agent) = brokered(&[]).await;
    for (serving_status, expected) in [(2, 503), (1, 200)] {
        let head = Response::builder().header("grpc-encoding", "gzip");
        agent.serve(GRPC_HEALTH, head, packed_frame("gzip", &[8, serving_status]));
        assert_eq!(broker.probe("/readyz").await, expected);
    }
}

#[tokio::test]
async fn the_sample_agent_refuses_a_compressed_request_for_its_coding() {
    let (_agent, [_, grpc]) = start_sample_agent(&[]).await;
    let url = format!("{grpc}/lf.a2a.v1.A2AService/ListTasks");
    let request = client().http2_prior_knowledge().build().unwrap().post(url);
    let request = HEADERS.iter().fold(request, |it, (name, value)| it.header(*name, *value));
    // As a plain message, these bytes would ask for a state that does not exist.
    let flagged = vec![1, 0, 0, 0, 2, 3 << 3, 99];
    let reply = request.header("a2a-version", "1.0").body(flagged).send().await;
    let status = tonic::Status::from_header_map(reply.unwrap().headers()).unwrap();
    assert_eq!(status.code(), tonic::Code::Unimplemented, "{status}");
}

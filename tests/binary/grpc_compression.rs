//! A gRPC message whose flag says that it is compressed is never read as a plain one.

use std::io::Write;

use axum::{
    Json, Router,
    routing::{get, post},
};
use flate2::{Compression, write::GzEncoder};
use http::Response;
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{
    agent::{CARD, GRPC_HEALTH},
    broker::brokered,
    caller::{client, grpc_frame},
    process::{Process, kynomesh},
};

const HEADERS: [(&str, &str); 2] =
    [("content-type", "application/grpc"), ("grpc-encoding", "gzip")];

fn flagged(message: &[u8]) -> Vec<u8> {
    [&[1], &grpc_frame(message)[1..]].concat()
}

fn compressed(message: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(message).unwrap();
    flagged(&encoder.finish().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn call_reads_a_compressed_reply() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let card = json!({"supportedInterfaces": [{"url": address, "protocolBinding": "GRPC"}]});
    // A message with one part, whose text is "hi".
    let reply = (HEADERS, [("grpc-status", "0")], compressed(b"\x12\x06\x2a\x04\x0a\x02hi"));
    let routes = Router::new()
        .route(CARD, get(Json(card)))
        .route("/lf.a2a.v1.A2AService/SendMessage", post(reply));
    tokio::spawn(axum::serve(listener, routes).into_future());
    let output = kynomesh(&["call", &address, "hello"]).output().unwrap();
    assert_eq!(output.stdout, b"hi\n", "{}", String::from_utf8_lossy(&output.stderr));
}

#[tokio::test]
async fn the_broker_reads_a_compressed_health_check() {
    let (broker, agent) = brokered(&[]).await;
    for (serving_status, expected) in [(2, 503), (1, 200)] {
        let head = Response::builder().header("grpc-encoding", "gzip");
        agent.serve(GRPC_HEALTH, head, compressed(&[8, serving_status]));
        assert_eq!(broker.probe("/readyz").await, expected);
    }
}

#[tokio::test]
async fn the_sample_agent_refuses_a_compressed_request_for_its_coding() {
    let agent = Process::start(&mut kynomesh(&["sample-agent", "--port=0", "--grpc-port=0"]));
    let address = agent.logged("\"listening\"").await["grpc"].take();
    let url = format!("http://{}/lf.a2a.v1.A2AService/ListTasks", address.as_str().unwrap());
    let request = client().http2_prior_knowledge().build().unwrap().post(url);
    let request = HEADERS.iter().fold(request, |it, (name, value)| it.header(*name, *value));
    // As a plain message, these bytes would ask for a state that does not exist.
    let reply = request.header("a2a-version", "1.0").body(flagged(&[3 << 3, 99])).send().await;
    let status = tonic::Status::from_header_map(reply.unwrap().headers()).unwrap();
    assert_eq!(status.code(), tonic::Code::Unimplemented, "{status}");
}

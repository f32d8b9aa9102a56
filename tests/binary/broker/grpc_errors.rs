//! The broker's errors on gRPC tell a client with a retry policy the truth.

use http::{Response, Version};
use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tonic::Code;

use crate::support::*;

const CARD_WITHOUT_GRPC: &str = r#"{"url":"http://localhost/rpc"}"#;
const PUSHBACK: &str = "grpc-retry-pushback-ms";

#[tokio::test]
async fn a_reset_gets_the_code_of_grpcs_own_table_and_forbids_a_retry() {
    let (broker, mut agent) = brokered(&[]).await;
    let (reply, stream) = broker.open(&mut agent, Binding::Grpc).await;
    stream.abort().await;
    let answer = reply.rest().await;
    answer.assert_grpc_error(Code::Internal, "AGENT_FAILED");
    assert_eq!(answer.headers[PUSHBACK], "-1");
    assert_eq!(broker.errors("AGENT_FAILED").await, 1.0);
}

#[tokio::test]
async fn a_call_that_was_not_sent_has_its_reason_and_a_time_to_retry() {
    let broker = Broker::start(&["--max-in-flight=1"]).await;
    let unreachable = fetch(broker.call(Binding::Grpc)).await;
    unreachable.assert_grpc_error(Code::Unavailable, "AGENT_UNREACHABLE");

    let mut agent = Agent::start(&broker.agent_socket());
    let _holder = broker.open(&mut agent, Binding::Grpc).await;
    let overloaded = fetch(broker.call(Binding::Grpc)).await;
    overloaded.assert_grpc_error(Code::ResourceExhausted, "OVERLOADED");
    assert_eq!([&unreachable.headers[PUSHBACK], &overloaded.headers[PUSHBACK]], ["1000"; 2]);
}

#[tokio::test]
async fn grpc_to_an_agent_that_speaks_only_http_1_is_unimplemented() {
    let broker = Broker::start(&[]).await;
    let agent = Agent::speaking(&broker.agent_socket(), Some(Version::HTTP_11));
    agent.serve(CARD, Response::builder(), CARD_WITHOUT_GRPC);
    assert_eq!(broker.probe("/readyz").await, 200);
    fetch(broker.call(Binding::Grpc))
        .await
        .assert_grpc_error(Code::Unimplemented, "GRPC_NOT_SERVED");
}

#[tokio::test]
async fn a_named_grpc_port_that_is_down_is_unavailable_whatever_the_card_says() {
    for (more, code, reason) in [
        (&[][..], Code::Unavailable, "AGENT_UNREACHABLE"),
        (&["--agent-grpc-is-optional"], Code::Unimplemented, "GRPC_NOT_SERVED"),
    ] {
        let (broker, agent) = brokered(&[&["--agent-grpc=unix:absent.sock"], more].concat()).await;
        agent.serve(CARD, Response::builder(), CARD_WITHOUT_GRPC);
        assert_eq!(broker.probe("/readyz").await, 200);
        fetch(broker.call(Binding::Grpc)).await.assert_grpc_error(code, reason);
    }
}

#[tokio::test]
async fn a_refused_stream_has_not_run_and_may_be_sent_again() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flag = format!("--agent-grpc={}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let refuse = service_fn(async |_| {
                Err::<Response<String>, _>(h2::Error::from(h2::Reason::REFUSED_STREAM))
            });
            let server = http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(socket), refuse));
        }
    });
    let (broker, agent) = brokered(&[&flag]).await;
    agent.serve(CARD, Response::builder(), CARD_WITHOUT_GRPC);
    broker.probe("/readyz").await;
    let answer = fetch(broker.call(Binding::Grpc)).await;
    answer.assert_grpc_error(Code::Unavailable, "AGENT_UNREACHABLE");
    assert_eq!(answer.headers[PUSHBACK], "1000");
}

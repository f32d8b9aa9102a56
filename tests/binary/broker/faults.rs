//! An agent that is absent or failing, and callers past a limit.

use std::process::Command;

use http::Response;
use tokio::io::AsyncWriteExt;
use tonic::Code;

use crate::support::*;

#[tokio::test]
async fn an_absent_agent_gives_503_and_recovery_needs_no_restart() {
    let broker = Broker::start(&[]).await;
    for _ in 0..2 {
        for binding in Binding::ALL {
            fetch(broker.call(binding)).await.assert_fault(binding, 503, "AGENT_UNREACHABLE");
        }
        let mut agent = Agent::start(&broker.agent_socket());
        for binding in Binding::ALL {
            broker.pass(&mut agent, broker.call(binding)).await;
        }
        drop(agent);
        assert_eq!(broker.probe("/readyz").await, 503);
    }
}

#[tokio::test]
async fn a_call_that_the_agent_drops_gives_502_and_is_not_sent_again() {
    let (broker, mut agent) = brokered(&[]).await;
    for binding in Binding::ALL {
        let call = start(broker.call(binding));
        agent.next().await.body().await;
        match (call.answer().await, binding) {
            // The agent's server resets the stream with INTERNAL_ERROR.
            (answer, Binding::Grpc) => answer.assert_grpc_error(Code::Internal, "AGENT_FAILED"),
            (answer, _) => answer.assert_fault(binding, 502, "AGENT_FAILED"),
        }
    }
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn a_request_that_is_still_arriving_holds_no_slot() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let head = "HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 99\r\n\r\n";
    let mut slow = Vec::new();
    for path in ["/rpc", "/rest/message:send"] {
        let mut socket = broker.connect(&format!("POST {path} {head}")).await;
        assert!(read_head(&mut socket).await.contains("100 Continue"));
        socket.write_all(br#"{"method":"SendMessage","#).await.unwrap();
        slow.push(socket);
    }
    for binding in Binding::ALL {
        broker.pass(&mut agent, broker.call(binding)).await;
    }
}

#[tokio::test]
async fn malformed_json_goes_to_the_agent_and_is_counted() {
    let (broker, mut agent) = brokered(&[]).await;
    let call = start(broker.post("/rpc").body(&b"{\"method\": \xff]]"[..]));
    let mut exchange = agent.next().await;
    assert_eq!(exchange.body().await, &b"{\"method\": \xff]]"[..]);
    exchange.answer(Response::builder(), "the agent's own error");
    assert_eq!(call.answer().await.text(), "the agent's own error");
    assert_eq!(broker.metric(&Binding::JsonRpc.series("broker_requests_total")).await, 1.0);
}

#[tokio::test]
async fn a_large_token_passes_and_a_head_past_the_limit_gets_431() {
    let (broker, mut agent) = brokered(&[]).await;
    broker
        .pass(&mut agent, broker.get("/page").header("authorization", "x".repeat(48 << 10)))
        .await;

    let head = "GET /page HTTP/1.1\r\nauthorization: ";
    let mut socket =
        broker.connect(&format!("{head}{}", "x".repeat((64 << 10) - head.len()))).await;
    assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 431 "));
    until("its count", async || broker.errors("HEAD_TOO_LARGE").await == 1.0).await;
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_so() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -n 80 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_kynomesh")]);
    command.args(["broker", "--agent=unix:absent"]).args(FREE_PORTS);
    let broker = Process::start(command.current_dir(&directory).env("TMPDIR", directory.path()));
    let listening = broker.logged("\"listening\"").await;
    let address = listening["listen"].as_str().unwrap();

    let limit = listening["max_connections"].as_u64().unwrap();
    let _held: Vec<_> =
        (0..limit).map(|_| std::net::TcpStream::connect(address).unwrap()).collect();
    let refused = fetch(plain_client().get(format!("http://{address}/"))).await;
    refused.assert_fault(Binding::Rest, 503, "TOO_MANY_CONNECTIONS");

    assert_eq!(broker.logged("TOO_MANY_CONNECTIONS").await["level"], "WARN");
    let metrics = format!("http://{}/metrics", listening["admin"].as_str().unwrap());
    let metrics = fetch(plain_client().get(metrics)).await;
    let refusals = sum_of(metrics.text(), r#"broker_errors_total{reason="TOO_MANY_CONNECTIONS"}"#);
    assert_eq!(refusals, 1.0);
}

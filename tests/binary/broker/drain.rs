//! Shutting down without losing a request.

use http::Response;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

/// Longer than a test waits, so that a drain has to end by noticing that its calls have.
const NO_DEADLINE: &str = "--grace-seconds=1000";

async fn terminate(broker: &Broker) {
    broker.process.signal(Signal::TERM);
    broker.process.line_with("draining").await;
}

#[tokio::test]
async fn after_sigterm_streams_finish_latecomers_are_served_and_the_broker_exits() {
    let (mut broker, mut agent) = brokered(&[NO_DEADLINE]).await;
    let mut streams = Vec::new();
    for binding in Binding::ALL {
        streams.push(broker.open(&mut agent, binding).await);
    }
    terminate(&broker).await;
    assert_eq!((broker.probe("/healthz").await, broker.probe("/readyz").await), (200, 503));

    for binding in Binding::ALL {
        broker.pass(&mut agent, broker.call(binding)).await;
    }
    for (reply, stream) in streams {
        assert!(broker.process.is_running());
        stream.end().await;
        assert!(reply.rest().await.is_ok());
    }
    assert!(broker.process.exit().await.success());
}

#[tokio::test]
async fn an_idle_broker_serves_as_usual_through_the_propagation_wait() {
    let (broker, mut agent) = brokered(&["--propagation-seconds=100"]).await;
    terminate(&broker).await;
    let call = start(broker.call(Binding::JsonRpc));
    agent.next().await.ok("{}").await;
    let answer = call.answer().await;
    assert!(answer.is_ok() && !answer.headers.contains_key("connection"));
}

#[tokio::test]
async fn a_connection_in_use_is_told_to_close_and_a_quiet_one_holds_nothing_up() {
    let (mut broker, mut agent) = brokered(&[NO_DEADLINE]).await;
    let request = "GET /page HTTP/1.1\r\nHost: a\r\n\r\n";
    // It has had a call, so only the long idle timeout would close it.
    let mut quiet = broker.connect(request).await;
    agent.next().await.answer(Response::builder(), "");
    read_head(&mut quiet).await;
    let mut busy = broker.connect(request).await;
    let exchange = agent.next().await;
    terminate(&broker).await;
    exchange.answer(Response::builder(), "");
    let calls = async {
        while !read_head(&mut busy).await.contains("connection: close") {
            busy.write_all(request.as_bytes()).await.unwrap();
            agent.next().await.answer(Response::builder(), "");
        }
    };
    soon("the request to close the connection", calls).await;
    assert!(broker.process.exit().await.success());
}

#[tokio::test]
async fn at_the_deadline_every_caller_gets_an_error() {
    // After the deadline, the errors have a twentieth of this time to reach their callers.
    let (mut broker, mut agent) = brokered(&["--grace-seconds=20"]).await;
    let mut calls = Vec::new();
    for binding in Binding::ALL {
        let streaming = broker.open(&mut agent, binding).await;
        calls.push((binding, streaming, start(broker.call(binding)), agent.next().await));
    }
    terminate(&broker).await;
    for (binding, (reply, _stream), blocking, _exchange) in calls {
        reply.rest().await.assert_broken(binding, "DRAIN_DEADLINE");
        blocking.answer().await.assert_fault(binding, 503, "DRAIN_DEADLINE");
    }
    assert_eq!(broker.process.logged("were cut").await["cut"], 6);
    assert!(broker.process.exit().await.success());
}

#[tokio::test]
async fn at_the_deadline_only_a_call_that_was_never_sent_is_invited_to_retry() {
    let (broker, mut agent) = brokered(&[]).await;
    let (rest, _first) = (start(broker.call(Binding::Rest)), agent.next().await);
    let (grpc, _second) = (start(broker.call(Binding::Grpc)), agent.next().await);
    let head =
        "POST /rpc HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 99\r\n\r\n";
    let mut unsent = broker.connect(head).await;
    assert!(read_head(&mut unsent).await.contains("100 Continue"));
    terminate(&broker).await;
    broker.process.signal(Signal::INT);

    let (rest, grpc) = (rest.answer().await, grpc.answer().await);
    assert!(!rest.headers.contains_key("retry-after"));
    assert_eq!(rest.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "true");
    assert_eq!(grpc.headers["grpc-retry-pushback-ms"], "-1");

    let head = read_head(&mut unsent).await;
    assert!(head.starts_with("HTTP/1.1 503 ") && head.contains("retry-after: 1"), "{head}");
    let mut body = String::new();
    unsent.read_to_string(&mut body).await.unwrap();
    assert!(body.contains("was not sent") && body.contains(r#""mayHaveRun":"false""#), "{body}");
    assert!(agent.was_not_called());
}

#[tokio::test]
async fn the_drain_command_returns_when_it_is_over_and_the_broker_waits_for_its_signal() {
    let (mut broker, mut agent) = brokered(&[NO_DEADLINE]).await;
    let (reply, stream) = broker.open(&mut agent, Binding::Grpc).await;
    let mut drain = Process::start(kynomesh(&["drain"]).env("TMPDIR", broker.directory.path()));
    broker.process.line_with("draining").await;
    assert_eq!(broker.probe("/readyz").await, 503);
    assert!(drain.is_running());

    stream.end().await;
    assert!(reply.rest().await.is_ok());
    assert!(drain.exit().await.success());
    assert_eq!(broker.probe("/healthz").await, 200);
    broker.process.signal(Signal::TERM);
    assert!(broker.process.exit().await.success());
}

#[test]
fn the_drain_command_says_when_there_is_no_broker() {
    let directory = tempfile::tempdir().unwrap();
    let said = one_line_failure(kynomesh(&["drain"]).env("TMPDIR", directory.path()));
    assert!(said.contains("no broker"), "{said}");
}

//! The admin port follows the agent.

use http::{Response, Version};
use serde_json::json;
use tonic::Code;

use crate::support::*;

#[tokio::test]
async fn the_broker_is_ready_only_while_its_agent_answers() {
    let broker = Broker::start(&[]).await;
    assert_eq!((broker.probe("/healthz").await, broker.probe("/readyz").await), (200, 503));
    let agent = Agent::start(&broker.agent_socket());
    assert_eq!(broker.probe("/readyz").await, 200);
    agent.serve(CARD, Response::builder().status(500), "");
    assert_eq!(broker.probe("/readyz").await, 503);
}

#[tokio::test]
async fn grpc_health_is_followed_where_it_is_served() {
    let (broker, agent) = brokered(&[]).await;
    for (serving_status, expected) in [(2, 503), (1, 200)] {
        agent.serve(GRPC_HEALTH, Response::builder(), grpc_frame(&[8, serving_status]));
        assert_eq!(broker.probe("/readyz").await, expected);
    }
}

#[tokio::test]
async fn a_health_path_decides_when_it_is_set() {
    let (broker, agent) = brokered(&["--health-path=/.well-known/agent-card.json"]).await;
    assert_eq!(broker.probe("/readyz").await, 200);
    agent.serve(CARD, Response::builder().status(404), "");
    assert_eq!(broker.probe("/readyz").await, 503);
}

#[tokio::test]
async fn an_agent_with_no_card_is_passthrough_and_a_cap_on_it_gets_a_warning() {
    let broker = Broker::start(&["--max-in-flight=1"]).await;
    let mut agent = Agent::start(&broker.agent_socket());
    agent.serve(CARD, Response::builder().status(404), "none");
    broker.process.line_with("the cap has no A2A route to guard").await;
    assert_eq!(broker.probe("/readyz").await, 200);
    assert_eq!(fetch(broker.get(CARD)).await.text(), "none");

    let call = start(broker.call(Binding::JsonRpc));
    agent.next().await.ok("{}").await;
    assert!(call.answer().await.is_ok());
    assert_eq!(broker.metric("broker_requests_total{transport=\"passthrough\"}").await, 2.0);
}

#[tokio::test]
async fn an_a2a_path_stands_in_for_a_card() {
    let (broker, mut agent) = brokered(&["--a2a-path=/hidden", "--no-passthrough"]).await;
    fetch(broker.post("/other")).await.assert_fault(Binding::Rest, 404, "NOT_A2A");
    assert!(fetch(broker.get(CARD)).await.is_ok());
    for path in ["/hidden", "/hidden/message:send"] {
        let call = start(broker.post(path));
        agent.next().await.ok("{}").await;
        assert!(call.answer().await.is_ok());
    }
}

#[tokio::test]
async fn a_drain_fails_readiness_and_not_liveness() {
    let (broker, _agent) = brokered(&["--propagation-seconds=100"]).await;
    broker.process.signal(rustix::process::Signal::TERM);
    broker.process.line_with("draining").await;
    assert_eq!([broker.probe("/readyz").await, broker.probe("/livez").await], [503, 200]);
}

#[tokio::test]
async fn with_a_health_path_no_probe_waits_for_the_card() {
    let broker = Broker::start(&["--health-path=/health", "--probe-seconds=1000"]).await;
    let mut agent = Agent::start(&broker.agent_socket());
    agent.stop_serving(CARD);
    agent.serve("/health", Response::builder(), "");
    let slow_card = agent.next().await;
    assert_eq!([broker.probe("/readyz").await, broker.probe("/livez").await], [200, 200]);

    agent.serve(CARD, Response::builder(), local_card().to_string());
    slow_card.answer(Response::builder(), local_card().to_string());
    broker.pass(&mut agent, broker.call(Binding::JsonRpc)).await;
    assert_eq!(broker.counted(Binding::JsonRpc).await, 1.0);
}

#[tokio::test]
async fn an_agent_that_has_only_grpc_is_ready_while_that_serves() {
    let broker = Broker::start(&[]).await;
    let mut agent = Agent::speaking(&broker.agent_socket(), Some(Version::HTTP_2));
    for (serving_status, expected) in [(2, 503), (1, 200)] {
        agent.serve(GRPC_HEALTH, Response::builder(), grpc_frame(&[8, serving_status]));
        assert_eq!(broker.probe("/readyz").await, expected);
    }
    broker.pass(&mut agent, broker.call(Binding::Grpc)).await;
    broker.pass(&mut agent, broker.grpc("/other.Service/Method")).await;
    let counts = [broker.counted(Binding::Grpc).await, broker.counted(Binding::JsonRpc).await];
    assert_eq!(counts, [1.0, 0.0]);
}

#[tokio::test]
async fn a_grpc_health_check_that_fails_is_unready_and_one_that_is_not_offered_is_not() {
    let (broker, agent) = brokered(&[]).await;
    let with_status = |code: Code| Response::builder().header("grpc-status", code as i32);
    for (head, expected) in [
        (with_status(Code::Unavailable), 503),
        (with_status(Code::Internal), 503),
        (Response::builder().status(503), 503),
        (with_status(Code::Unimplemented), 200),
        (with_status(Code::NotFound), 200),
        (with_status(Code::Unauthenticated), 200),
        (with_status(Code::ResourceExhausted), 200),
    ] {
        let case = format!("{head:?}");
        agent.serve(GRPC_HEALTH, head, "");
        assert_eq!(broker.probe("/readyz").await, expected, "{case}");
    }
}

#[tokio::test]
async fn a_dead_grpc_port_fails_readiness_only_if_the_card_lists_grpc() {
    let (broker, agent) = brokered(&["--agent-grpc=unix:absent.sock"]).await;
    assert_eq!(broker.probe("/readyz").await, 503);
    fetch(broker.call(Binding::Grpc)).await.assert_fault(Binding::Grpc, 503, "AGENT_UNREACHABLE");

    agent.serve(CARD, Response::builder(), json!({"url": "http://localhost/rpc"}).to_string());
    assert_eq!(broker.probe("/readyz").await, 200);
}

#[tokio::test]
async fn an_agent_that_a_call_has_blocked_is_unready_and_alive() {
    let (broker, mut agent) = brokered(&["--probe-seconds=1"]).await;
    let (reply, stream) = broker.open(&mut agent, Binding::JsonRpc).await;
    agent.stop_serving(CARD);
    assert_eq!([broker.probe("/readyz").await, broker.probe("/livez").await], [503, 200]);

    stream.end().await;
    reply.rest().await;
    assert_eq!(broker.probe("/livez").await, 503);
}

#[tokio::test]
async fn liveness_does_not_wait_for_a_blocked_agent_since_a_kubelet_would_not() {
    let (broker, mut agent) = brokered(&["--probe-seconds=1000"]).await;
    let _call = broker.open(&mut agent, Binding::JsonRpc).await;
    agent.stop_serving(CARD);
    assert_eq!(broker.probe("/livez").await, 200);
}

#[tokio::test]
async fn a_call_excuses_neither_a_failure_nor_a_silence_longer_than_the_grace_period() {
    for (grace, is_silent) in [("--grace-seconds=1000", false), ("--grace-seconds=3", true)] {
        let (broker, mut agent) = brokered(&["--probe-seconds=1", grace]).await;
        let _call = broker.open(&mut agent, Binding::JsonRpc).await;
        match is_silent {
            true => agent.stop_serving(CARD),
            false => agent.serve(CARD, Response::builder().status(500), ""),
        }
        until("liveness to fail", async || broker.probe("/livez").await == 503).await;
    }
}

#[tokio::test]
async fn grpc_in_a_card_that_only_a_caller_has_seen_does_not_decide_readiness() {
    let (broker, agent) = brokered(&["--agent-grpc=unix:absent.sock"]).await;
    agent.serve(CARD, Response::builder(), json!({"url": "http://localhost/rpc"}).to_string());
    assert_eq!(broker.probe("/readyz").await, 200);
    agent.serve(&format!("{CARD}?other"), Response::builder(), local_card().to_string());
    assert!(fetch(broker.get(&format!("{CARD}?other"))).await.is_ok());
    assert_eq!(broker.probe("/readyz").await, 200);
}

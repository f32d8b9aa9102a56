//! The admin port follows the agent.

use http::Response;

use crate::support::{
    agent::{Agent, CARD, GRPC_HEALTH},
    broker::{Broker, brokered},
    caller::{Binding, fetch, grpc_frame, start},
};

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

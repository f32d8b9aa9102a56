//! The cap.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, TestRunner},
};
use tokio::{runtime::Runtime, sync::Mutex};

use crate::support::*;

#[tokio::test]
async fn a_stream_on_one_binding_holds_the_slot_against_all_three() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1", "--workers=2"]).await;
    for holder in Binding::ALL {
        let (reply, stream) = broker.open(&mut agent, holder).await;
        for binding in Binding::ALL {
            let refused = fetch(broker.call(binding)).await;
            refused.assert_fault(binding, 429, "OVERLOADED");
            assert_eq!(refused.headers["retry-after"], "1");
        }
        assert!(agent.was_not_called());
        assert_eq!(broker.metric("broker_saturation_ratio").await, 1.0);

        assert!(fetch(broker.get(CARD)).await.is_ok());
        assert_eq!(broker.probe("/readyz").await, 200);
        let passthrough = start(broker.post("/webhook"));
        agent.next().await.ok("ok").await;
        assert!(passthrough.answer().await.is_ok());

        stream.end().await;
        assert!(reply.rest().await.is_ok());
    }
    assert_eq!(broker.metric("broker_rejected_total").await, 9.0);
    assert_eq!(broker.metric("broker_max_inflight_requests").await, 1.0);
}

#[tokio::test]
async fn a_call_spelled_another_way_is_still_counted_and_arrives_as_spelled() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    for path in [
        "/rest/message%3Asend",
        "//rest//message:send",
        "/rest/message:send/",
        "/rest/tenant/message:send",
        "/tenant/rest/message:send",
        "/rest/message:send?x=/docs",
        "/%72pc/",
        "/RPC?x=1",
    ] {
        let first = start(broker.post(path));
        let exchange = agent.next().await;
        assert_eq!(exchange.request.uri(), path);
        assert_eq!(fetch(broker.post(path)).await.status, 429, "{path}");
        exchange.ok("{}").await;
        assert!(first.answer().await.is_ok());
    }
}

#[tokio::test]
async fn a_cancel_is_admitted_at_the_cap() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let _held = broker.open(&mut agent, Binding::Rest).await;
    for cancel in [
        broker.jsonrpc("CancelTask"),
        broker.jsonrpc("tasks/cancel"),
        broker.post("/rest/tasks/t1:cancel"),
        broker.grpc("/lf.a2a.v1.A2AService/CancelTask"),
    ] {
        let call = start(cancel);
        agent.next().await.ok("{}").await;
        assert!(call.answer().await.is_ok());
    }
}

#[tokio::test]
async fn a_refusal_echoes_an_id_that_comes_after_a_large_part() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let _held = broker.open(&mut agent, Binding::Rest).await;
    let body = format!(r#"{{"params":"{}","id":"call-7"}}"#, "x".repeat(1 << 20));
    fetch(broker.post("/rpc").body(body)).await.assert_fault(Binding::JsonRpc, 429, "OVERLOADED");
}

const CAP: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Open(Binding),
    /// The agent drops a call before it has answered.
    Unanswered(Binding),
    /// The caller leaves before the agent has answered.
    Abandoned(Binding),
    End(Index),
    Break(Index),
    Disconnect(Index),
}

fn step() -> impl Strategy<Value = Step> {
    let binding = || select(&Binding::ALL[..]);
    prop_oneof![
        5 => binding().prop_map(Step::Open),
        1 => binding().prop_map(Step::Unanswered),
        1 => binding().prop_map(Step::Abandoned),
        1 => any::<Index>().prop_map(Step::End),
        1 => any::<Index>().prop_map(Step::Break),
        1 => any::<Index>().prop_map(Step::Disconnect),
    ]
}

#[test]
fn slots_follow_the_open_calls_and_return_to_zero_after_any_mix_of_ends() {
    let runtime = Runtime::new().unwrap();
    let (broker, agent) = runtime.block_on(brokered(&[&format!("--max-in-flight={CAP}")]));
    let agent = Mutex::new(agent);
    let mut runner = TestRunner::new(Config { max_shrink_iters: 0, ..Config::with_cases(16) });
    let played = runner.run(&vec(step(), 1..16), |steps| {
        runtime.block_on(async { play(&broker, &mut *agent.lock().await, steps).await });
        Ok(())
    });
    played.unwrap();
}

async fn play(broker: &Broker, agent: &mut Agent, steps: Vec<Step>) {
    let settled = async |calls: usize| {
        broker.metric("broker_saturation_ratio").await == calls as f64 / CAP as f64
            && broker.metric("broker_inflight_requests").await == calls as f64
    };
    let mut open = Vec::new();
    for step in steps {
        match step {
            Step::Open(binding) | Step::Unanswered(binding) | Step::Abandoned(binding)
                if open.len() == CAP =>
            {
                fetch(broker.call(binding)).await.assert_fault(binding, 429, "OVERLOADED");
            }
            Step::Open(binding) => open.push(broker.open(agent, binding).await),
            Step::Unanswered(binding) => {
                let call = start(broker.call(binding));
                drop(agent.next().await);
                assert!(!call.answer().await.is_ok());
            }
            Step::Abandoned(binding) => {
                let call = start(broker.call(binding));
                let exchange = agent.next().await;
                drop(call);
                exchange.closed().await;
            }
            _ if open.is_empty() => {}
            Step::End(at) => {
                let (reply, stream) = open.remove(at.index(open.len()));
                stream.end().await;
                assert!(reply.rest().await.is_ok());
            }
            Step::Break(at) => {
                let (reply, stream) = open.remove(at.index(open.len()));
                stream.abort().await;
                assert!(!reply.rest().await.is_ok());
            }
            Step::Disconnect(at) => {
                let (reply, stream) = open.remove(at.index(open.len()));
                drop(reply);
                stream.closed().await;
            }
        }
        until("the slots to match the calls", async || settled(open.len()).await).await;
    }
    drop(open);
    until("every slot to be free", async || settled(0).await).await;
}

#[tokio::test]
async fn a_stream_gives_up_its_slot_when_an_update_parks_it_and_not_for_a_snapshot() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let interrupted = r#"{"status":{"state":"TASK_STATE_INPUT_REQUIRED"},"#;
    let snapshot = Binding::Rest.event(&format!(r#"{{"task":{interrupted}"id":"t"}}}}"#));
    let update = Binding::Rest.event(&format!(r#"{{"statusUpdate":{interrupted}"taskId":"t"}}}}"#));
    let (mut reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    for (event, in_use) in [(snapshot, 1.0), (update, 0.0)] {
        stream.send(event.clone()).await;
        reply.expect(&event).await;
        assert_eq!(broker.metric("broker_saturation_ratio").await, in_use);
    }
    broker.open(&mut agent, Binding::JsonRpc).await;
}

#[tokio::test]
async fn a_subscription_to_a_task_that_waits_for_input_holds_no_slot() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let call = start(broker.get("/rest/tasks/t:subscribe"));
    let stream = agent.next().await.stream();
    let snapshot = Binding::Rest
        .event(r#"{"task":{"id":"t","status":{"state":"TASK_STATE_INPUT_REQUIRED"}}}"#);
    stream.send(snapshot.clone()).await;
    let mut reply = call.head().await;
    reply.expect(&snapshot).await;
    assert_eq!(broker.metric("broker_saturation_ratio").await, 0.0);
}

#[tokio::test]
async fn a_reply_that_is_no_stream_holds_its_slot_until_its_last_byte() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    let call = start(broker.grpc("/lf.a2a.v1.A2AService/SendMessage"));
    let body = agent.next().await.stream();
    body.send(Binding::Grpc.event("")).await;
    let reply = call.head().await;
    assert_eq!(broker.metric("broker_saturation_ratio").await, 1.0);
    body.end().await;
    assert!(reply.rest().await.is_ok());
    assert_eq!(broker.metric("broker_saturation_ratio").await, 0.0);
}

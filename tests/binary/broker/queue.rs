//! The queue and the limit for each caller, at a broker that runs alone.

use rustix::process::Signal;

use crate::support::*;

const QUEUE: [&str; 2] = ["--max-in-flight=1", "--queue-seconds=600"];

/// The first letter of `name` is its tenant.
fn send(broker: &Broker, name: &str) -> Pending {
    start(broker.post(&format!("/rest/{}/message:send?{name}", &name[..1])).body("{}"))
}

async fn until_length(broker: &Broker, length: usize) {
    until("the queue", async || broker.metric("broker_queue_length").await == length as f64).await;
}

/// Has each call join a queue that is empty at first.
async fn line_up(broker: &Broker, names: &[&str]) -> Vec<Pending> {
    let mut calls = Vec::new();
    for name in names {
        calls.push(send(broker, name));
        until_length(broker, calls.len()).await;
    }
    calls
}

/// Answers so many calls, and returns their names in the order in which they came.
async fn serve(agent: &mut Agent, count: usize) -> Vec<String> {
    let mut names = Vec::new();
    for _ in 0..count {
        let exchange = agent.next().await;
        names.push(exchange.request.uri().query().unwrap().to_owned());
        exchange.ok("{}").await;
    }
    names
}

#[tokio::test]
async fn a_call_on_each_binding_waits_for_a_slot_and_a_cancel_does_not() {
    let (broker, mut agent) = brokered(&[&QUEUE[..], &["--workers=2"]].concat()).await;
    for binding in Binding::ALL {
        let (_reply, stream) = broker.open(&mut agent, Binding::Rest).await;
        let waiting = start(broker.call(binding).header("grpc-timeout", "9M"));
        until_length(&broker, 1).await;
        let arrived = broker.pass(&mut agent, broker.post("/rest/tasks/t:cancel")).await;
        assert_eq!(arrived, "/rest/tasks/t:cancel");
        stream.end().await;
        let exchange = agent.next().await;
        let left = kynomesh_a2a::grpc::timeout(exchange.request.headers()).unwrap();
        assert!((300..540).contains(&left.as_secs()), "{left:?}");
        exchange.ok("").await;
        assert!(waiting.answer().await.is_ok());
    }
    assert_eq!(broker.metric("broker_queue_wait_seconds_count").await, 3.0);
}

#[tokio::test]
async fn callers_take_turns_and_a_loud_one_cannot_fill_the_queue_against_another() {
    let (broker, mut agent) = brokered(&[&QUEUE[..], &["--queue-length=4"]].concat()).await;
    let (_reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    let mut calls = line_up(&broker, &["a1", "a2", "a3", "a4"]).await;
    send(&broker, "a5").answer().await.assert_fault(Binding::Rest, 429, "OVERLOADED");
    let _polite = send(&broker, "b1");
    let displaced = calls.pop().unwrap().answer().await;
    displaced.assert_fault(Binding::Rest, 429, "OVERLOADED");
    assert!(displaced.headers.contains_key("retry-after"));
    stream.end().await;
    assert_eq!(serve(&mut agent, 4).await, ["a1", "b1", "a2", "a3"]);
}

#[tokio::test]
async fn a_caller_who_leaves_frees_its_place_and_its_call_never_runs() {
    let (broker, mut agent) = brokered(&QUEUE).await;
    let (_reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    let large = broker.post("/rest/message:send").body(" ".repeat(300_000));
    for request in Binding::ALL.map(|it| broker.call(it)).into_iter().chain([large]) {
        let call = start(request);
        until_length(&broker, 1).await;
        drop(call);
        until_length(&broker, 0).await;
    }
    let _stays = line_up(&broker, &["a1"]).await;
    stream.end().await;
    assert_eq!(serve(&mut agent, 1).await, ["a1"]);
}

#[tokio::test]
async fn a_wait_ends_in_a_refusal_at_the_limit_or_at_the_grpc_deadline() {
    for (seconds, binding, deadline) in [(1, Binding::JsonRpc, "9M"), (600, Binding::Grpc, "1S")] {
        let (broker, mut agent) =
            brokered(&[QUEUE[0], &format!("--queue-seconds={seconds}")]).await;
        let _held = broker.open(&mut agent, Binding::Rest).await;
        let refused = fetch(broker.call(binding).header("grpc-timeout", deadline)).await;
        refused.assert_fault(binding, 429, "OVERLOADED");
        assert!(broker.metric("broker_queue_wait_seconds_sum").await >= 0.9);
        assert!(agent.was_not_called());
    }
}

#[tokio::test]
async fn a_caller_at_its_limit_is_refused_with_its_own_reason_and_others_are_not() {
    let (broker, mut agent) = brokered(&["--max-in-flight-per-caller=1"]).await;
    let _held = broker.open(&mut agent, Binding::Rest).await;
    for binding in Binding::ALL {
        fetch(broker.call(binding)).await.assert_fault(binding, 429, "CALLER_AT_LIMIT");
    }
    let _other = send(&broker, "b1");
    assert_eq!(serve(&mut agent, 1).await, ["b1"]);
}

#[tokio::test]
async fn a_drain_that_runs_out_of_time_refuses_waiting_sends_and_still_serves_reads() {
    let (broker, mut agent) = brokered(&[&QUEUE[..], &["--grace-seconds=20"]].concat()).await;
    let (reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    let waiting = line_up(&broker, &["a1"]).await.remove(0);
    let _read = start(broker.get("/rest/tasks/t?read"));
    until_length(&broker, 2).await;
    broker.process.signal(Signal::TERM);
    let answer = waiting.answer().await;
    answer.assert_fault(Binding::Rest, 503, "DRAIN_DEADLINE");
    assert_eq!(answer.json()["error"]["details"][0]["metadata"]["mayHaveRun"], "false");
    // That was at half time, so the running call has not been cut.
    stream.end().await;
    assert!(reply.rest().await.is_ok());
    assert_eq!(serve(&mut agent, 1).await, ["read"]);
}

#[tokio::test]
async fn an_upload_that_stalls_is_refused_when_its_time_to_wait_is_over() {
    let (broker, mut agent) = brokered(&[QUEUE[0], "--queue-seconds=1"]).await;
    let _held = broker.open(&mut agent, Binding::Rest).await;
    let head = "POST /rest/message:send HTTP/1.1\r\nhost: a\r\ncontent-length: 200000\r\n\r\n";
    let mut socket = broker.connect(&format!("{head}{}", " ".repeat(80_000))).await;
    assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 429"));
}

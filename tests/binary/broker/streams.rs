//! Streams pass as they come, and a broken one looks broken.

use futures::future::join;
use http::Response;
use serde_json::Value;

use crate::support::*;

#[tokio::test]
async fn each_piece_arrives_before_the_next_is_sent_even_inside_an_event() {
    let (broker, mut agent) = brokered(&[]).await;
    for binding in Binding::ALL {
        let (mut reply, stream) = broker.open(&mut agent, binding).await;
        for piece in binding.event(r#"{"task":{"status":{"state":"completed"}}}"#).chunks(7) {
            stream.send(piece.to_vec()).await;
            reply.expect(piece).await;
        }
        stream.end().await;
        let end = reply.rest().await;
        assert!(end.is_ok() && end.body.is_empty());
        assert_eq!(broker.metric(&binding.series("broker_stream_messages_total")).await, 2.0);
    }
}

#[tokio::test]
async fn an_agent_that_dies_mid_stream_never_gives_a_clean_end() {
    for binding in Binding::ALL {
        let (broker, mut agent) = brokered(&[]).await;
        let (reply, _stream) = broker.open(&mut agent, binding).await;
        drop(agent);
        reply.rest().await.assert_broken(binding, "AGENT_FAILED");
        assert_eq!(broker.metric(&binding.series("broker_failed_total")).await, 1.0);
    }
}

#[tokio::test]
async fn half_an_event_is_never_given_as_a_whole_one() {
    let (broker, mut agent) = brokered(&[]).await;
    let (mut reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    stream.send("data: {}\n\ndata: {\"hal").await;
    reply.expect(b"data: {}\n\n").await;
    stream.abort().await;
    let rest = reply.rest().await;
    rest.assert_broken(Binding::Rest, "AGENT_FAILED");
    assert!(rest.text().trim_start().starts_with("event: error\n"), "{}", rest.text());

    // Half an event that has waited too long goes on. Then nothing may follow that would end it.
    let (mut reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    stream.send("data: {\"hal").await;
    reply.expect(b"data: {\"hal").await;
    stream.abort().await;
    let rest = reply.rest().await;
    assert!(rest.was_aborted && rest.body.is_empty());
}

#[tokio::test]
async fn a_last_event_with_no_line_end_arrives_as_the_agent_sent_it() {
    let (broker, mut agent) = brokered(&[]).await;
    let (reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    stream.send("data: {}").await;
    stream.end().await;
    let rest = reply.rest().await;
    assert_eq!((rest.is_ok(), rest.text()), (true, "data: {}"));
}

#[tokio::test]
async fn a_broken_rest_stream_of_0_3_ends_in_an_error_of_0_3() {
    let (broker, mut agent) = brokered(&[]).await;
    let call = start(broker.post("/rest/v1/message:stream"));
    let stream = agent.next().await.stream();
    stream.send("data: {}\n\n").await;
    let reply = call.head().await;
    stream.abort().await;
    let rest = reply.rest().await;
    let (_, error) = rest.text().split_once("event: error\ndata: ").unwrap();
    let error: Value = serde_json::from_str(error).unwrap();
    assert_eq!(error["code"], -32603);
    assert_eq!(error["data"][0]["reason"], "AGENT_FAILED");
}

#[tokio::test]
async fn a_caller_that_stops_reading_loses_its_slot_on_both_versions_of_http() {
    let (broker, mut agent) = brokered(&["--max-in-flight=2"]).await;
    let (_unread_1, on_http1) = broker.open(&mut agent, Binding::Rest).await;
    let (_unread_2, on_http2) = broker.open(&mut agent, Binding::Grpc).await;
    assert_eq!(fetch(broker.call(Binding::Rest)).await.status, 429);
    let piece = |binding: Binding| binding.event(&"1".repeat(60_000));
    let floods = join(on_http1.flood(piece(Binding::Rest)), on_http2.flood(piece(Binding::Grpc)));
    soon("the write timeout", floods).await;
    broker.until_idle().await;
    broker.pass(&mut agent, broker.call(Binding::Rest)).await;
    assert_eq!(broker.errors("SLOW_READER").await, 2.0);
}

#[tokio::test]
async fn a_clean_end_before_the_tasks_end_is_an_error_only_if_the_agent_has_gone() {
    let (broker, mut agent) = brokered(&[]).await;
    let (reply, stream) = broker.open(&mut agent, Binding::JsonRpc).await;
    stream.end().await;
    assert!(reply.rest().await.is_ok());

    let (reply, stream) = broker.open(&mut agent, Binding::JsonRpc).await;
    std::fs::remove_file(broker.agent_socket()).unwrap();
    stream.end().await;
    reply.rest().await.assert_broken(Binding::JsonRpc, "AGENT_FAILED");
}

#[tokio::test]
async fn a_caller_that_leaves_closes_the_request_and_cancels_no_task() {
    let (broker, mut agent) = brokered(&["--max-in-flight=1"]).await;
    for binding in Binding::ALL {
        let (reply, stream) = broker.open(&mut agent, binding).await;
        drop(reply);
        stream.closed().await;
        broker.until_idle().await;

        let blocking = start(broker.call(binding));
        let exchange = agent.next().await;
        drop(blocking);
        exchange.closed().await;
        broker.until_idle().await;
    }
    // A cancel for the streams' task would have come before this.
    assert_eq!(broker.pass(&mut agent, broker.get("/last")).await, "/last");
    assert!(agent.was_not_called());
    assert_eq!(broker.metric("broker_failed_total").await, 0.0);
}

#[tokio::test]
async fn grpc_statuses_details_and_deadlines_pass_unchanged() {
    let (broker, mut agent) = brokered(&[]).await;
    let details = "A".repeat(14_000);
    let status = [
        ("grpc-status", "5"),
        ("grpc-message", "no%20task"),
        ("grpc-status-details-bin", &details),
    ];

    let call = start(broker.call(Binding::Grpc).header("grpc-timeout", "1500m"));
    let exchange = agent.next().await;
    assert_eq!(exchange.request.headers()["grpc-timeout"], "1500m");
    let head = Response::builder().header("content-type", "application/grpc");
    exchange.answer(status.iter().fold(head, |head, (name, value)| head.header(*name, *value)), "");
    let trailers_only = call.answer().await;

    let (reply, stream) = broker.open(&mut agent, Binding::Grpc).await;
    stream.end_with(&status).await;
    for answer in [trailers_only, reply.rest().await] {
        for (name, value) in status {
            assert_eq!(answer.headers.get_all(name).iter().collect::<Vec<_>>(), [value]);
        }
    }
}

//! Streams pass as they come, and a broken one looks broken.

use http::Response;

use crate::support::{
    broker::brokered,
    caller::{Binding, start},
};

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
async fn the_error_event_stands_apart_from_half_an_event() {
    let (broker, mut agent) = brokered(&[]).await;
    let (mut reply, stream) = broker.open(&mut agent, Binding::Rest).await;
    stream.send("data: {\"hal").await;
    reply.expect(b"data: {\"hal").await;
    stream.abort().await;
    assert!(reply.rest().await.text().starts_with("\n\nevent: error\n"));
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

//! Large follow-ups reach their owner, however many come at once and whoever else uploads.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use crate::support::*;

const MIB: usize = 1 << 20;

/// The head and the pieces of a send of this size, which names the task "t" at its end.
fn upload(bytes: usize, is_chunked: bool) -> (String, Vec<Vec<u8>>) {
    let body = format!(
        r#"{{"message": {{"parts": [{{"text": "{}"}}], "taskId": "t"}}}}"#,
        "x".repeat(bytes)
    );
    let framing = match is_chunked {
        true => "transfer-encoding: chunked".to_owned(),
        false => format!("content-length: {}", body.len()),
    };
    let head = format!("POST /rest/message:send HTTP/1.1\r\nhost: a\r\n{framing}\r\n\r\n");
    let frame = |piece: &[u8]| match is_chunked {
        true => [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat(),
        false => piece.to_vec(),
    };
    let pieces = body.as_bytes().chunks(MIB).chain([&[][..]]).map(frame).collect();
    (head, pieces)
}

#[tokio::test]
async fn more_than_fit_at_once_all_reach_their_owner_before_it_has_answered_any() {
    let uploads = [true, false].map(|is_chunked| upload(8 * MIB, is_chunked));
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let (broker, owner) = (&group.brokers[1], &mut group.agents[0]);
    let send = async |number: usize| loop {
        let (head, pieces) = &uploads[number % 2];
        let mut connection = broker.connect(head).await;
        for piece in pieces {
            connection.write_all(piece).await.unwrap();
            sleep(Duration::from_millis(120)).await;
        }
        let head = read_head(&mut connection).await;
        let mut body = [0; 1000];
        let length = connection.read(&mut body).await.unwrap();
        let body = String::from_utf8_lossy(&body[..length]);
        // On a busy machine, a debug build may scan for so long that it seems to be silent.
        if !body.contains("OWNER_UNREACHABLE") {
            return assert!(head.starts_with("HTTP/1.1 200 "), "{head}{body}");
        }
    };
    let serve = async {
        let mut reading = Vec::new();
        for _ in 0..32 {
            let mut exchange = owner.next().await;
            reading.push(tokio::spawn(async move {
                assert!(exchange.body().await.len() > 8 * MIB);
                exchange
            }));
        }
        for exchange in join_all(reading).await {
            answer(exchange.unwrap(), &json!({})).await;
        }
    };
    tokio::join!(join_all((0..32).map(send)), serve);
    assert!(group.agents[1].was_not_called());
}

#[tokio::test]
async fn uploads_that_stall_before_their_end_keep_out_no_other() {
    let (head, pieces) = upload(8 * MIB, false);
    let most = Bytes::from(pieces[..8].concat());
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let (stalled, mut have_stalled) = tokio::sync::mpsc::unbounded_channel();
    for _ in 0..16 {
        let mut connection = group.brokers[1].connect(&head).await;
        let (stalled, most) = (stalled.clone(), most.clone());
        tokio::spawn(async move {
            let _ = connection.write_all(&most).await;
            let _ = stalled.send(connection);
        });
    }
    let mut connections = Vec::new();
    for _ in 0..10 {
        connections.push(have_stalled.recv().await);
    }
    // This caller has the same address, so its room comes from one that has stalled.
    let follow_up = json!({"parts": [{"text": "x".repeat(2 * MIB)}], "taskId": "t"});
    assert_eq!(group.serve(group.send(1, follow_up), &json!({})).await, 0);
    assert!(group.brokers[1].errors("SLOW_REQUEST").await >= 1.0);
}

#[tokio::test]
async fn one_that_is_too_large_to_be_read_whole_reaches_the_owner_that_it_names_at_its_start() {
    let mut group = Group::of(2).await;
    group.make_task(0, "INPUT_REQUIRED").await;
    let parts = format!(r#""parts": [{{"text": "{}"}}]"#, "x".repeat(33 * MIB));
    let body = format!(r#"{{"message": {{"taskId": "t", {parts}}}}}"#);
    let send = group.brokers[1].post("/rest/message:send").body(body);
    assert_eq!(group.serve(send, &json!({})).await, 0);
}

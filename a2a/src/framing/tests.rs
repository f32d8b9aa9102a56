//! A reply has the same pieces, however its bytes arrive.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use http::{HeaderMap, StatusCode};

use super::*;
use crate::{grpc, limits::TRANSLATABLE_BYTES};

fn splitter(headers: &[(&str, &str)]) -> ReplySplitter {
    let headers =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    ReplySplitter::new(StatusCode::OK, &HeaderMap::from_iter(headers), TRANSLATABLE_BYTES)
}

/// Each message as text, and `:` for a keep-alive.
fn pieces(headers: &[(&str, &str)], body: &[u8]) -> Vec<String> {
    let split = |size| {
        let (mut splitter, mut pieces) = (splitter(headers), Vec::new());
        for chunk in body.chunks(size).map(Some).chain([None]) {
            match chunk {
                Some(chunk) => splitter.push(chunk).unwrap(),
                None => splitter.end(),
            }
            while let Some(piece) = splitter.next_piece().unwrap() {
                pieces.push(match piece {
                    Piece::Message(bytes) => String::from_utf8(bytes.into()).unwrap(),
                    Piece::KeepAlive => ":".to_owned(),
                });
            }
        }
        assert_eq!(splitter.held_bytes(), 0);
        pieces
    };
    (1..body.len()).for_each(|size| assert_eq!(split(size), split(body.len()), "{size}"));
    split(body.len())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

const EVENTS: (&str, &str) = ("content-type", "text/event-stream; charset=utf-8");
const GRPC: (&str, &str) = ("content-type", "application/grpc");

#[test]
fn events_end_with_any_line_ending_and_may_be_compressed() {
    let body = "\u{feff}data:a\r\ndata:z\r\n\r\n: ping\n\nid: 1\rdata:b\rdata:c\r\rdata: \n\nretry: 5\n\ndata:d\n";
    assert_eq!(pieces(&[EVENTS], body.as_bytes()), ["a\nz", ":", "b\nc", "d"]);
    assert_eq!(
        pieces(&[EVENTS], b"event: ping\ndata: {}\n\ndata:a\n\ndata: [DONE]\n\n"),
        [":", "a"]
    );
    assert_eq!(pieces(&[EVENTS, ("content-encoding", "gzip")], &gzip(b"data:a\n\n")), ["a"]);
}

#[test]
fn grpc_messages_may_be_empty_or_compressed() {
    let mut packed = grpc::frame(&gzip(b"bc")).to_vec();
    packed[0] = 1;
    let body = [&grpc::frame(b"a"), &grpc::frame(b""), &packed[..]].concat();
    assert_eq!(pieces(&[GRPC, ("grpc-encoding", "gzip")], &body), ["a", "", "bc"]);
}

#[test]
fn a_message_over_the_limit_is_refused_and_not_kept() {
    let mut events = splitter(&[EVENTS]);
    let piece = vec![b'a'; 1 << 20];
    let taken =
        (0..40).take_while(|_| events.push(&piece).is_ok() && events.next_piece() == Ok(None));
    assert_eq!(
        (taken.count() << 20, events.held_bytes()),
        (TRANSLATABLE_BYTES, TRANSLATABLE_BYTES)
    );

    let mut messages = splitter(&[GRPC]);
    messages.push(b"\0\x7f\0\0\0").unwrap();
    assert!(messages.next_piece().unwrap_err().to_string().contains("over 32 MiB"));
}

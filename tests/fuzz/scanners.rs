//! Gives any bytes to the broker's scanners, its reader of replies and its card editors. None may
//! panic, a split may change no result, and an edited card has to be a card.
//!
//! The broker's own files are compiled into it, so they need no public door.

#![no_main]
#![allow(dead_code, unreachable_pub, unused_imports, reason = "only part of the broker is here")]

#[path = "../../broker/src"]
mod broker {
    pub(crate) mod base_url;
    pub(crate) mod fields;
    pub(crate) mod limits;
    pub(crate) mod scan;

    #[path = "agent/http1"]
    pub(crate) mod http1 {
        mod reply;
        use reply::{Decoded, Decoder};

        /// The body, if the reply is whole.
        pub(crate) fn read<'a>(mut pieces: impl Iterator<Item = &'a [u8]>) -> Option<Vec<u8>> {
            let mut next = || bytes::Bytes::copy_from_slice(pieces.next().unwrap_or_default());
            let (mut decoder, mut body) = (Decoder::default(), Vec::new());
            while decoder.head(&http::Method::GET).ok()?.is_none() {
                decoder.feed(next());
            }
            loop {
                match decoder.body().ok()? {
                    Decoded::Frame(frame) => body.extend(frame.into_data().unwrap_or_default()),
                    Decoded::Wanting => decoder.feed(next()),
                    Decoded::End => return Some(body),
                }
            }
        }
    }

    pub(crate) mod classify {
        mod class;
        mod path;
        pub(crate) use class::*;

        pub(crate) fn check(text: &str) {
            let normal = path::normalise(text);
            assert!(normal.is_empty() || normal.starts_with('/'));
        }
    }

    pub(crate) mod card {
        mod edit;
        mod interface;
        mod json;
        mod protobuf;
        use interface::Interface;

        pub(crate) fn check(bytes: &[u8], base: &crate::BaseUrl) {
            let public =
                &mut |interface: Interface| (interface.port(), interface.public_url(base, false)).1;
            for edit in [json::edit_card, json::edit_result] {
                if let Some(edited) = edit(bytes, public) {
                    assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&edited.bytes).is_ok());
                }
            }
            for layout in [&protobuf::V1_0, &protobuf::V0_3] {
                if let Ok(Some(edited)) = protobuf::edit_card(bytes, layout, public) {
                    assert!(protobuf::edit_card(&edited.bytes, layout, public).is_ok());
                }
            }
        }
    }
}

use std::{fmt::Debug, slice::Chunks};

use broker::{
    base_url::{self, BaseUrl},
    card, classify, fields, limits,
    scan::{Envelope, EventScanner, Ids, MessageScanner, ReplyScanner, Shape},
};
use http::{HeaderMap, HeaderValue, header};

/// Stands in for the broker's.
#[derive(Debug)]
pub struct InvalidValue(String);

/// All that the streaming scanners make of these pieces.
fn scanned(pieces: Chunks<u8>) -> impl PartialEq + Debug + use<> {
    let (mut envelope, mut events, mut messages) =
        (Envelope::default(), EventScanner::default(), MessageScanner::default());
    pieces.clone().for_each(|piece| envelope.feed(piece));
    let counts =
        pieces.clone().fold((0, 0), |sum, it| (sum.0 + events.feed(it), sum.1 + messages.feed(it)));
    let replies = ["application/json", "text/event-stream", "application/grpc"].map(|media_type| {
        let headers =
            HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
        [Shape::Wrapped, Shape::Task].map(|shape| {
            let mut reply = ReplyScanner::new(&headers, shape);
            pieces.clone().for_each(|piece| reply.feed(piece));
            reply.sighting().clone()
        })
    });
    (
        envelope.operation(),
        envelope.id().map(str::to_owned),
        counts,
        events.is_mid_event(),
        replies,
        broker::http1::read(pieces),
    )
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, bytes @ ..] = input else { return };
    assert_eq!(scanned(bytes.chunks(usize::from(*piece) + 1)), scanned(bytes.chunks(usize::MAX)));

    let text = String::from_utf8_lossy(bytes);
    let _ = (
        Ids::of_json(bytes),
        Ids::of_path(&text),
        Envelope::method_of(bytes),
        text.parse::<BaseUrl>(),
    );
    for path in ["/lf.a2a.v1.A2AService/SendMessage", "/a2a.v1.A2AService/GetTask"] {
        Ids::of_grpc(path, bytes);
    }
    classify::check(&text);
    if let Ok(base) = "https://example.com/team".parse() {
        card::check(bytes, &base);
    }
});

//! Gives any bytes to the scanners, the routes, the card editors, the translator, the records of
//! tasks and the reader of HTTP/1.1 replies. None may panic, a split may change no result, and an
//! edited card has to be a card.

#![no_main]

mod records;
mod translation;

/// The reader is private to the broker, so its file is compiled in here.
#[allow(dead_code, unused_imports, reason = "only part of the broker is here")]
#[path = "../../broker/src"]
mod broker {
    pub(crate) mod config {
        pub(crate) mod limits;
    }

    #[path = "upstream/http1"]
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
                    Decoded::NeedsMore => decoder.feed(next()),
                    Decoded::End => return Some(body),
                }
            }
        }
    }
}

use std::{fmt::Debug, slice::Chunks};

use broker::config;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use kynomesh_a2a::{
    Binding, IdsInReply, RouteMatch, Routes, Version,
    card::{Interface, json, protobuf},
    list::read_page,
    looks_like_rest,
    scan::{ReplyScanner, RequestScanner, describe_call},
    strict,
    url::BaseUrl,
};

/// All that the streaming scanners make of these pieces.
fn scanned(pieces: Chunks<u8>) -> impl PartialEq + Debug + use<> {
    let mut request = RequestScanner::default();
    pieces.clone().for_each(|piece| request.feed(piece));
    let call = describe_call(
        Routes::guessing().classify(&Method::POST, "/"),
        Some(&mut request),
        &[],
        true,
    );
    let replies = ["application/json", "text/event-stream", "application/grpc"].map(|media_type| {
        let headers =
            HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
        [IdsInReply::Wrapped, IdsInReply::Task].map(|ids_in_reply| {
            let mut reply = ReplyScanner::new(StatusCode::OK, &headers, ids_in_reply);
            pieces.clone().for_each(|piece| reply.feed(piece));
            (
                reply.summary().clone(),
                reply.messages(),
                reply.is_mid_event(),
                reply.unfinished_bytes(),
            )
        })
    });
    (call.endpoint, call.ids, call.tenant, call.jsonrpc_id, replies, broker::http1::read(pieces))
}

fn read_strictly(route: &RouteMatch, path: &str, body: &[u8]) {
    let is_grpc = route.endpoint.binding == Some(Binding::Grpc);
    let media_type = if is_grpc { "application/grpc" } else { "application/json" };
    let headers =
        HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
    if let Ok(call) = strict::read_call(route, &path.parse().unwrap_or_default(), &headers, body) {
        strict::normalize_context_id(&call.ids.context);
    }
}

fn check_card(bytes: &[u8], base: &BaseUrl) {
    let public = &mut |interface: Interface| (interface.port(), interface.public_url(base, None)).1;
    for edit in [json::edit_card, json::edit_result] {
        if let Some(edited) = edit(bytes, public) {
            assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&edited.bytes).is_ok());
        }
    }
    for version in Version::ALL {
        if let Ok(Some(edited)) = protobuf::edit_card(bytes, version, public) {
            assert!(protobuf::edit_card(&edited.bytes, version, public).is_ok());
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [piece, bytes @ ..] = input else { return };
    assert_eq!(scanned(bytes.chunks(usize::from(*piece) + 1)), scanned(bytes.chunks(usize::MAX)));

    let (text, mut routes) = (String::from_utf8_lossy(bytes), Routes::guessing());
    routes.add(Binding::Rest, "/");
    for path in [&text, "/lf.a2a.v1.A2AService/SendMessage", "/a2a.v1.A2AService/GetTask"] {
        for method in [Method::GET, Method::POST] {
            describe_call(routes.classify(&method, path), None, bytes, true);
            read_strictly(&routes.classify(&method, path), path, bytes);
        }
    }
    let _ = (text.parse::<BaseUrl>(), looks_like_rest(&Method::POST, &text));
    for binding in [Binding::JsonRpc, Binding::Rest, Binding::Grpc] {
        read_page(binding, bytes);
    }
    if let Ok(base) = "https://example.com/team".parse() {
        check_card(bytes, &base);
        translation::check(*piece, bytes, &base);
        records::check(*piece, bytes);
    }
});

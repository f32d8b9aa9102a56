//! The headers of a translated request or reply. All pass but those that describe its encoding.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::dialect::Dialect;
use crate::{
    headers::{A2A_EXTENSIONS, A2A_EXTENSIONS_0_3, A2A_VERSION, GRPC_MEDIA_TYPE},
    operations::{Binding, Version},
};

/// Beside these, each header whose name begins with `grpc-` is left out.
const OF_ENCODING: [&str; 20] = [
    "a2a-version",
    "accept",
    "accept-encoding",
    "accept-ranges",
    "content-digest",
    "content-encoding",
    "content-length",
    "content-md5",
    "content-type",
    "digest",
    "etag",
    "expect",
    "if-modified-since",
    "if-none-match",
    "last-modified",
    "location",
    "range",
    "repr-digest",
    "te",
    "trailer",
];
const EVENT_STREAM: &str = "text/event-stream";

/// Adds to `to` those of `from` that mean the same in any dialect.
fn carry(from: &HeaderMap, to: &mut HeaderMap, reader: Dialect) {
    for (name, value) in from {
        if name == A2A_EXTENSIONS || name == A2A_EXTENSIONS_0_3 {
            to.append(extensions_header(reader.version()), value.clone());
        } else if !name.as_str().starts_with("grpc-") && !OF_ENCODING.contains(&name.as_str()) {
            to.append(name, value.clone());
        }
    }
}

fn extensions_header(version: Version) -> HeaderName {
    if version == Version::V1_0 { A2A_EXTENSIONS } else { A2A_EXTENSIONS_0_3 }
}

pub(crate) fn of_request(callers: &HeaderMap, agent: Dialect, is_streaming: bool) -> HeaderMap {
    let (mut headers, text) =
        (HeaderMap::with_capacity(callers.len() + 4), HeaderValue::from_static);
    carry(callers, &mut headers, agent);
    headers.insert(A2A_VERSION, text(agent.version().text()));
    if agent.binding() == Binding::Grpc {
        headers.insert(header::CONTENT_TYPE, text(GRPC_MEDIA_TYPE));
        return headers;
    }
    headers.insert(header::CONTENT_TYPE, text("application/json"));
    let accepted =
        if is_streaming { EVENT_STREAM } else { "application/json, application/a2a+json" };
    headers.insert(header::ACCEPT, text(accepted));
    headers
}

pub(super) fn of_reply(agents: &HeaderMap, caller: Dialect, is_stream: bool) -> HeaderMap {
    let (mut headers, text) =
        (HeaderMap::with_capacity(agents.len() + 2), HeaderValue::from_static);
    carry(agents, &mut headers, caller);
    let media_type = match caller {
        Dialect::Grpc | Dialect::Grpc0_3 => GRPC_MEDIA_TYPE,
        _ if is_stream => {
            headers.entry(header::CACHE_CONTROL).or_insert(text("no-store"));
            EVENT_STREAM
        }
        Dialect::Rest => "application/a2a+json",
        Dialect::JsonRpc | Dialect::JsonRpc0_3 | Dialect::Rest0_3 => "application/json",
    };
    headers.insert(header::CONTENT_TYPE, text(media_type));
    headers
}

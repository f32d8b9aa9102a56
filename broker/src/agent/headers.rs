//! The headers that change on the way through a proxy.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::{BaseUrl, base_url::scheme, call::Call, fields::items};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub(crate) const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
/// On the broker's own requests.
pub(crate) static USER_AGENT: HeaderValue = HeaderValue::from_static("kynomesh-broker");

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
            | "expect"
            | "http2-settings"
    )
}

/// Removes the headers that describe one connection, and those that `Connection` names.
pub(super) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    // Chunking overrides a length, so the length may be wrong.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == header::CONNECTION {
            let lists: Vec<_> = headers.get_all(&name).iter().cloned().collect();
            for named in items(&lists).flat_map(str::from_utf8) {
                headers.remove(named);
            }
        }
        headers.remove(name);
    }
}

/// Turns the headers that came from a caller into those that go to the agent.
pub(crate) fn forward(call: &mut Call, public: Option<&BaseUrl>) {
    let host = call.host();
    let headers = &mut call.head.headers;
    remove_hop_by_hop(headers);
    if call.class.speaks_grpc {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    } else {
        // HTTP/2 may split the cookies; HTTP/1.1 may not.
        join(headers, header::COOKIE, "; ");
    }
    if let Some(protocol) = &call.upgrade {
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(header::UPGRADE, protocol.clone());
    }

    if let Some(host) = &host {
        headers.insert(header::HOST, host.clone());
    }
    // The broker that the caller reached has done the rest.
    if call.caller.is_sibling {
        return;
    }
    if headers.append(FORWARDED_FOR, call.caller.address.clone()) {
        join(headers, FORWARDED_FOR, ", ");
    }
    let proto = public.map_or(scheme(call.caller.secure), BaseUrl::scheme);
    headers.insert(FORWARDED_PROTO, HeaderValue::from_static(proto));
    match public.map_or_else(|| host, |base| base.authority().try_into().ok()) {
        Some(forwarded) => headers.insert(FORWARDED_HOST, forwarded),
        None => headers.remove(FORWARDED_HOST),
    };
}

/// Makes one header out of several of the same name.
fn join(headers: &mut HeaderMap, name: HeaderName, separator: &str) {
    let values: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect();
    if values.len() > 1
        && let Ok(joined) = values.join(separator.as_bytes()).try_into()
    {
        headers.insert(name, joined);
    }
}

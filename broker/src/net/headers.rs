//! The headers that change on the way through a proxy.

use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version, header};
use kynomesh_a2a::headers::list_items;

pub(crate) const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub(crate) const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub(super) const FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
pub(crate) const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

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
pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == header::CONNECTION {
            let lists: Vec<_> = headers.get_all(&name).iter().cloned().collect();
            for named in list_items(&lists).flat_map(str::from_utf8) {
                headers.remove(named);
            }
        }
        headers.remove(name);
    }
}

/// The same for a reply, which keeps what it says of an upgrade.
pub(crate) fn remove_hop_by_hop_from_reply<B>(reply: &mut Response<B>) {
    if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
        return;
    }
    *reply.version_mut() = Version::HTTP_11;
    // A 426 has to say which protocols would do (RFC 9110, section 15.5.22).
    let is_required = reply.status() == StatusCode::UPGRADE_REQUIRED;
    let protocols = is_required.then(|| {
        join(reply.headers_mut(), header::UPGRADE, ", ");
        reply.headers_mut().remove(header::UPGRADE)
    });
    remove_hop_by_hop(reply.headers_mut());
    if let Some(protocols) = protocols.flatten() {
        set_upgrade(reply.headers_mut(), protocols);
    }
}

/// Removes the headers by which brokers speak to each other and to the agent. Only they may set those.
pub(crate) fn remove_ours(headers: &mut HeaderMap) {
    while let Some(name) = headers.keys().find(|name| is_ours(name)).cloned() {
        headers.remove(name);
    }
}

/// Servers in the manner of CGI take `x_kynomesh.caller` for `x-kynomesh-caller`.
fn is_ours(name: &HeaderName) -> bool {
    let name = match name.as_str().as_bytes() {
        [b'x', _, rest @ ..] | rest => rest,
    };
    matches!(name.strip_prefix(b"kynomesh"), Some([next, ..]) if !next.is_ascii_alphanumeric())
}

/// Asks the other end of one connection to switch to `protocols`.
pub(crate) fn set_upgrade(headers: &mut HeaderMap, protocols: HeaderValue) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, protocols);
}

/// Makes one header out of several of the same name.
pub(crate) fn join(headers: &mut HeaderMap, name: HeaderName, separator: &str) {
    if headers.get_all(&name).iter().nth(1).is_none() {
        return;
    }
    let values: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect();
    if let Ok(joined) = values.join(separator.as_bytes()).try_into() {
        headers.insert(name, joined);
    }
}

//! Reads from a gateway's headers who has called that gateway, and how.

use std::net::IpAddr;

use http::{HeaderMap, HeaderName, header};
use kynomesh_a2a::{headers::list_items, url::UrlParts};

use super::headers::{FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PORT, FORWARDED_PROTO};
use crate::config::IpRange;

/// The last address in `X-Forwarded-For` that is no trusted proxy's. The first broker has added
/// its own client's to that list, and a caller may have made up any before its own.
pub(crate) fn caller_address(headers: &HeaderMap, trusted: &[IpRange]) -> Option<IpAddr> {
    let mut caller = None;
    for item in headers.get(FORWARDED_FOR)?.as_bytes().rsplit(|byte| *byte == b',') {
        let Some(ip) = str::from_utf8(item.trim_ascii()).ok().and_then(|it| it.parse().ok()) else {
            break;
        };
        caller = Some(ip);
        if !trusted.iter().any(|range| range.contains(ip)) {
            break;
        }
    }
    caller
}

/// What `X-Forwarded-*` or `Forwarded` say. Of a list, the first item is nearest to the caller.
#[derive(Debug, PartialEq)]
pub(crate) struct ForwardedOrigin<'a> {
    pub(crate) is_https: Option<bool>,
    host: Option<&'a str>,
    port: Option<u16>,
}

impl<'a> ForwardedOrigin<'a> {
    /// Nothing if the headers name neither a scheme nor a host.
    pub(crate) fn of(headers: &'a HeaderMap) -> Option<Self> {
        // Most requests have none, and one pass over the names is cheaper than a lookup for each.
        headers.keys().find(|it| *it == header::FORWARDED || it.as_str().starts_with("x-forw"))?;
        let first = |name: HeaderName| str::from_utf8(list_items(headers.get(name)).next()?).ok();
        let (mut proto, mut host) = (first(FORWARDED_PROTO), first(FORWARDED_HOST));
        // A gateway that writes `X-Forwarded-*` may pass on a `Forwarded` that the caller made up.
        if proto.is_none() && host.is_none() {
            let pairs = first(header::FORWARDED)?.split(';').filter_map(|it| it.split_once('='));
            let value = |name: &str| {
                let (_, value) = pairs.clone().find(|it| it.0.trim().eq_ignore_ascii_case(name))?;
                Some(value.trim().trim_matches('"'))
            };
            (proto, host) = (value("proto"), value("host"));
        }
        let is_https = proto.map(|it| ["https", "wss"].iter().any(|s| it.eq_ignore_ascii_case(s)));
        let port = first(FORWARDED_PORT).and_then(|port| port.parse().ok());
        proto.or(host).map(|_| Self { is_https, host, port })
    }

    /// The host and the port that the caller used. `host` is that of the request itself.
    pub(crate) fn authority(&self, host: &str) -> String {
        let host = self.host.unwrap_or(host);
        let default_port = if self.is_https == Some(true) { 443 } else { 80 };
        match self.port.filter(|port| *port != default_port && UrlParts::of(host).port.is_none()) {
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_can_name_the_callers_address() {
        for (list, expected) in [
            ("1.1.1.1, 2.2.2.2", "2.2.2.2"),
            ("1.1.1.1, 2.2.2.2, 10.0.0.2,10.0.0.1", "2.2.2.2"),
            ("1.1.1.1, unknown, 10.0.0.1", "10.0.0.1"),
        ] {
            let headers = HeaderMap::from_iter([(FORWARDED_FOR, list.parse().unwrap())]);
            let address = caller_address(&headers, &["10.0.0.0/8".parse().unwrap()]);
            assert_eq!(address, expected.parse().ok());
        }
    }

    #[test]
    fn both_kinds_of_header_are_read() {
        for (fields, expected) in [
            ("x-forwarded-proto: HTTPS, http", Some((Some(true), "own"))),
            ("x-forwarded-host: a, b|x-forwarded-port: 8443", Some((None, "a:8443"))),
            ("x-forwarded-host: a:1|x-forwarded-port: 2", Some((None, "a:1"))),
            ("x-forwarded-proto: https|x-forwarded-port: 443", Some((Some(true), "own"))),
            ("forwarded: for=x;Proto=https;host=\"a:1\", host=b", Some((Some(true), "a:1"))),
            ("forwarded: host=made-up|x-forwarded-proto: http", Some((Some(false), "own"))),
            ("forwarded: for=x", None),
        ] {
            let pairs = fields.split('|').map(|field| field.split_once(": ").unwrap());
            let headers =
                pairs.map(|(name, it)| (name.parse().unwrap(), it.parse().unwrap())).collect();
            let read = ForwardedOrigin::of(&headers).map(|it| (it.is_https, it.authority("own")));
            assert_eq!(read, expected.map(|(is_https, it)| (is_https, it.to_owned())), "{fields}");
        }
    }
}

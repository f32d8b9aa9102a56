//! Removes the headers that describe the caller's connection, and writes `X-Forwarded-*`.

use std::sync::Once;

use http::{HeaderValue, header};
use kynomesh_a2a::url::{BaseUrl, scheme};
use tracing::info;

use crate::{
    config::IpRange,
    net::{
        FnLayer, ForwardedOrigin, Request, RequestExt, ViaTrustedProxy, from_fn,
        headers::{self, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO},
    },
};

pub(crate) fn layer(public_base: Option<&BaseUrl>, trusted_proxies: Vec<IpRange>) -> FnLayer {
    let public = public_base.and_then(|base| {
        Some((
            HeaderValue::from_static(base.scheme()),
            HeaderValue::try_from(base.authority()).ok()?,
        ))
    });
    from_fn(move |mut request, inner| {
        let (ip, host) = (request.client().ip_header.clone(), request.host());
        let (proto, forwarded_host) =
            match public.clone().filter(|_| request.client().agent.is_none()) {
                Some((proto, host)) => (proto, Some(host)),
                None => origin(&mut request, host.clone(), &trusted_proxies),
            };
        let is_in_uri = request.uri().authority().is_some();
        let headers = request.headers_mut();
        let fields = headers.len();
        headers::remove_hop_by_hop(headers);
        // `Connection` may have named `Host`, which has then been removed with it.
        if let Some(host) = host.filter(|_| is_in_uri || headers.len() < fields) {
            headers.insert(header::HOST, host);
        }
        if headers.append(FORWARDED_FOR, ip) {
            headers::join(headers, FORWARDED_FOR, ", ");
        }
        headers.insert(FORWARDED_PROTO, proto);
        if let Some(host) = forwarded_host {
            headers.insert(FORWARDED_HOST, host);
        }
        inner.call(request)
    })
}

/// The scheme and the host that the caller used: at a trusted proxy, or else at the broker.
fn origin(
    request: &mut Request,
    host: Option<HeaderValue>,
    trusted_proxies: &[IpRange],
) -> (HeaderValue, Option<HeaderValue>) {
    let client = request.client();
    // A request of HTTP/1.0 may name no host.
    let mut host = host.or_else(|| client.local_address.to_string().try_into().ok());
    let mut is_https = client.uses_tls;
    match ForwardedOrigin::of(request.headers()) {
        // A peer's broker says through which of its ports its agent has called.
        Some(origin)
            if client.agent.is_some()
                || trusted_proxies.iter().any(|it| it.contains(client.ip)) =>
        {
            is_https = origin.is_https.unwrap_or(is_https);
            let named = |host: &HeaderValue| origin.authority(host.to_str().ok()?).try_into().ok();
            host = host.as_ref().and_then(named).or(host);
            request.extensions_mut().insert(ViaTrustedProxy);
        }
        Some(_) => {
            static HINT: Once = Once::new();
            HINT.call_once(|| {
                info!(
                    from = %client.ip,
                    "ignoring a request's forwarded scheme and host; if a gateway sent them, \
                     set --trusted-proxies or --public-base-url"
                );
            });
        }
        None => {}
    }
    (HeaderValue::from_static(scheme(is_https)), host)
}

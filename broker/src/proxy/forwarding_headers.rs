//! Removes the headers that describe the caller's connection, and writes `X-Forwarded-*`.

use std::{
    sync::Once,
    task::{Context, Poll},
};

use http::{HeaderValue, header};
use kynomesh_a2a::url::{BaseUrl, scheme};
use tower::{Layer, Service, layer::layer_fn};
use tracing::info;

use crate::{
    config::IpRange,
    net::{
        ForwardedOrigin, HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture,
        ViaTrustedProxy,
        headers::{self, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO},
    },
};

pub(crate) struct ForwardingHeaders<S> {
    /// The scheme and the host of the public base URL, if one is set.
    public: Option<(HeaderValue, HeaderValue)>,
    trusted_proxies: Vec<IpRange>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    public_base: Option<&BaseUrl>,
    trusted_proxies: Vec<IpRange>,
) -> impl Layer<S, Service = ForwardingHeaders<S>> + use<S> {
    let public = public_base.and_then(|base| {
        Some((HeaderValue::from_static(base.scheme()), base.authority().try_into().ok()?))
    });
    layer_fn(move |inner| ForwardingHeaders {
        public: public.clone(),
        trusted_proxies: trusted_proxies.clone(),
        inner,
    })
}

impl<S: HttpService> Service<Request> for ForwardingHeaders<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        let (ip, host) = (request.client().ip_header.clone(), request.host());
        let (proto, forwarded_host) =
            match self.public.clone().filter(|_| request.client().agent.is_none()) {
                Some((proto, host)) => (proto, Some(host)),
                None => self.origin(&mut request, host.clone()),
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
        self.inner.call(request)
    }
}

impl<S> ForwardingHeaders<S> {
    /// The scheme and the host that the caller used: at a trusted proxy, or else at the broker.
    fn origin(
        &self,
        request: &mut Request,
        host: Option<HeaderValue>,
    ) -> (HeaderValue, Option<HeaderValue>) {
        let client = request.client();
        // A request of HTTP/1.0 may name no host.
        let mut host = host.or_else(|| client.local_address.to_string().try_into().ok());
        let mut is_https = client.uses_tls;
        match ForwardedOrigin::of(request.headers()) {
            // A peer's broker says through which of its ports its agent has called.
            Some(origin)
                if client.agent.is_some()
                    || self.trusted_proxies.iter().any(|it| it.contains(client.ip)) =>
            {
                is_https = origin.is_https.unwrap_or(is_https);
                let named =
                    |host: &HeaderValue| origin.authority(host.to_str().ok()?).try_into().ok();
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
}

//! Removes the headers that describe the caller's connection, and adds `X-Forwarded-*`.

use std::task::{Context, Poll};

use http::{HeaderValue, header};
use kynomesh_a2a::url::{BaseUrl, scheme};
use tower::{Layer, Service, layer::layer_fn};

use crate::net::{
    HttpService, ProxyError, Request, RequestExt, Response, ResponseFuture,
    headers::{self, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO},
};

pub(crate) struct ForwardingHeaders<S> {
    /// The scheme and the host of the public base URL, if one is set.
    public: Option<(HeaderValue, HeaderValue)>,
    inner: S,
}

pub(crate) fn layer<S: HttpService>(
    public_base: Option<&BaseUrl>,
) -> impl Layer<S, Service = ForwardingHeaders<S>> + use<S> {
    let public = public_base.and_then(|base| {
        Some((HeaderValue::from_static(base.scheme()), base.authority().try_into().ok()?))
    });
    layer_fn(move |inner| ForwardingHeaders { public: public.clone(), inner })
}

impl<S: HttpService> Service<Request> for ForwardingHeaders<S> {
    type Response = Response;
    type Error = ProxyError;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ProxyError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request) -> ResponseFuture {
        let (client, host) = (request.client(), request.host());
        let ip = client.ip_header.clone();
        let (proto, forwarded_host) = match self.public.clone() {
            Some((proto, host)) => (proto, Some(host)),
            // A request of HTTP/1.0 may name no host.
            None => (
                HeaderValue::from_static(scheme(client.uses_tls)),
                host.clone().or_else(|| client.local_address.to_string().try_into().ok()),
            ),
        };
        let headers = request.headers_mut();
        headers::remove_hop_by_hop(headers);
        if let Some(host) = host {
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
